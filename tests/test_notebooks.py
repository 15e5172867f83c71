"""The course as a reader gets it. `notebooks/conftest.py` reruns cells and types into widgets."""

import re

import nbformat
import pytest
from helpers import ROOT, prose

COURSE = sorted(ROOT.glob("notebooks/0*.ipynb"))
each_notebook = pytest.mark.parametrize("path", COURSE, ids=lambda path: path.stem)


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
            assert re.match(r"# \d\. Solution\n", cell.source)  # a folded cell shows its first line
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
    assert len(cells[place].source.splitlines()) <= 75
    check = "The same choice on 500 of 500 reviews. The same losses: True.\n"
    assert cells[place + 2].outputs[0].text == check  # which nbval holds against a fresh run
