"""The parts that the experiments bring along do what their studies say."""

import numpy as np
import pandas as pd
import torch
from helpers import ARMS, tickets

from experiments import cases
from experiments.networks import run as networks
from experiments.networks.gradients import GradientBandit
from experiments.readings import run as readings
from nlbandit import Bandit
from nlbandit.encoder import TransformerEncoder


def test_dropout_is_on_in_gradient_steps_alone_and_changes_nothing_else(frozen):
    texts, _ = tickets(12)
    plain = TransformerEncoder(frozen).embed(texts)
    encoder = readings.WithDropout(frozen)

    def in_a_step():
        found = np.empty_like(plain)
        for rows, embeddings in encoder.batches(texts):
            found[rows] = embeddings.detach()
        return found

    assert not np.allclose(in_a_step(), plain, atol=0.01)
    assert np.array_equal(encoder.embed(texts), plain)
    for module in encoder.model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    assert np.allclose(in_a_step(), plain, atol=1e-4)


def test_a_kept_adam_counts_its_steps_over_the_phases(training):
    bandit = Bandit(ARMS, training, trainer=readings.KeptAdam)
    for text, label in zip(*tickets(40), strict=True):
        bandit.update(text, label, 1)
    trainer = bandit.trainer
    assert {int(state["step"]) for state in trainer.last.state.values()} == {6}


def test_the_networks_learn_by_training_alone(frozen, tmp_path):
    texts, labels = tickets(400)
    pd.DataFrame({"text": texts, "label": labels}).to_csv(tmp_path / "t.csv", index=False)
    small = frozen.model_dump(include={"encoder", "tokenizer", "max_length", "device"})
    small |= {"dataset": tmp_path / "t.csv", "train_at": [300], "learning_rate": 0.01}
    for name in networks.ENSEMBLES:
        regret = networks.play(name, seed=0, split=None, pooling="mean", **small).steps.regret
        assert regret[200:300].mean() > 0.55
        assert regret[300:].mean() < 0.25


def test_neural_ucb_takes_its_uncertainty_from_the_gradient_of_plain_transformers(training):
    config = training.replace(policy="ucb", pooling="cls", eps=2)
    bandit = GradientBandit(ARMS, config)
    model = bandit.encoder.model
    layer = bandit.trainer.layer(ARMS).requires_grad_()
    text = tickets(1)[0][0]
    tokens = bandit.encoder.tokenizer(text, return_tensors="pt")

    def squared_gradient(arm):
        output = model(**tokens).last_hidden_state[0, 0] @ layer[arm, :-1] + layer[arm, -1]
        parts = torch.autograd.grad(output, [*model.encoder.parameters(), layer])
        return torch.cat([part.flatten() for part in parts]).square().numpy()

    squares = np.array([squared_gradient(arm) for arm in range(len(ARMS))])
    first = ARMS.index(bandit.choose(text))
    assert np.allclose(bandit.choice.belief.sd**2, squares.sum(axis=1), rtol=1e-4)
    bandit.choose(text)
    expected = (2 * squares / (2 + squares[first])).sum(axis=1)
    assert np.allclose(bandit.choice.belief.sd**2, expected, rtol=1e-4)


def test_cases_resume_and_keep_the_tuning_split_apart(tmp_path, monkeypatch):
    played = []

    def play(size, seed, split):
        played.append((size, seed, split))
        return {"score": size + seed / 10}

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["run", "--out", str(tmp_path), *arguments])
        cases.main(play, {"size": [1, 2]}, "toy/runs.csv", n_seeds=2, first_seed=5)

    run("--size", "2")
    run()
    assert played == [(2, 5, "report"), (2, 6, "report"), (1, 5, "report"), (1, 6, "report")]
    run("--split", "tune", "--seeds", "1")
    assert pd.read_csv(tmp_path / "runs.csv").score.tolist() == [2.5, 2.6, 1.5, 1.6]
    assert pd.read_csv(tmp_path / "tune/runs.csv").score.tolist() == [1.5, 2.5]
