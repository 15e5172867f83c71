"""What `run.ipynb` makes of its parameters cell, edited by hand or followed by papermill's."""

import nbformat
import pytest
from helpers import ROOT

from nlbandit import BanditError, Config

CELLS = [c for c in nbformat.read(ROOT / "notebooks" / "run.ipynb", 4).cells if "outputs" in c]
PLACE = next(i for i, cell in enumerate(CELLS) if "parameters" in cell.metadata.get("tags", []))
PARAMETERS = CELLS[PLACE].source


@pytest.fixture
def configure(monkeypatch, tmp_path):
    """Run the cells up to the config, in a namespace that lasts as a kernel's does."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NLBANDIT_OUT", raising=False)
    kernel = {"In": []}
    exec(f"import os, re\nfrom pathlib import Path\n{CELLS[PLACE - 1].source}", kernel)

    def configure(typed="", injected=None):
        papermills = [f"# Parameters\n{injected}"] if injected else []
        for source in [f"{PARAMETERS}\n{typed}", *papermills, CELLS[PLACE + 1].source]:
            kernel["In"].append(source)
            exec(source, kernel)
        return kernel["config"]

    return configure


def test_the_cell_lists_every_parameter_and_gives_the_defaults(configure):
    listed = {}
    exec(PARAMETERS, {}, listed)
    assert list(listed) == list(Config.model_fields) and configure() == Config()


def test_a_preset_or_its_name_gives_that_strategy_and_any_key_overrides_it(configure):
    often = Config.load("often_network", n_samples=9)
    assert configure("preset = 'often_network'\nn_samples = 9") == often
    assert configure("name = 'often_network'\nn_samples = 9") == often
    assert configure(injected="name = 'often_network'\nn_samples = 9") == often
    # Also where the value is the default, which the preset had left.
    assert configure("preset = 'router'\neps = 1.0") == Config.load("router", eps=1)


def test_a_users_file_with_a_shipped_name_stays_the_users(configure, capsys):
    assert configure(injected="name = 'best'\neps = 3") == Config(name="best", eps=3)
    assert "this is not best" in capsys.readouterr().out


def test_a_misspelt_key_is_refused_until_it_is_put_right(configure):
    with pytest.raises(BanditError, match="Did you mean 'eps'"):
        configure("epz = 2")
    assert configure("eps = 2").eps == 2


def test_results_go_to_the_projects_figures_from_the_notebooks_folder(configure, monkeypatch):
    monkeypatch.chdir(ROOT / "notebooks")
    assert (ROOT / "notebooks" / configure().out).resolve() == ROOT.resolve() / "figures" / "local"
    assert configure("out = 'figures/local'").out == "figures/local"
