"""The study of two encoders on three tasks, in `experiments/transfer` and `figures/transfer`."""

import os
from itertools import product
from pathlib import Path

import matplotlib
import nbformat
import numpy as np
import pandas as pd
import pytest
from helpers import ARMS, ROOT, tickets

from experiments.transfer import agents
from experiments.transfer.last_layer import FrozenLayers, LastLayer
from nlbandit import Bandit, Config, load_runs, summarize
from nlbandit.results.stats import by_name


def test_keeping_the_frozen_layers_output_trains_as_the_built_in_encoder_does(training):
    config = training.replace(trainable_layers=1, pooling="mean", normalize=True)
    texts, labels = tickets(20)
    texts = [" ".join(text.split()[: 1 + row % 5]) for row, text in enumerate(texts)]  # to pad
    frozen = FrozenLayers(config)
    pretrained = LastLayer(frozen).embed(texts)

    built_in = Bandit(ARMS, config)
    kept = Bandit(ARMS, config, encoder=LastLayer(frozen))
    for bandit in (built_in, kept):
        for text, label in zip(texts, labels, strict=True):
            bandit.update(text, ARMS[0], float(label == ARMS[0]))

    assert not np.allclose(kept.embed(texts), pretrained, atol=0.01)
    assert np.allclose(kept.embed(texts), built_in.embed(texts), atol=1e-4)
    assert np.array_equal(LastLayer(frozen).embed(texts), pretrained)  # the next run starts afresh


@pytest.mark.parametrize("task", agents.TASKS)
def test_the_published_runs_are_paired_and_have_the_tuned_settings(task):
    folder = ROOT / "figures/transfer" / task
    runs = load_runs(folder)
    stored = pd.read_csv(folder / "summary.csv").drop(columns="cpu_seconds")
    pd.testing.assert_frame_equal(summarize(runs), stored, rtol=1e-8, check_dtype=False)

    groups = by_name(runs)
    streams = {run.seed: run.info["data"]["stream"] for run in groups[f"auto_{task}"]}
    assert list(streams) == [0, 1, 2, 3, 4]
    for encoder, schedule in product(agents.ENCODERS, agents.SCHEDULES):
        config = agents.tuned(task, encoder, schedule)
        group = groups[config.name]
        assert {run.seed: run.info["data"]["stream"] for run in group} == streams
        parameters = group[0].info["parameters"]
        planned = config.replace(dataset=parameters["dataset"], split="report")
        assert planned.filled_from(parameters) == Config(**parameters).replace(seed=planned.seed)
        for run in group:
            steps = sum(len(phase["losses"]) for phase in run.info["phases"])
            assert steps == (0 if config.name.endswith("never") else 90)


@pytest.mark.skipif("NLBANDIT_DATA" not in os.environ, reason="the server needs a copy to serve")
def test_notebook_4b_downloads_banking77_and_replays_a_run(serve, tmp_path, monkeypatch, capsys):
    address = serve(Path(os.environ["NLBANDIT_DATA"], "banking77"))
    monkeypatch.delenv("NLBANDIT_DATA")
    monkeypatch.setenv("NLBANDIT_CACHE", str(tmp_path))
    monkeypatch.chdir(ROOT / "notebooks")
    cells = [cell.source for cell in nbformat.read("04b_transfer.ipynb", 4).cells]
    code = [source for source in cells if "plots.use_style()" in source or "replay =" in source]
    for file, says in [("moved.csv", "was skipped"), ("train.csv", "the same choices")]:
        monkeypatch.setattr("nlbandit.data.banking77.URL", f"{address}/{file}")
        with matplotlib.rc_context():
            exec("\n".join(code), {})
        assert says in capsys.readouterr().out


@pytest.mark.parametrize("task", agents.SOFTMAX_TASKS)
def test_the_runs_with_the_softmax_loss_differ_from_their_twins_only_in_its_settings(task):
    twins = by_name(load_runs(ROOT / "figures/transfer" / task))
    groups = by_name(load_runs(ROOT / "figures/transfer" / f"{task}_softmax"))
    for encoder, schedule in product(agents.ENCODERS, agents.TRAINED):
        config = agents.with_softmax(task, encoder, schedule)
        pairs = zip(groups[config.name], twins[config.name.removesuffix("_softmax")], strict=True)
        for run, twin in pairs:
            assert run.info["data"]["stream"] == twin.info["data"]["stream"]
            # The records name the softmax trainer by where it lay when they ran.
            own = {"name": config.name, "trainer": "experiments.transfer.softmax:Softmax"}
            expected = Config(**twin.info["parameters"] | own)
            found = Config(**run.info["parameters"]).filled_from(twin.info["parameters"])
            assert found == expected.replace(learning_rate=config.learning_rate)
