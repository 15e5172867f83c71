"""The module has the shape that `docs/contributing.md` describes, and installs as a whole."""

import ast
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib import import_module
from importlib.metadata import packages_distributions

import pytest
from helpers import ROOT, finish

MODULE = ROOT / "nlbandit"
TREES = {
    ".".join(path.relative_to(MODULE).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in MODULE.rglob("[a-z]*.py")
}
# Each module of the first release, with the names that its docs, notebooks and benchmarks used.
RELEASED = """agent:NeuralLinear bert cache:CachedEncoder checks cli:main config:Config
data:load_dataset encoder:TransformerEncoder errors:BanditError evaluation:evaluate
files:write_whole head:BayesianHead kernels labelled learner ledger:Decision
paramfiles:STRATEGIES,find_params plots:regret,loss,colour,use_style policy
pretrained:load_pretrained protocols:Floats,Head,Schedule,Encoder report:write_report
results:FORMAT,PACKED,Run,record_path runner:PROGRESS_FILE,run_seeds schedule:PhaseSchedule,phases
seeds:generator simulation:step_table stats:by_name,interval storage stream:Stream study tables
tokens trainer:Trainer workers"""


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


def test_every_file_imports_only_those_listed_after_it():
    page = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (?:`(\w+)/`)?[^|]*\|(.*)\|$", page, re.M)
    order = [
        f"{folder}.{n}".strip(".") for folder, row in rows for n in re.findall(r"`(\w+)`", row)
    ]
    assert sorted(order) == sorted(TREES)
    for place, name in enumerate(order):
        ours = [found for found in imports(TREES[name].body) if found.startswith("nlbandit.")]
        assert not {home(found) for found in ours} & {*order[: place + 1]}, name
    assert len(list(MODULE.glob("*.py"))) <= 14
    folders = {name.partition(".")[0] for name in TREES if "." in name}
    assert folders == {"encoder", "log", "data", "results", "study"}


@pytest.mark.parametrize("name", ["agent", "learner", "log.saved", "log.storage"])
def test_no_part_is_known_by_its_class(name):
    source = ast.unparse(TREES[name])
    assert not re.search(r"BayesianHead|AdaptiveHead|TransformerEncoder|PhaseSchedule", source)


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = project["dependencies"] + project["optional-dependencies"]["dask"] + ["distributed"]
    declared = {re.match(r"[\w-]+", line)[0].lower().replace("_", "-") for line in listed}
    found = {name.partition(".")[0] for tree in TREES.values() for name in imports(ast.walk(tree))}
    distributions = packages_distributions()
    for library in found - sys.stdlib_module_names - {"nlbandit"}:
        assert {d.lower().replace("_", "-") for d in distributions[library]} & declared, library


def test_released_paths_and_names_still_import():
    for entry in RELEASED.split():
        module, _, names = entry.partition(":")
        found = import_module(f"nlbandit.{module}")
        assert all(hasattr(found, name) for name in filter(None, names.split(","))), entry


def test_the_built_wheel_runs_a_study_outside_the_checkout(start, tmp_path, frozen):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(site := tmp_path / "site")
    code = "import nlbandit.cli as cli; print(cli.__file__); cli.main()"
    settings = [
        f"--set={key}={getattr(frozen, key)}" for key in ("encoder", "dataset", "max_length")
    ]
    process = start(sys.executable, "-c", code, "study", "router", *settings, PYTHONPATH=site)
    status, stdout, stderr = finish(process)
    assert status == 0, stderr
    assert stdout.startswith(str(site))
    assert (tmp_path / "figures" / "local" / "router.ipynb").is_file()
