import numpy as np
import pytest
import torch
from helpers import ARMS, play, tickets
from numpy.testing import assert_allclose, assert_array_equal

from nlbandit import BanditError, NeuralLinear
from nlbandit.encoder import TransformerEncoder
from nlbandit.trainer import Trainer


def log(n=40):
    texts, labels = tickets(n)
    arms = [ARMS[i % 3] for i in range(n)]
    return texts, arms, [float(arm == label) for arm, label in zip(arms, labels, strict=True)]


def trained(config):
    """An agent after two phases."""
    agent = NeuralLinear(ARMS, config)
    agent.learn(*log())
    agent.learn(*log(20))
    return agent


def test_a_phase_equals_the_textbook_loop(training):
    config = training.replace(batch_size=40, weight_decay=0.01, gradient_clip=0.5)
    agent, (texts, arms, rewards) = NeuralLinear(ARMS, config), log()
    agent.learner.trainer.start(ARMS, agent.head, width=16)
    output = torch.tensor(np.array(list(agent.learner.trainer.outputs.values()))).float()
    assert 0.2 < output.abs().max() <= 16**-0.5
    agent.learn(texts, arms, rewards)

    encoder, losses = TransformerEncoder(config), []
    parameters = [*encoder.model.parameters(), output.requires_grad_()]
    adam = torch.optim.Adam(parameters, lr=0.003, weight_decay=0.01)
    inputs = encoder.tokens.tokenizer(texts, padding=True, return_tensors="pt")
    for _ in range(3):
        z, chosen = (
            encoder.model(**inputs).last_hidden_state[:, 0],
            output[list(map(ARMS.index, arms))],
        )
        loss = ((z * chosen[:, :-1]).sum(1) + chosen[:, -1] - torch.tensor(rewards)).square().mean()
        adam.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 0.5)
        adam.step()
        losses.append(loss.item())
    assert_allclose(agent.phases[0].losses, losses, rtol=1e-4)
    assert_allclose(agent.embed(texts), encoder.embed(texts), atol=1e-3)


def test_batches_come_from_the_window_each_reward_with_its_text_and_arm(training, monkeypatch):
    seen, backward = [], Trainer.backward

    def spy(self, texts, rewards, output):
        seen.append((len(agent.learner.samples), texts, rewards.numpy()))
        return backward(self, texts, rewards, output)

    monkeypatch.setattr(Trainer, "backward", spy)
    agent = NeuralLinear(ARMS, training.replace(window_size=12, early_stop_loss=None))
    for i in range(60):
        agent.observe(agent.act(f"text {i}").id, i / 100)
    arms = agent.history().arm
    assert len(seen) == 9
    for count, texts, rewards in seen:
        assert len(set(texts)) == 8
        for text, row in zip(texts, rewards, strict=True):
            i = int(text.split()[1])
            assert count - 12 <= i < count
            assert_allclose(row, [i / 100 if arm == arms[i] else np.nan for arm in ARMS], 1e-6)


def test_training_moves_the_encoder_lowers_the_loss_and_rebuilds_the_head(training):
    config, (texts, arms, rewards) = training.replace(max_steps=40, window_size=30), log()
    agent = NeuralLinear(ARMS, config)
    before = agent.embed(texts)
    agent.learn(texts, arms, rewards)
    (phase,), z = agent.phases, agent.embed(texts)
    assert phase.window_loss < phase.losses[0] / 3
    moved = np.linalg.norm((z - before)[-32:], axis=1).sum()
    assert phase.drift == pytest.approx(moved / np.linalg.norm(before[-32:], axis=1).sum(), 1e-3)
    assert phase.drift > 0.05
    x, y = z[::3], np.array(rewards[::3])  # all of billing's samples, not just the window's
    assert_allclose(agent.head.mean(z)[:, 0], z @ np.linalg.solve(np.eye(16) + x.T @ x, x.T @ y))

    agent.learn(texts[-30:], arms[-30:], rewards[-30:], train=False)
    assert (phase.next_loss, phase.n_next) == (pytest.approx(phase.window_loss, 1e-3), 30)


@pytest.mark.parametrize(
    "change",
    [
        {"max_steps": 2},
        {"passes": 0.2},
        {"window_size": 10},
        {"warm_start": False},
        {"batch_size": 5},
        {"learning_rate": 0.001},
        {"word_learning_rate": 0.05},
        {"learning_rate_decay": True},
        {"weight_decay": 0.1},
        {"gradient_clip": 1e-8},
        {"early_stop_loss": 100},
        {"loss": "log"},
        {"output_from_head": True},
    ],
    ids=str,
)
def test_each_trainer_parameter_takes_effect(training, change):
    base, changed = (
        trained(c).embed("late parcel") for c in (training, training.replace(**change))
    )
    assert np.abs(base - changed).max() > 1e-3


def test_without_warm_start_each_phase_begins_at_the_pretrained_weights(training):
    agent = trained(training.replace(warm_start=False))
    agent.learner.trainer.start(ARMS, agent.head, width=16)
    assert_array_equal(agent.embed("late"), NeuralLinear(ARMS, training).embed("late"))


def test_divergence_is_an_error_that_keeps_the_weights_and_every_reward(training, frozen):
    agent, twin = NeuralLinear(ARMS, training.replace(learning_rate=10)), NeuralLinear(ARMS, frozen)
    texts, labels = tickets(30)
    with pytest.raises(BanditError, match=r"diverged.*learning_rate"):
        play(agent, texts, labels)
    play(agent, texts[20:], labels[20:])
    play(twin, texts, labels)
    assert agent.history().equals(twin.history())
    assert agent.predict(texts).equals(twin.predict(texts))


def test_training_leaves_the_global_generators_alone(training):
    before = torch.get_rng_state()
    trained(training)
    assert torch.equal(before, torch.get_rng_state())
