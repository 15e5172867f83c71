import math

import numpy as np
import pytest
import torch
from helpers import ARMS, teach, tickets
from numpy.testing import assert_allclose, assert_array_equal
from transformers import AutoModel, AutoTokenizer

from nlbandit import Bandit, BanditError
from nlbandit.config import generator
from nlbandit.encoder import TransformerEncoder
from nlbandit.trainer import Trainer


def log(n=40):
    texts, labels = tickets(n)
    arms = [ARMS[i % 3] for i in range(n)]
    return texts, arms, [float(arm == label) for arm, label in zip(arms, labels, strict=True)]


def trained(config):
    """A bandit after two phases."""
    bandit = Bandit(ARMS, config)
    teach(bandit, *log())
    teach(bandit, *log(20))
    return bandit


def test_batches_come_from_the_window_each_reward_with_its_text_and_arm(training, monkeypatch):
    seen, backward = [], Trainer.backward

    def spy(self, texts, rewards, output):
        seen.append((len(bandit.samples), texts, rewards.numpy()))
        return backward(self, texts, rewards, output)

    monkeypatch.setattr(Trainer, "backward", spy)
    bandit = Bandit(ARMS, training.replace(window_size=12, early_stop_loss=None))
    for i in range(60):
        bandit.update(f"text {i}", bandit.choose(f"text {i}"), i / 100)
    arms = [arm for sample in bandit.samples for arm in sample.rewards]
    assert len(seen) == 9
    for count, texts, rewards in seen:
        assert len(set(texts)) == 8
        for text, row in zip(texts, rewards, strict=True):
            i = int(text.split()[1])
            assert count - 12 <= i < count
            assert_allclose(row, [i / 100 if arm == arms[i] else np.nan for arm in ARMS], 1e-6)


def test_training_moves_the_encoder_lowers_the_loss_and_rebuilds_the_head(training):
    config, (texts, arms, rewards) = training.replace(max_steps=40, window_size=30), log()
    bandit = Bandit(ARMS, config)
    before = bandit.embed(texts)
    teach(bandit, texts, arms, rewards)
    (phase,), z = bandit.phases, bandit.embed(texts)
    assert phase.window_loss < phase.losses[0] / 3
    moved = np.linalg.norm((z - before)[-32:], axis=1).sum()
    assert phase.drift == pytest.approx(moved / np.linalg.norm(before[-32:], axis=1).sum(), 1e-3)
    assert phase.drift > 0.05
    x, y = z[::3], np.array(rewards[::3])  # all of billing's samples, not just the window's
    assert_allclose(bandit.head.mean(z)[:, 0], z @ np.linalg.solve(np.eye(16) + x.T @ x, x.T @ y))

    teach(bandit, texts[-30:], arms[-30:], rewards[-30:], train=False)
    assert (phase.next_loss, phase.n_next) == (pytest.approx(phase.window_loss, 1e-3), 30)


def textbook(config, phases, rng):
    """Plain `transformers` and torch. Returns every step's loss, and the last embeddings."""
    tokenizer = AutoTokenizer.from_pretrained(config.encoder)
    model, losses, seen = None, [], []
    for new in phases:
        seen += zip(*new, strict=True)
        texts, arms, rewards = zip(*seen[-config.window_size :], strict=True)
        inputs, arms = (
            tokenizer(texts, padding=True, return_tensors="pt"),
            list(map(ARMS.index, arms)),
        )
        if model is None or not config.warm_start:
            model = AutoModel.from_pretrained(config.encoder)
            output = torch.tensor(rng.uniform(-1 / 4, 1 / 4, (3, 17))).float().requires_grad_()
        words, *rest = model.parameters()
        if config.trainable_layers:
            words, rest = torch.zeros(1), [*model.encoder.layer[-1].parameters()]
        rates = config.learning_rate, config.word_learning_rate or config.learning_rate
        groups = [{"params": [*rest, output]}, {"params": [words]}]
        adam = torch.optim.Adam(groups, weight_decay=config.weight_decay)
        size, waiting = min(config.batch_size, len(texts)), []
        steps = math.ceil(config.passes * len(new[0]) / size) if config.passes else config.max_steps
        for step in range(steps):
            if len(waiting) < size:
                waiting = rng.permutation(len(texts)).tolist()
            batch, waiting = waiting[:size], waiting[size:]
            z, chosen = model(**inputs).last_hidden_state[:, 0], output[arms]
            score, reward = (z * chosen[:, :-1]).sum(1) + chosen[:, -1], torch.tensor(rewards)
            each = (
                (score - reward) ** 2
                if config.loss == "mse"
                else score.exp().log1p() - reward * score
            )
            losses.append(each[batch].mean().item())
            if losses[-1] < config.early_stop_loss:
                break
            adam.zero_grad()
            each[batch].mean().backward()
            torch.nn.utils.clip_grad_norm_([words, *rest, output], config.gradient_clip)
            for group, rate in zip(adam.param_groups, rates, strict=True):
                group["lr"] = rate * (1 - step / steps * config.learning_rate_decay)
            adam.step()
    return losses, model(**inputs).last_hidden_state[-5:, 0].detach()


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"max_steps": 2},
        {"passes": 0.45},
        {"window_size": 10},
        {"warm_start": False},
        {"batch_size": 19},
        {"learning_rate": 0.001},
        {"word_learning_rate": 0.05},
        {"learning_rate_decay": True},
        {"weight_decay": 0.1},
        {"gradient_clip": 0.01, "weight_decay": 0.01},
        {"early_stop_loss": 0.6},
        {"loss": "log"},
        {"trainable_layers": 1},
    ],
    ids=str,
)
def test_two_phases_equal_the_textbook_loop_under_each_parameter(training, change):
    config = training.replace(**change)
    bandit = trained(config)
    losses, z = textbook(config, [log(), log(20)], generator(0, "training"))
    found = [loss for phase in bandit.phases for loss in phase.losses]
    assert_allclose(found, losses, rtol=5e-4)
    assert_allclose(bandit.embed(log(20)[0][-5:]), z, atol=1e-3)


@pytest.mark.parametrize("loss", ["mse", "log"])
def test_the_output_can_start_as_the_heads_mean(training, loss):
    config = training.replace(output_from_head=True, loss=loss, prior_reward=0.4)
    bandit = Bandit(ARMS, config)
    teach(bandit, *log(), train=False)
    trainer, z = bandit.trainer, bandit.embed(log(5)[0])
    trainer.start(ARMS, bandit.head, z, rewards=None)
    scores = np.c_[z, np.ones(5)] @ np.array([trainer.outputs[arm] for arm in ARMS]).T
    # The logistic function's tangent at 0 is 1/2 + score/4.
    assert_allclose(scores if loss == "mse" else 0.5 + scores / 4, bandit.head.mean(z), atol=1e-9)


def test_more_trainable_layers_than_there_are_is_refused(training):
    with pytest.raises(BanditError, match="trainable_layers is 3, but the encoder has 2"):
        TransformerEncoder(training.replace(trainable_layers=3))


def test_more_threads_do_not_put_more_tokens_into_a_pass_that_trains(frozen, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr("nlbandit.encoder.transformer.CPU_STATES", 5 * 8 * 2 * 16)
    sizes = [len(rows) for rows, _ in TransformerEncoder(frozen).batches(["my " * 6] * 12)]
    assert sizes == [5, 5, 2]


def test_without_warm_start_each_phase_begins_at_the_pretrained_weights(training, monkeypatch):
    bandit = trained(training.replace(warm_start=False))
    monkeypatch.setattr(Trainer, "fit", lambda *_: [1.0])
    bandit.train()
    assert_array_equal(bandit.embed(["late"]), Bandit(ARMS, training).embed(["late"]))


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize("step", ["evaluate", "rebuild"])
def test_an_interrupted_phase_leaves_the_bandit_as_it_was(training, interruption, step):
    def stop_once(*_):
        delattr(owner, step)
        raise interruption

    bandit, twin = Bandit(ARMS, training), Bandit(ARMS, training)
    for each in (bandit, twin):
        for text, label in zip(*tickets(8), strict=True):
            each.update(text, label, 1)
    owner = bandit.trainer if step == "evaluate" else bandit
    setattr(owner, step, stop_once)
    with pytest.raises(interruption):
        bandit.train()
    assert_array_equal(
        bandit.head.mean(bandit.embed(["late"])), twin.head.mean(twin.embed(["late"]))
    )
    assert bandit.train().losses == twin.train().losses


def test_training_leaves_the_global_generators_alone(training):
    before = torch.get_rng_state()
    trained(training)
    assert torch.equal(before, torch.get_rng_state())


def test_divergence_is_an_error_that_keeps_the_weights_and_every_reward(training, frozen):
    bandit, twin = Bandit(ARMS, training.replace(learning_rate=10)), Bandit(ARMS, frozen)
    with pytest.raises(BanditError, match=r"diverged.*learning_rate"):
        teach(bandit, *log(20))
    teach(twin, *log(20))
    assert_array_equal(*(each.head.mean(each.embed(["late"])) for each in (bandit, twin)))


def test_with_the_softmax_a_hit_also_pushes_a_text_away_from_the_other_arms(training):
    trainer = Bandit(ARMS, training.replace(trainer="softmax")).trainer
    outputs = torch.tensor([[math.log(2), 0.0, 0.0]], requires_grad=True)  # chances ½, ¼ and ¼
    (loss,) = trainer.losses(outputs, torch.tensor([[1.0, math.nan, math.nan]]))
    loss.backward()
    assert loss.item() == pytest.approx(math.log(2))
    assert_allclose(outputs.grad[0], [-0.5, 0.25, 0.25], atol=1e-6)


def test_the_softmax_refuses_a_reward_that_is_no_chance_before_it_is_learned(training):
    bandit = Bandit(ARMS, training.replace(trainer="softmax"))
    with pytest.raises(BanditError, match="softmax needs rewards from 0 to 1, not 5"):
        bandit.update("a text", ARMS[0], 5)
    assert not bandit.samples
