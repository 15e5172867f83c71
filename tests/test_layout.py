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
# Each module of each release, with the names that its docs, notebooks and benchmarks used.
RELEASED = """agent:NeuralLinear bert cache:CachedEncoder checks cli:main config:Config,generator
data:load_dataset,Dataset,Stream,draw_stream encoder:TransformerEncoder,CachedEncoder
errors:BanditError evaluation:evaluate files:write_whole head:BayesianHead,LinearArm,KernelArm
kernels labelled learner ledger:Decision paramfiles:STRATEGIES,find_params,read_params,shipped
plots:regret,loss,colour,use_style policy:Thompson,Greedy,UCB,EpsilonGreedy,SquareCB,Scores
pretrained:load_pretrained protocols:Floats,Head,Schedule,Encoder report:write_report
results:FORMAT,PACKED,Run,record_path runner:PROGRESS_FILE,run_seeds schedule:PhaseSchedule,phases
seeds:generator simulation:step_table stats:by_name,interval storage stream:Stream study:step_table
tables tokens trainer:Trainer workers adaptive:AdaptiveHead parts
log:Decision,Id,Phase,Sample,cache_folder,lock,sha256,write_whole log.database log.files log.format1
log.journal log.ledger:Decision log.saved log.storage data.columns data.limits data.rewards
data.sources data.stream data.tables encoder.bert encoder.cache encoder.frozen encoder.int8
encoder.pretrained:load_pretrained encoder.tokens encoder.transformer results.evaluation
results.latex results.plots results.report results.runs results.stats:by_name,interval study.cli
study.grid study.jobs study.notebook study.pools study.simulation study.strategies
study.sweep:PROGRESS_FILE,run_seeds"""
METHOD = ["bandit", "head", "policy", "schedule", "trainer"]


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


def test_the_top_is_short_and_imports_from_no_folder_but_plumbing():
    lengths = {path.stem: len(path.read_bytes().splitlines()) for path in MODULE.glob("*.py")}
    assert len(lengths) <= 10 and sum(lengths.values()) <= 1200
    assert sum(lengths[name] for name in METHOD) <= 650
    for name, imported in imported_files().items():
        if name in lengths or name.startswith("plumbing."):
            assert {each.partition(".")[0] for each in imported} <= {*lengths, "plumbing"}, name


def test_the_manual_lists_every_file():
    page = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (?:`(\w+)/`)?[^|]*\|(.*)\|$", page, re.M)
    listed = [
        f"{folder}.{n}".strip(".") for folder, row in rows for n in re.findall(r"`(\w+)`", row)
    ]
    assert sorted(listed) == sorted(TREES)


@pytest.mark.parametrize("name", ["bandit", "live.agent", "live.logged", "live.restore"])
def test_no_part_is_known_by_its_class(name):
    source = ast.unparse(TREES[name])
    assert not re.search(r"BayesianHead|AdaptiveHead|TransformerEncoder|PhaseSchedule", source)


@pytest.mark.parametrize(
    ("role", "files"),
    [
        ("encoder", "encoder.transformer encoder.tokens"),
        ("head", "head variants.adaptive variants.forgetting"),
        ("policy", "policy variants.policies"),
        ("schedule", "schedule"),
    ],
)
def test_a_built_in_part_reads_the_keys_of_its_own_section_alone(role, files):
    source = "".join(ast.unparse(TREES[name]) for name in files.split())
    read = set(re.findall(r"config\.(\w+)", source)) & Config.model_fields.keys()
    assert read and read - {"device"} <= keys_of(role)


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
