import re
import shutil
import subprocess
from dataclasses import replace

import pandas as pd
import pytest
from matplotlib.figure import Figure
from test_results import made_up
from typer.testing import CliRunner

from nlbandit import BanditError, load_runs, summarize
from nlbandit.results import plots
from nlbandit.results.latex import booktabs
from nlbandit.study.cli import app


def with_parameters(run, **parameters):
    return replace(run, info=run.info | {"parameters": parameters})


@pytest.fixture
def grid():
    return [
        with_parameters(
            made_up(f"a+eps-{eps}+policy-{policy}", seed, eps / 100 + shift + seed / 50),
            eps=float(eps),
            policy=policy,
        )
        for eps in (10, 2)
        for policy, shift in {"greedy": 0, "ucb": 0.5}.items()
        for seed in (0, 1)
    ]


def test_a_grids_keys_are_columns_and_regret_is_drawn_against_each(grid):
    summary = summarize([*grid, made_up("plain", 0, 1)])
    assert summary.eps[:4].tolist() == [10, 10, 2, 2] and pd.isna(summary.policy[4])
    plots.regret_by(grid, ax := Figure().subplots(), "eps")
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["2", "10"]
    lines = {line.get_label(): line.get_ydata().round(9).tolist() for line in ax.lines}
    assert lines == {"a+policy-greedy": [0.03, 0.11], "a+policy-ucb": [0.53, 0.61]}


def test_report_writes_chosen_names_for_a_paper_and_leaves_the_folder_alone(grid, tmp_path):
    folder, paper = tmp_path / "runs", tmp_path / "paper"
    for run in [*grid, made_up("left_out", 0, 1), made_up("z", 0, 0.25)]:
        run.save(folder)
    before = sorted(folder.rglob("*"))
    command = ["report", str(folder), "--format", "pdf", "--out", str(paper), "--name"]
    assert CliRunner().invoke(app, [*command, "z=$5 & up", "--name", "a"]).exit_code == 0
    figures = {path.stem: path.read_bytes() for path in paper.glob("*.pdf")}
    assert len(figures) == 5 and {"regret_by_eps", "regret_by_policy"} < figures.keys()
    for content in figures.values():
        assert b"/Type3" not in content and b"/Subtype /Image" not in content
        assert re.search(rb"/MediaBox \[ 0 0 244.8 ", content)
    rows = (paper / "summary.tex").read_text().splitlines()[5:-2]
    assert rows[0] == r"{\$5 \& up} & 1 & $0.250$ & $0.750$ \\" and len(rows) == 5
    assert r"2 & $0.110 \pm 0.127$" in rows[1]
    assert sorted(folder.rglob("*")) == before
    error = CliRunner().invoke(app, [*command, "leftout"]).exception
    assert isinstance(error, BanditError) and "Did you mean 'left_out'" in str(error)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_table_compiles_whatever_the_names_contain(tmp_path):
    names = ["[1]", "*", r"\end{tabular}", "a\n\nb", "ε-greedy", "é ç ą ð 中 🙂"]
    names += ["".join(map(chr, range(start, start + 32))) for start in range(0, 1024, 32)]
    table = booktabs(summarize(made_up(name, seed, seed) for name in names for seed in (0, 1)))
    page = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{table}"
    (tmp_path / "paper.tex").write_text(page + r"\end{document}", encoding="ascii")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper.tex"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 0


def test_saving_over_another_experiment_moves_it_aside(tmp_path):
    for seed in (0, 1):
        with_parameters(made_up("mine", seed, 0.5), eps=2, train_at=(5,)).save(tmp_path)
    with pytest.warns(UserWarning, match=r"eps was 2, is 1\.0.* now named mine\.\w{8}\."):
        made_up("mine", 0, 0.25).save(tmp_path)
    made_up("mine", 0, 0.125).save(tmp_path)  # the same experiment is simply replaced
    found = [(run.name[:5], run.seed, run.avg_regret) for run in load_runs(tmp_path)]
    assert found == [("mine", 0, 0.125), ("mine.", 0, 0.5), ("mine.", 1, 0.5)]


def test_a_summary_counts_a_seed_once_and_warns_of_mixtures():
    runs = [made_up("a", 0, 0.1), made_up("a", 1, 0.3)]
    with pytest.warns(UserWarning, match="seed [01] more than once"):
        assert summarize(runs + runs).equals(summarize(runs))
    with pytest.warns(UserWarning, match="b on split 'tune'"):
        summarize([*runs, with_parameters(made_up("b", 0, 0), split="tune")])
    with pytest.warns(UserWarning, match="seeds of a are of different experiments: split was"):
        summarize([*runs, with_parameters(made_up("a", 2, 0), split="tune")])
