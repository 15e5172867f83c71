"""The module has the shape that `docs/contributing.md` describes, and installs as a whole."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions

import nbformat
import pytest
from helpers import ROOT, finish

from nlbandit.config import Config, keys_of

MODULE = ROOT / "nlbandit"
TREES = {
    ".".join(path.relative_to(MODULE).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in MODULE.rglob("[a-z]*.py")
}


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize(
    ("role", "files"),
    [
        ("encoder", "encoder.transformer encoder.tokens"),
        ("head", "head variants.fading variants.kernel auto.adaptive"),
        ("policy", "policy variants.policies"),
        ("schedule", "schedule"),
    ],
)
def test_a_built_in_part_reads_the_keys_of_its_own_section_alone(role, files):
    source = "".join(ast.unparse(TREES[name]) for name in files.split())
    read = set(re.findall(r"config\.(\w+)", source)) & Config.model_fields.keys()
    assert read and read - {"device", "cache_embeddings"} <= keys_of(role)


def test_the_top_of_the_module_is_the_method():
    method = {"bandit", "head", "policy", "schedule", "trainer"}
    assert {name for name in TREES if "." not in name} == method | {"protocols", "errors", "plots"}


def test_a_study_and_its_notebooks_run_without_live_and_auto(start, tmp_path, frozen):
    site = tmp_path / "site"
    left_out = shutil.ignore_patterns("live", "auto", "__pycache__")
    for folder in ("nlbandit", "params", "notebooks"):
        shutil.copytree(ROOT / folder, site / folder, ignore=left_out)
    code = "import nlbandit.study.cli as cli; print(cli.__file__); cli.main()"
    small = frozen.model_dump(include={"encoder", "tokenizer", "dataset", "max_length"})
    settings = [f"--set={key}={value}" for key, value in small.items()]
    command = [sys.executable, "-c", code, "study", "no_initial", "often_network", *settings]
    status, stdout, stderr = finish(start(*command, PYTHONPATH=site))
    assert status == 0, stderr
    assert stdout.startswith(str(site)) and "gradient_steps" in stdout

    # nbval runs the notebooks themselves. They reach the two folders only by these names.
    for notebook in sorted((ROOT / "notebooks").glob("0[1-4]*.ipynb")):
        cells = nbformat.read(notebook, 4).cells
        source = "".join(cell.source for cell in cells if cell.cell_type == "code")
        assert not re.search(r"NeuralLinear|nlbandit\.(live|auto)|\b(health|evaluate)\b", source)


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = project["dependencies"] + project["optional-dependencies"]["dask"] + ["distributed"]
    declared = {re.match(r"[\w-]+", line)[0].lower().replace("_", "-") for line in listed}
    found = {name.partition(".")[0] for tree in TREES.values() for name in imports(ast.walk(tree))}
    distributions = packages_distributions()
    for library in found - sys.stdlib_module_names - {"nlbandit"}:
        assert {d.lower().replace("_", "-") for d in distributions[library]} & declared, library


def test_the_built_wheel_runs_a_study_outside_the_checkout(start, tmp_path, frozen):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(site := tmp_path / "site")
    code = "import nlbandit.study.cli as cli; print(cli.__file__); cli.main()"
    settings = [
        f"--set={key}={getattr(frozen, key)}" for key in ("encoder", "dataset", "max_length")
    ]
    process = start(sys.executable, "-c", code, "study", "router", *settings, PYTHONPATH=site)
    status, stdout, stderr = finish(process)
    assert status == 0, stderr
    assert stdout.startswith(str(site))
    assert (tmp_path / "figures" / "local" / "router.ipynb").is_file()
