"""A researcher's own loss, in Python, in a parameter file and in a grid."""

import numpy as np
import pytest
import torch
from helpers import ARMS, choices, run_seeds, tickets
from numpy.testing import assert_allclose
from own_parts import Absolute

from nlbandit import AgentFailed, Bandit, BanditError, load_stream, simulate
from nlbandit.study.grid import expand
from nlbandit.trainer import Trainer

TEXTS, LABELS = tickets(45)
SCALED = """
from nlbandit.trainer import Trainer

class Scaled(Trainer):
    def __init__(self, factor=1):
        self.factor = factor

    def losses(self, outputs, rewards):
        return self.factor * super().losses(outputs, rewards)
"""


class Together(Trainer):
    """It pulls a batch's embeddings towards their mean, which no part of a batch can know."""

    def batch_loss(self, embeddings, rewards):
        assert len(embeddings) == len(rewards) == self.config.batch_size
        return (embeddings - embeddings.mean(dim=0)).square().mean()


def first_phase(config, **own):
    bandit = Bandit(ARMS, config, **own)
    for text, label in zip(TEXTS[:20], LABELS, strict=False):
        bandit.update(text, ARMS[0], label == ARMS[0])
    return bandit


def test_an_own_loss_is_what_trains_and_is_recorded(training):
    stream = load_stream(training.replace(n_samples=20))
    stock, own = (simulate(Bandit(ARMS, training, trainer=t), stream) for t in (Trainer, Absolute))
    assert (
        stock.parts == {} and own.info["phases"][0]["losses"] != stock.info["phases"][0]["losses"]
    )
    assert own.parts["trainer"]["name"] == "Absolute" and len(own.parts["trainer"]["sha256"]) == 64


def test_a_batch_loss_gets_the_whole_batch_and_its_exact_gradient(training, monkeypatch):
    class InOnePass(Together):
        def backward(self, texts, rewards, layer):
            rows, pieces = zip(*self.encoder.part.batches(texts), strict=True)
            embeddings = torch.cat(pieces)
            rewards = rewards[np.concatenate(rows)]
            loss = self.losses(self.predict(embeddings, layer), rewards).mean()
            loss = loss + self.batch_loss(embeddings, rewards)
            loss.backward()
            return loss.item()

    monkeypatch.setattr("nlbandit.encoder.transformer.CPU_TOKENS", 20)  # a text or two in a pass
    cached, plain, stock = (first_phase(training, trainer=t) for t in (Together, InOnePass, None))
    assert_allclose(cached.phases[0].losses, plain.phases[0].losses, rtol=1e-4)
    assert_allclose(cached.embed(TEXTS), plain.embed(TEXTS), atol=1e-3)
    assert not np.allclose(cached.embed(TEXTS), stock.embed(TEXTS), atol=1e-2)


def test_one_trainer_object_can_serve_two_bandits(training):
    trainer = Absolute()
    first = Bandit(ARMS, training, trainer=trainer)
    second = first_phase(training, trainer=trainer)
    assert_allclose(first.embed(TEXTS), Bandit(ARMS, training).embed(TEXTS))
    assert first.trainer.outputs == {} != second.trainer.outputs


def test_a_grid_varies_the_options_of_a_trainer_in_a_file(training, tmp_path):
    (tmp_path / "loss.py").write_text(SCALED)
    config = training.replace(n_samples=20, out=tmp_path / "out", trainer="loss.py:Scaled")
    (tmp_path / "own.yaml").write_text(config.model_dump_json(exclude_defaults=True))
    grid = expand([tmp_path / "own.yaml"], {}, {"trainer_options.factor": "1,3"})
    once, thrice = (run_seeds(point)[0] for point in grid)
    first_losses = [run.info["phases"][0]["losses"][0] for run in (once, thrice)]
    assert first_losses[1] == pytest.approx(3 * first_losses[0])
    assert thrice.parts["trainer"]["options"] == {"factor": 3}


@pytest.mark.parametrize(
    ("method", "answer"),
    [
        ("losses", lambda outputs, rewards: outputs.mean()),
        ("losses", lambda outputs, rewards: (outputs - rewards).square()),
        ("losses", lambda outputs, rewards: outputs[rewards.isfinite()].detach()),
        ("losses", lambda outputs, rewards: outputs[rewards.isfinite()] * np.nan),
        ("losses", lambda outputs, rewards: None),
        ("batch_loss", lambda embeddings, rewards: embeddings.sum(dim=1)),
        ("batch_loss", lambda embeddings, rewards: 0.5),
    ],
)
def test_a_wrong_answer_is_named_and_loses_no_reward(training, method, answer):
    odd = type("Odd", (Trainer,), {method: staticmethod(answer)})
    bandit = Bandit(ARMS, training, trainer=odd)
    with pytest.raises(AgentFailed, match=f"The trainer Odd must give .* from `{method}`"):
        choices(bandit, TEXTS, LABELS)
    assert len(bandit.samples) == 20


def test_a_trainer_must_be_a_subclass(training):
    with pytest.raises(BanditError, match="must be a subclass"):
        Bandit(ARMS, training, trainer=object())
