"""The two packages install as one, and the study stands without the service."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions

from helpers import ROOT, finish


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = project["dependencies"] + project["optional-dependencies"]["dask"] + ["distributed"]
    declared = {re.match(r"[\w-]+", line)[0].lower().replace("_", "-") for line in listed}
    trees = [ast.parse(path.read_bytes()) for path in ROOT.glob("nlbandit*/**/*.py")]
    found = {name.partition(".")[0] for tree in trees for name in imports(ast.walk(tree))}
    distributions = packages_distributions()
    for library in found - sys.stdlib_module_names - {"nlbandit", "nlbandit_service"}:
        assert {d.lower().replace("_", "-") for d in distributions[library]} & declared, library


def test_the_built_wheel_has_both_packages_and_its_study_runs_without_the_service(
    start, tmp_path, frozen
):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(site := tmp_path / "site")
    assert all((site / package.name).is_dir() for package in ROOT.glob("nlbandit*/"))
    shutil.rmtree(site / "nlbandit_service", ignore_errors=True)
    # Or Python would find the service in the checkout.
    (site / "sitecustomize.py").write_text(f"import sys; sys.path.remove({str(ROOT)!r})")

    code = "import nlbandit.study.cli as cli; print(cli.__file__); cli.main()"
    small = frozen.model_dump(include={"encoder", "tokenizer", "dataset", "max_length"})
    study = [sys.executable, "-c", code, "study", *(f"--set={key}={small[key]}" for key in small)]
    status, stdout, stderr = finish(start(*study, "often_network", PYTHONPATH=site))
    assert status == 0, stderr
    assert stdout.startswith(str(site)) and "gradient_steps" in stdout
    assert (tmp_path / "figures" / "local" / "often_network.ipynb").is_file()

    status, _, stderr = finish(start(*study, "adaptive", PYTHONPATH=site))
    assert status == 1 and "needs the package nlbandit_service, which is missing" in stderr
    code = "from nlbandit import *; from nlbandit import NeuralLinear"
    _, _, stderr = finish(start(sys.executable, "-c", code, PYTHONPATH=site))
    assert "Using NeuralLinear needs the package nlbandit_service" in stderr
