"""Notebooks 7 and 9, on a reader's own file and agent."""

import re
import shlex

import matplotlib.pyplot as plt
import nbformat
import pandas as pd
import pytest
from helpers import ARMS, ROOT, Words, finish, prose, tickets

from nlbandit import BanditError, Config, NeuralLinear, load_history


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
        assert len(agent.history()) == 34  # and the other 16 were taught as labels
        assert {sample.text for sample in agent.bandit.samples} == set(rows.message)
        assert agent.pending == []


def run_cells(name, after_parameters, until=None):
    """A notebook's code in this process, which is much quicker than a kernel. Returns its names."""
    names = {}
    for cell in nbformat.read(ROOT / "notebooks" / name, 4).cells:
        if cell.cell_type == "code" and "@interact" not in cell.source:
            exec(cell.source, names)
            if "parameters" in cell.metadata.get("tags", []):
                names |= after_parameters
            if until and until in cell.source:
                break
    return names, cell


@pytest.fixture
def drawn(monkeypatch):
    """The x label of each figure that is shown. Each is really drawn."""
    labels = []

    def show():
        plt.gcf().canvas.draw()
        labels.append(plt.gca().get_xlabel())
        plt.close()

    monkeypatch.setattr(plt, "show", show)
    with plt.rc_context():
        yield labels


@pytest.mark.parametrize(
    ("n", "reward", "figures", "says"),
    [
        (0, None, 0, "no decisions yet"),
        (3, None, 0, "no reward has come"),
        (3, lambda row: 1, 1, "Nothing needs attention"),
        (200, lambda row: row % 2, 2, "Nothing needs attention"),
        (200, lambda row: -1e150 * (row % 2 + 3 * (row > 160)), 2, "The reward has fallen"),
        (200, lambda row: row % 2 if row < 10 else None, 1, "Rewards are missing for 95%"),
    ],
)
def test_the_weekly_report_reads_any_open_agent(tmp_path, capsys, drawn, n, reward, figures, says):
    with NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words()) as agent:
        for row, text in enumerate(tickets(n)[0]):
            decision = agent.act(text)
            if reward and reward(row) is not None:
                agent.observe(decision.id, reward(row))
        before = agent.history()
        files = {path: path.stat().st_size for path in tmp_path.iterdir()}
        run_cells("09_in_service.ipynb", {"folder": tmp_path})
        assert {path: path.stat().st_size for path in tmp_path.iterdir()} == files
        assert load_history(tmp_path).equals(before)
    assert says in capsys.readouterr().out
    assert len(drawn) == figures


def test_the_weekly_report_takes_odd_names_as_text_and_reads_old_agents(tmp_path, capsys, drawn):
    arms = ["$\\frac{ $", "<b>你好</b>", "long name " * 20]
    with NeuralLinear.open(tmp_path, arms, encoder=Words()) as agent:
        agent.act(tickets(60)[0], precision=0.9, costs={arms[0]: 0.1})
        agent.correct(agent.pending, arms * 20)
    names, _ = run_cells("09_in_service.ipynb", {"folder": tmp_path})
    assert "&lt;b&gt;你好" in names["corrections"](names["log"])._repr_html_()
    run_cells("09_in_service.ipynb", {"folder": ROOT / "tests/fixtures/agent-format-1"})
    assert "no decision in the last 7 days" in capsys.readouterr().out


def test_after_a_file_fails_to_load_no_later_cell_has_the_last_one(drawn):
    own = {"dataset": ROOT / "notebooks" / "tickets.csv"}
    names, loading = run_cells("07_your_own_texts.ipynb", own, until="load_dataset(config)")
    assert len(names["stream"]) == 180
    with pytest.raises(BanditError, match="missing"):
        names["dataset"] = "missing.csv"
        exec(loading.source, names)
    assert names.keys().isdisjoint({"config", "data", "stream"})
