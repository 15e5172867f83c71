"""What `run.ipynb` makes of its cells, edited by hand or followed by papermill's."""

import os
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

from nlbandit import BanditError, Config

CELLS = [c for c in nbformat.read(ROOT / "notebooks" / "run.ipynb", 4).cells if "outputs" in c]
PLACE = next(i for i, cell in enumerate(CELLS) if "parameters" in cell.metadata.get("tags", []))
IMPORTS, PARAMETERS, READ, *LATER = [cell.source for cell in CELLS[PLACE - 1 :]]


class Kernel:
    """IPython in this process. As JupyterLab may, it goes on after a cell that raised."""

    def __init__(self, shell):
        self.shell = shell

    def run(self, source, id=None):
        """Returns the cell's error, if any."""
        result = self.shell.run_cell(source, cell_id=id)
        return result.error_before_exec or result.error_in_exec

    def read(self):
        error = self.run(READ, "read")
        if error:
            raise error
        return self.shell.user_ns["config"]

    def configure(self, typed="", injected=None):
        self.run(f"{PARAMETERS}\n{typed}", "parameters")
        if injected:
            self.run(f"# Parameters\n{injected}")
        return self.read()

    def run_all(self, typed):
        """Returns the errors of the cells below the parameters."""
        self.run(f"{PARAMETERS}\n{typed}", "parameters")
        return [self.run(source, str(place)) for place, source in enumerate([READ, *LATER])]


@pytest.fixture
def kernel(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NLBANDIT_OUT", Config().out)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    monkeypatch.setattr(plt, "show", plt.close)
    shell = InteractiveShell.instance(config=ShellConfig(HistoryManager={"enabled": False}))
    kernel = Kernel(shell)
    assert not kernel.run(f"import os\n{IMPORTS}")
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
    assert list(listed) == list(Config.model_fields) and kernel.configure() == Config()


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


def test_a_misspelt_key_is_refused_until_it_is_put_right(kernel):
    with pytest.raises(BanditError, match="Did you mean 'eps'"):
        kernel.configure("epz = 2")
    assert kernel.configure("eps = 2").eps == 2


@pytest.mark.parametrize("typed", ["epz = 2", "lr = 0.1", "n_sample = int('5')"])
def test_a_misspelt_key_in_a_later_cell_is_refused_too(kernel, typed):
    kernel.configure()
    kernel.run(typed, "mine")
    for error in (kernel.run(LATER[0]), kernel.run(READ), kernel.run(READ)):
        assert f"Unknown parameter '{typed.split()[0]}'" in str(error)
    kernel.run("eps = 2", "mine")
    assert kernel.read().eps == 2
    kernel.run(typed, "since deleted")
    assert kernel.configure() == Config()


def test_a_readers_own_variables_are_no_parameters(kernel):
    kernel.configure()
    assert not kernel.run("%time data = 3\nhalf = 4\neps = half / 2\n_note = 1\nx = pd.Series([])")
    assert kernel.read().eps == 2


@pytest.mark.parametrize(
    "mistake",
    ["epz = 2", "eps = -1", "preset = router", "eps = 1 2", "dataset = 'no.csv'", "eps = 2"],
)
def test_after_an_error_no_cell_shows_the_last_good_run(kernel, small, mistake):
    assert not any(kernel.run_all(small))
    *_, running, figure, answer = kernel.run_all(small + mistake)  # the last is another experiment
    assert all(isinstance(error, BanditError) for error in (running, figure, answer))


def test_a_key_that_is_set_after_the_parameters_were_read_is_not_passed_over(kernel, small):
    assert not any(kernel.run_all(small))
    kernel.run("eps = 2")
    assert all("have changed" in str(kernel.run(source)) for source in reversed(LATER))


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
