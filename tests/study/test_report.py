import csv
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from helpers import made_up, runs_of
from matplotlib.figure import Figure
from matplotlib.text import Text
from typer.testing import CliRunner

from nlbandit import BanditError, compare, load_runs, plots, summarize
from nlbandit.results.latex import as_latex
from nlbandit.results.screen import as_text
from nlbandit.study.cli import app
from nlbandit.study.report import write_report


def with_parameters(run, **parameters):
    return replace(run, info=run.info | {"parameters": parameters})


def report(folder, *options):
    result = CliRunner().invoke(app, ["report", str(folder), *map(str, options)])
    if result.exception:
        raise result.exception
    return result.stdout


def latex_rows(folder):
    return (folder / "summary.tex").read_text().partition("\\midrule\n")[2].splitlines()[:-2]


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*.*")}


@pytest.fixture
def drawn(monkeypatch):
    """The texts of each figure that is saved: whether each is typeset as maths, by its source."""
    figures, save = [], Figure.savefig

    def savefig(figure, *args, **options):
        save(figure, *args, **options)
        figures.append({text.get_text(): text.get_parse_math() for text in figure.findobj(Text)})

    monkeypatch.setattr(Figure, "savefig", savefig)
    return figures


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
    assert (
        len(figures) == 7 and {"differences", "regret_by_eps", "regret_by_policy"} < figures.keys()
    )
    for content in figures.values():
        assert b"/Type3" not in content and b"/Subtype /Image" not in content
        assert re.search(rb"/MediaBox \[ 0 0 244.8 ", content)
    rows = latex_rows(paper)
    assert rows[0] == r"{\$5 \& up} & 1 & $0.250$ &  \\" and len(rows) == 5
    assert r"2 & $0.110 \pm 0.127$" in rows[1]
    assert sorted(folder.rglob("*")) == before
    error = CliRunner().invoke(app, [*command, "leftout"]).exception
    assert isinstance(error, BanditError) and "Did you mean 'left_out'" in str(error)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_table_compiles_whatever_the_names_contain(tmp_path):
    names = ["[1]", "*", r"\end{tabular}", "a\n\nb", "é ç ą ð", r"\(\oops\)", r"\$\oops\$"]
    names += ["".join(map(chr, range(32, 127)))]
    runs = [made_up(name, seed, seed) for name in names for seed in (0, 1)]
    table = as_latex(summarize(runs), compare(runs, baseline="*"), {"*": r"$\epsilon$-greedy"})
    preamble = r"\documentclass{article}\usepackage{booktabs}\usepackage[T1]{fontenc}"
    page = rf"{preamble}\begin{{document}}{table}\end{{document}}"
    (tmp_path / "paper.tex").write_text(page, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper.tex"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 0


def test_saving_over_another_experiment_is_refused_unless_it_is_to_be_replaced(tmp_path):
    for seed in (0, 1):
        with_parameters(made_up("mine", seed, 0.5), eps=2, train_at=(5,)).save(tmp_path)
    with pytest.raises(BanditError, match=r"eps was 2, is 1\.0"):
        made_up("mine", 0, 0.25).save(tmp_path)
    assert [run.avg_regret for run in load_runs(tmp_path)] == [0.5, 0.5]
    made_up("mine", 0, 0.25).save(tmp_path, overwrite=True)
    made_up("mine", 0, 0.125).save(tmp_path)  # the same experiment is simply replaced
    assert [run.avg_regret for run in load_runs(tmp_path)] == [0.125]


def test_differences_are_from_the_first_name_and_bear_the_labels(tmp_path, drawn):
    for run in runs_of(a=[0.1, 0.2], b=[0.3, 0.42], c=[0.5, 0.6]):
        run.save(tmp_path)
    report(tmp_path, "--name=c=Never", "--name=b=a", "--name=a=b")
    pairs = pd.read_csv(tmp_path / "differences.csv")
    assert pairs.iloc[0, :3].tolist() == ["b", "a", -0.21] and pairs.b[1] == "Never"
    assert pd.read_csv(tmp_path / "summary.csv").name.tolist() == ["Never", "a", "b"]
    assert [text for text in drawn[-1] if "\n− " in text] == ["a\n− Never", "b\n− Never"]
    last_cells = [row.rpartition("& ")[2] for row in latex_rows(tmp_path)]
    assert last_cells == [r" \\", r"$-0.190 \pm 0.127$ \\", r"$-0.400 \pm 0.000$ \\"]


def test_each_measure_has_its_own_files_and_none_outlives_the_runs_it_shows(tmp_path):
    for run in runs_of(a=[0.1], b=[0.3]):
        run.steps["confidence"] = 0.5
        run.save(tmp_path)
    report(tmp_path)
    of_regret = files_in(tmp_path)
    report(tmp_path, "--measure", "confidence", "--format", "svg")
    assert of_regret.items() < files_in(tmp_path).items() and len(files_in(tmp_path)) == 16
    report(tmp_path, "--name", "a")
    assert not (tmp_path / "differences.png").exists()

    (tmp_path / "my notes.csv").touch()
    with_parameters(run, eps=2).save(tmp_path, overwrite=True)
    assert list(files_in(tmp_path)) == ["my notes.csv"]


def test_seeds_of_other_code_are_never_averaged():
    old, new = runs_of(a=[0.1, 0.3])
    new.info["code"] = "0123"
    with pytest.raises(BanditError, match="code is not the same"):
        summarize([old, new])
    assert summarize([old, replace(new, name="b")]).seeds.tolist() == [1, 1]


def test_a_stream_that_ends_before_the_first_phase_is_pointed_out(recwarn):
    frozen, late, early = runs_of(frozen=[0.1], late=[0.1], early=[0.1])
    late, early = (with_parameters(run, train_at=[5], max_steps=1) for run in (late, early))
    early.info["phases"] = [{"losses": [1]}]
    summarize([frozen, early])
    assert not recwarn
    with pytest.warns(UserWarning, match="No strategy trained.* of late"):
        summarize([frozen, late])
    with pytest.warns(UserWarning, match=r"Some strategies never trained.* of late\."):
        summarize([late, early])


def test_a_summary_counts_a_seed_once_and_warns_of_mixtures():
    runs = [made_up("a", 0, 0.1), made_up("a", 1, 0.3)]
    with pytest.warns(UserWarning, match="seed [01] more than once"):
        assert summarize(runs + runs).equals(summarize(runs))
    with pytest.warns(UserWarning, match="b on 1 texts of split 'tune'"):
        summarize([*runs, with_parameters(made_up("b", 0, 0), split="tune")])
    with pytest.raises(BanditError, match=r"runs of a are of different experiments.*split was"):
        summarize([*runs, with_parameters(made_up("a", 2, 0), split="tune")])
    with pytest.warns(UserWarning, match="do not compare: a on 1 texts .* b on 3 texts"):
        summarize([*runs, made_up("b", 0, 0, "xyz")])


def test_a_name_without_the_grids_key_is_a_level_line_with_a_band(grid):
    baselines = [made_up("plain", 0, 0.9), made_up("plain", 1, 0.92), made_up("a+policy-ucb", 0, 0)]
    ax = Figure().subplots()
    plots.regret_by([*grid, *baselines], ax, "eps", labels={"a": "Ours"})
    lines = {line.get_label(): list(line.get_ydata()) for line in ax.lines}
    assert lines.pop("plain (baseline)") == pytest.approx([0.91, 0.91])
    assert lines.pop("Ours+policy-ucb (baseline)") == [0, 0]
    assert list(lines) == ["Ours+policy-greedy", "Ours+policy-ucb"]
    band = ax.patches[-1]
    assert band.get_height() == pytest.approx(1 - (0.91 - 0.127), abs=1e-3)
    assert ax.get_ylim()[0] < 0 and ax.get_ylim()[1] > 1


@pytest.mark.filterwarnings("ignore:Glyph 13")
def test_no_cell_of_a_report_is_a_spreadsheets_formula(tmp_path):
    for number, prefix in enumerate(["=1+1", "@x", "a\r=2", "query: "]):
        run = made_up(f"-a+prefix-{number}+prior_reward--1", 0, 0)
        with_parameters(run, prefix=prefix, prior_reward=-1.5).save(tmp_path)
    assert write_report(tmp_path).prefix[0] == "=1+1"
    with (tmp_path / "summary.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["prefix"] for row in rows] == ["'=1+1", "'@x", "a\r=2", "query: "]
    assert {(row["name"][:3], row["prior_reward"]) for row in rows} == {("'-a", "-1.5")}
    differences = pd.read_csv(tmp_path / "differences.csv")
    assert {name[:3] for name in [*differences.a, *differences.b]} == {"'-a"}


@pytest.mark.parametrize(
    ("regrets", "in_latex", "printed"),
    [
        ([0.09, 0.096], r"$0.093 \pm 0.038$", "0.093 0.055 0.131"),
        ([1.2e-4, 1.22e-4], r"$0.000121 \pm 0.000013$", "0.000121 0.000108 0.000134"),
        ([0.3, 0.30002], r"$0.3000 \pm 0.0001$", "0.3000 0.2999 0.3001"),
        ([0.3, 0.1 + 0.2], r"$0.300 \pm 0.000$", "0.300 0.300 0.300"),
        ([0, 0], "$0.000$", "0.000 - -"),
        ([2e-12], r"$2.000 \times 10^{-12}$", "2.000e-12 - -"),
        ([3e20], r"$3.000 \times 10^{20}$", "3.000e+20 - -"),
    ],
)
def test_tables_show_the_digits_that_the_scale_needs(regrets, in_latex, printed):
    summary = summarize(made_up("a", seed, regret) for seed, regret in enumerate(regrets))
    assert f"& {in_latex} &" in as_latex(summary, compare([]))
    assert as_text(summary).splitlines()[1].split()[2:5] == printed.split()


def test_small_rewards_show_beside_a_large_regret(tmp_path):
    made_up("a", 0, 0.9999).save(tmp_path)
    assert report(tmp_path).splitlines()[1].endswith(" 0.0001")


@pytest.mark.parametrize(("column", "mean"), [("probability", 0.25), ("reward", 0.89)])
def test_a_report_of_another_measure_never_says_regret(grid, tmp_path, drawn, column, mean):
    for run in grid:
        replace(run, steps=run.steps.assign(probability=0.25)).save(tmp_path / "runs")
    paper = tmp_path / "paper"
    printed = report(tmp_path / "runs", "--measure", column, "--out", paper).splitlines()[:-1]
    assert pd.read_csv(paper / f"summary_{column}.csv")[f"avg_{column}"][0] == mean
    assert printed[0].split()[2:5] == [f"avg_{column}", "ci_low", "ci_high"]
    gap = pd.read_csv(paper / f"differences_{column}.csv").difference[0]
    assert gap == {"probability": 0, "reward": 0.5}[column]
    latex = (paper / f"summary_{column}.tex").read_text()
    assert f"Seeds & {column.capitalize()} " in latex
    assert len(drawn) == 7 and all(column in " ".join(texts) for texts in drawn)
    files = [path.name for path in paper.iterdir()]
    everything = [*printed, latex, *files, *(text for texts in drawn for text in texts)]
    assert not re.search("regret|wrong|missed", " ".join(everything), re.I)


def test_maths_in_a_label_is_typeset_and_names_from_data_stay_text(tmp_path, drawn):
    run = with_parameters(made_up("x+prefix-1", 0, 0), prefix="$a$")
    for each in [run, made_up("$y$", 0, 0), made_up("z", 0, 0)]:
        each.save(tmp_path)
    names = [r"x=$\epsilon_1$-greedy", "$y$", r"z=$5 to $10, \$a\$, \(b_\)"]
    report(tmp_path, *(f"--name={name}" for name in names))
    assert [row.partition(" & 1 ")[0] for row in latex_rows(tmp_path)] == [
        r"{$\epsilon_1$-greedy+prefix-1}",
        r"{\$y\$}",
        r"{\$5 to \$10, \$a\$, \textbackslash (b\_\textbackslash )}",
    ]
    _, curves, *_, by_prefix = drawn
    assert curves[r"$\epsilon_1$-greedy+prefix-1"] and curves[r"\$y\$"]
    assert by_prefix[r"$\epsilon_1$-greedy"]
    assert by_prefix[r"\$5 to \$10, \$a\$, \(b_\) (baseline)"]
    assert not by_prefix["$a$"]


@pytest.mark.parametrize("label", [r"$\epsilom$-greedy", r"$\frac{a$", r"$\input{notes}$"])
def test_bad_maths_is_refused_before_anything_is_written(tmp_path, label):
    made_up("x", 0, 0).save(tmp_path)
    with pytest.raises(BanditError, match="Cannot typeset"):
        report(tmp_path, "--out", tmp_path / "paper", "--name", f"x={label}")
    assert not (tmp_path / "paper").exists()


def test_there_is_a_loss_figure_only_while_some_run_trained(tmp_path, drawn):
    made_up("a", 0, 0).save(tmp_path)
    trained = made_up("a", 1, 0.5)
    replace(trained, info=trained.info | {"phases": [{"losses": [2, 1]}]}).save(tmp_path)
    write_report(tmp_path)
    assert (tmp_path / "loss.png").exists() and "a (seed 1)" in drawn[-1]
    trained.save(tmp_path)
    write_report(tmp_path)
    assert not (tmp_path / "loss.png").exists()


def test_the_tables_say_how_much_was_trained_if_anything_was():
    runs = runs_of(frozen=[0.3, 0.4], trained=[0.2, 0.3])
    assert "phases" not in summarize(runs)
    runs[2].info["phases"] = [{"losses": [1, 1, 1]}, {"losses": [1]}]
    runs[3].info["phases"] = [{"losses": [1, 1]}]
    summary = summarize(runs)
    assert summary[["phases", "gradient_steps"]].values.tolist() == [[0, 0], [1.5, 3]]
    assert as_text(summary).split()[-2:] == ["1.5", "3"]


def test_strategies_with_the_same_choices_on_every_seed_are_pointed_out(tmp_path):
    choices = {"a": ["xy", "yy"], "b": ["xy", "yy"], "c": ["xy", "yx"]}
    for name, by_seed in choices.items():
        for seed, arms in enumerate(by_seed):
            made_up(name, seed, 0.5, arms).save(tmp_path)
    with pytest.warns(UserWarning, match="^a, b made the same choices.*stream so short"):
        write_report(tmp_path)


def test_the_axes_hold_the_whole_band_and_the_legend_says_the_seeds_once():
    runs = [made_up(name, seed, seed / 10, "x" * 100) for name in ("_a", "b") for seed in (2, 3)]
    ax = Figure().subplots()
    plots.regret(runs, ax, average=False)
    assert ax.get_ylim()[1] > ax.collections[0].get_paths()[0].vertices[:, 1].max() > 80
    legend = ax.get_legend()
    assert [text.get_text() for text in legend.texts] == ["_a", "b"]
    assert legend.get_title().get_text() == "2 seeds"


def test_lines_for_a_paper_differ_in_their_dashes(tmp_path, monkeypatch):
    dashes = []

    def note_dashes(figure, *_, **__):
        dashes.append({line.get_linestyle() for line in figure.axes[0].lines})

    monkeypatch.setattr(Figure, "savefig", note_dashes)
    for run in runs_of(no_initial=[0.1], with_initial=[0.2], rare_network=[0.3]):
        run.save(tmp_path)
    report(tmp_path, "--format", "pdf")
    assert len(dashes[0]) == 3


def test_paths_that_end_alike_get_ticks_that_differ():
    runs = [
        with_parameters(made_up(f"a+encoder-{run}", 0, 0.1), encoder=f"/my/{run}/checkpoint-500")
        for run in ("runA", "runB")
    ]
    plots.regret_by(runs, ax := Figure().subplots(), "encoder")
    ticks = [tick.get_text() for tick in ax.get_xticklabels()]
    assert ticks == ["runA/checkpoint-500", "runB/checkpoint-500"]


def test_a_report_of_some_steps_has_those_alone_and_shows_the_change_and_the_cost(tmp_path, drawn):
    for seed in (0, 1):
        run = with_parameters(
            made_up("a", seed, [1] * 10 + [seed / 2] * 10, "x" * 20), change_at=15
        )
        run.info.update(cpu_seconds=3 + seed, phases=[{"losses": [1, 1]}])
        run.save(tmp_path)
    report(tmp_path, "--steps", "11-20")
    folder = tmp_path / "steps-11-20"
    (row,) = pd.read_csv(folder / "summary.csv").itertuples()
    assert (row.avg_regret, row.ci_low, row.ci_high, row.cpu_seconds) == (0.25, 0, 1, 3.5)
    assert "& 1 & 2 & 3.5 &" in latex_rows(folder)[0]
    assert {"cost.png", "recent_regret.png"} < files_in(folder).keys()
    assert "The change, after 15 texts" in drawn[2] and not files_in(tmp_path)
    for steps in ("0-5", "5-21", "9-3", "5"):
        with pytest.raises(BanditError, match="within 1-20"):
            report(tmp_path, "--steps", steps)


def test_a_table_that_another_program_holds_does_not_cost_the_run(tmp_path, monkeypatch):
    first, second = runs_of(a=[0.1, 0.2])
    first.save(tmp_path)
    write_report(tmp_path)
    unlink = Path.unlink

    def as_on_windows(path, **options):
        if path.name == "summary.csv":
            raise PermissionError(13, "It is in use")
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", as_on_windows)
    with pytest.warns(UserWarning, match="summary.csv may be out of date"):
        second.save(tmp_path)
    assert len(load_runs(tmp_path)) == 2 and list(files_in(tmp_path)) == ["summary.csv"]


def test_only_files_that_we_wrote_and_nobody_changed_are_deleted(tmp_path):
    first, second, third = runs_of(a=[0.1, 0.2, 0.3])
    mine = ["regret_by_mine.png", "loss.pdf", "step_by_step.png", "a.ipynb", "summary.csv"]
    for name in mine:
        (tmp_path / name).write_text(f"my {name}")
    first.save(tmp_path)
    with pytest.warns(UserWarning, match="renamed to summary.kept-"):
        write_report(tmp_path)
    (tmp_path / "summary.tex").write_text("my summary.tex")
    second.save(tmp_path)
    third.info["parameters"] = {"eps": 2}
    third.save(tmp_path, overwrite=True)
    left = {path.read_text() for path in tmp_path.glob("[!.]*.*")}
    assert left == {f"my {name}" for name in [*mine, "summary.tex"]}
