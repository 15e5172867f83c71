"""What `run.ipynb` makes of its cells, edited by hand or followed by papermill's."""

import os
import re
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import nbformat
import pandas as pd
import pytest
from helpers import ROOT
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config as ShellConfig

from nlbandit import BanditError, Config, load_runs

CELLS = [c for c in nbformat.read(ROOT / "notebooks" / "run.ipynb", 4).cells if "outputs" in c]
_, IMPORTS, PARAMETERS, LOOP, *LATER = [cell.source for cell in CELLS]


class Kernel:
    """IPython in this process. As JupyterLab may, it goes on after a cell that raised."""

    def __init__(self, shell):
        self.shell = shell

    def run(self, source):
        """Returns the cell's error, if any."""
        result = self.shell.run_cell(source, store_history=True)
        return result.error_before_exec or result.error_in_exec

    def start(self):
        """The first cell without its changes to this process, and the second."""
        assert not self.run(CELLS[0].source.partition("import sys")[0] + "import sys")
        assert not self.run(IMPORTS)

    def read(self):
        variables = self.shell.user_ns
        return variables["read_parameters"](variables, variables["our_variables"])

    def configure(self, typed="", injected=None):
        self.run(f"{PARAMETERS}\n{typed}")
        if injected:
            self.run(f"# Parameters\n{injected}")
        return self.read()

    def run_all(self, typed):
        """Returns the errors of the cells below the parameters. `typed` goes in at their top."""
        self.start()
        keys = {line.split()[0] for line in typed.splitlines()}
        kept = [line for line in PARAMETERS.splitlines() if line.partition(" ")[0] not in keys]
        self.run("\n".join([typed, *kept]))
        return [self.run(source) for source in [LOOP, *LATER]]


@pytest.fixture
def kernel(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NLBANDIT_OUT", Config().out)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    monkeypatch.setattr(plt, "show", plt.close)
    shell = InteractiveShell.instance(config=ShellConfig(HistoryManager={"enabled": False}))
    kernel = Kernel(shell)
    kernel.start()
    with matplotlib.rc_context():
        yield kernel
    InteractiveShell.clear_instance()


@pytest.fixture
def small(frozen):
    """Parameters for a run of a moment."""
    keys = ("encoder", "dataset", "max_length", "device")
    return "".join(f"{key} = {getattr(frozen, key)!r}\n" for key in keys) + "n_samples = 10\n"


def test_the_cell_lists_every_parameter_and_gives_the_defaults(kernel):
    listed = {}
    exec(PARAMETERS, {}, listed)
    assert listed.keys() == Config.model_fields.keys() and kernel.configure() == Config()


def test_a_preset_or_its_name_gives_that_strategy_and_any_key_overrides_it(kernel):
    often = Config.load("often_network", n_samples=9)
    assert kernel.configure("preset = 'often_network'\nn_samples = 9") == often
    assert kernel.configure("name = 'often_network'\nn_samples = 9") == often
    assert kernel.configure(injected="name = 'often_network'\nn_samples = 9") == often
    faster = kernel.configure(injected="name = 'router'\ndtype = 'int8'")
    assert faster == Config.load("router", dtype="int8")
    # Also where the value is the default, which the preset had left.
    assert kernel.configure("preset = 'router'\neps = 1.0") == Config.load("router", eps=1)


def test_a_users_file_with_a_shipped_name_stays_the_users(kernel, capsys):
    assert kernel.configure(injected="name = 'best'\neps = 3") == Config(name="best", eps=3)
    assert "this is not best" in capsys.readouterr().out


@pytest.mark.parametrize("typed", ["epz = 2", "lr = 0.1", "n_sample = int('5')", "train = [5]"])
def test_a_misspelt_key_is_refused_until_it_is_put_right(kernel, typed):
    with pytest.raises(BanditError, match=f"Unknown parameter '{typed.split()[0]}'"):
        kernel.configure(typed)
    with pytest.raises(BanditError, match="Unknown parameter"):
        kernel.read()
    assert kernel.configure("eps = 2").eps == 2


def test_a_key_whose_line_is_deleted_is_unset_and_one_that_was_not_reached_is_named(kernel):
    kernel.run("preset = None\nn_sample = 200\neps = 2")
    with pytest.raises(BanditError, match="Did you mean 'n_samples'"):
        kernel.read()
    kernel.run("preset = None\nn_samples = 200")
    assert kernel.read() == Config(n_samples=200)
    kernel.run("preset = None\nn_samples = oops\nseed = 3")
    with pytest.raises(BanditError, match="did not set seed"):
        kernel.read()


def test_a_short_run_by_hand_shows_a_bar(kernel, small, capsys):
    assert not any(kernel.run_all(small))
    assert "0/10" in capsys.readouterr().out


def test_a_readers_own_variables_are_no_parameters(kernel):
    assert kernel.configure("_half = 4\neps = _half / 2\nx = pd.Series([])").eps == 2


@pytest.mark.parametrize(
    "mistake",
    ["epz = 2", "eps = -1", "preset = router", "eps = 1 2", "dataset = 'no.csv'", "eps = 2"],
)
def test_after_an_error_no_cell_shows_the_last_good_run(kernel, small, mistake, capsys):
    assert not any(kernel.run_all(small)) and "avg_regret" in capsys.readouterr().out
    _, running, *_ = kernel.run_all(small + mistake)  # the last is another experiment
    assert isinstance(running, BanditError) and "avg_regret" not in capsys.readouterr().out


def test_a_second_experiment_is_told_what_to_type(kernel, small):
    kernel.run_all(small)
    _, refusal, *_ = kernel.run_all(small + "eps = 2")
    lines = re.search(r"notebook or Python:  (.*)  or  (.*)", str(refusal)).groups()
    for line in lines:
        assert not any(kernel.run_all(f"{small}eps = 2\n{line}"))
    assert [run.info["parameters"]["eps"] for run in load_runs(Config().out)] == [2, 2]


def test_runs_on_the_same_texts_share_a_folder_apart_from_the_commands(kernel, small, tickets_csv):
    del os.environ["NLBANDIT_OUT"]
    pd.read_csv(tickets_csv).head(50).to_csv("tickets.csv", index=False)
    changes = {"a": "", "b": "eps = 2", "c": "n_samples = 11", "d": "dataset = 'tickets.csv'"}
    for name, change in changes.items():
        assert not any(kernel.run_all(f"{small}name = {name!r}\n{change}"))
    assert [path.name for path in Path(Config().out).iterdir()] == ["by_hand"]
    summaries = Path(Config().out).rglob("summary.csv")
    assert sorted("".join(pd.read_csv(path).name) for path in summaries) == ["ab", "c", "d"]
    assert kernel.configure(small + "split = 'tune'").out != kernel.configure(small).out


def test_results_go_to_the_projects_figures_from_the_notebooks_folder(kernel, small, monkeypatch):
    monkeypatch.delenv("NLBANDIT_OUT")
    monkeypatch.chdir(ROOT / "notebooks")
    out = Path(kernel.configure(small).out).resolve()
    assert out.parent == ROOT.resolve() / "figures" / "local" / "by_hand"
    assert kernel.configure("out = 'figures/local'").out == "figures/local"


def test_a_part_that_is_written_in_the_notebook_is_run_and_recorded(kernel, small, monkeypatch):
    def with_policy(arm):
        code = f"class Fixed:\n    def chances(self, mean, sd, n):\n        return np.eye(3)[{arm}]"
        own = LOOP.replace("return {}", "return {'policy': Fixed()}")
        monkeypatch.setitem(globals(), "LOOP", f"import numpy as np\n{code}\n{own}")
        errors = kernel.run_all(small)
        monkeypatch.setitem(globals(), "LOOP", CELLS[3].source)
        return errors

    assert not any(with_policy(2))
    (run,) = load_runs(Config().out)
    assert set(run.steps.arm) == {"login"} and run.parts["policy"]["name"] == "Fixed"
    assert "another experiment" in str(with_policy(1)[1])
