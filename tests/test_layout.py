"""The module has the shape that `docs/contributing.md` describes, and installs as a whole."""

import ast
import re
import subprocess
import sys
import tomllib
import zipfile
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.metadata import packages_distributions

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


def home(name):
    """The file that defines an imported name, through any folder's door."""
    module, _, attribute = name.rpartition(".")
    if name.removeprefix("nlbandit.") in TREES:
        return name.removeprefix("nlbandit.")
    if module.removeprefix("nlbandit.") not in TREES:
        module = getattr(getattr(import_module(module), attribute), "__module__", module)
    return module.removeprefix("nlbandit.")


def imported_files():
    """Each file's imports from the module, also those inside a function."""
    found = {name: list(imports(ast.walk(tree))) for name, tree in TREES.items()}
    return {
        name: {home(each) for each in found[name] if each.startswith("nlbandit.")} for name in found
    }


def test_there_is_no_circle_of_imports():
    assert set(TopologicalSorter(imported_files()).static_order()) >= set(TREES)


@pytest.mark.parametrize("name", ["bandit", "live.agent", "live.snapshot", "live.restore"])
def test_no_part_is_known_by_its_class(name):
    source = ast.unparse(TREES[name])
    assert not re.search(r"BayesianHead|AdaptiveHead|TransformerEncoder|PhaseSchedule", source)


@pytest.mark.parametrize(
    ("role", "files"),
    [
        ("encoder", "encoder.transformer encoder.tokens"),
        ("head", "head variants.adaptive"),
        ("policy", "policy variants.policies"),
        ("schedule", "schedule"),
    ],
)
def test_a_built_in_part_reads_the_keys_of_its_own_section_alone(role, files):
    source = "".join(ast.unparse(TREES[name]) for name in files.split())
    read = set(re.findall(r"config\.(\w+)", source)) & Config.model_fields.keys()
    assert read and read - {"device", "cache_embeddings"} <= keys_of(role)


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
