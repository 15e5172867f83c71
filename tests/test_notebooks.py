"""The course as a reader gets it. `notebooks/conftest.py` reruns cells and types into widgets."""

import re
import shlex

import nbformat
import pandas as pd
import pytest
from helpers import ROOT, finish

from nlbandit import NeuralLinear

COURSE = sorted(ROOT.glob("notebooks/0*.ipynb"))
each_notebook = pytest.mark.parametrize("path", COURSE, ids=lambda path: path.stem)


def prose(path):
    cells = nbformat.read(path, 4).cells
    return "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")


@each_notebook
def test_each_exercise_has_a_solution_and_widgets_are_announced(path):
    cells = nbformat.read(path, 4).cells
    exercises = re.findall(r"^(\d)\. ", prose(path).partition("## Exercises")[2], re.M)
    code = [cell.source for cell in cells if cell.cell_type == "code"]
    assert len(exercises) in (2, 3)
    assert [source[2] for source in code if re.match(r"# \d\.", source)] == exercises
    for cell in cells:
        if cell.cell_type == "code" and re.match(r"# \d\.", cell.source):
            assert cell.metadata.jupyter.source_hidden
            assert [output.data["text/html"][:9] for output in cell.outputs] == ["<details>"]
    assert any("@interact" in source for source in code)
    assert "alive once" in prose(path)


@each_notebook
def test_links_lead_somewhere(path):
    """To a page, and never to a section: JupyterLab would open that at the page's top."""
    for target in re.findall(r"\]\((?!http)([^)]+)\)", prose(path)):
        assert (path.parent / target).exists(), target


def test_the_whole_algorithm_is_one_short_cell():
    cells = nbformat.read(ROOT / "notebooks" / "03_strategies.ipynb", 4).cells
    (place,) = [place for place, cell in enumerate(cells) if "def neural_linear" in cell.source]
    assert len(cells[place].source.splitlines()) <= 60
    check = "The same choice on 500 of 500 reviews. The same losses: True.\n"
    assert cells[place + 2].outputs[0].text == check  # which nbval holds against a fresh run


def test_a_readers_own_file_goes_through_the_printed_command(start, tmp_path):
    """50 rows in another format, with other columns and arms."""
    notebook = ROOT / "notebooks" / "07_your_own_texts.ipynb"
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "notebooks" / notebook.name).symlink_to(notebook)
    rows = pd.read_csv(ROOT / "notebooks" / "tickets.csv").tail(50)
    queues = rows.team.map({"billing": "$5 to $10", "delivery": "Versand"}).fillna("other")
    pd.DataFrame({"queue": queues, "body": rows.message}).to_excel(
        tmp_path / "my.xlsx", index=False
    )

    (command,) = re.findall(r"^\.venv/bin/(.*)$", prose(notebook), re.M)
    words = shlex.split(command.replace("notebooks/tickets.csv", "my.xlsx"))
    code, _, stderr = finish(start(*words, NLBANDIT_OUT=None))
    assert code == 0, stderr

    (folder,) = tmp_path.glob("figures/local/agent-my-*")
    with NeuralLinear.open(folder) as agent:  # the kernel that made it is gone
        assert set(agent.arms) == set(queues)
        assert sorted(agent.history().text) == sorted(rows.message)
        assert agent.pending == []
