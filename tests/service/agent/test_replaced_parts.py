"""Own parts in a live agent: their chances, replacing them, and storing them."""

import numpy as np
import pytest
from helpers import ARMS, Surprised, Words, assert_same, play, tickets
from numpy.testing import assert_allclose
from own_parts import SEEDED, Client, Doubtful, Ensemble, answering
from scipy import stats

from nlbandit import Bandit, BanditError, Config, NeuralLinear
from nlbandit.encoder import TransformerEncoder
from nlbandit.encoder.words import HashedWords
from nlbandit.head import BayesianHead
from nlbandit.policy import Thompson
from nlbandit.variants.policies import EpsilonGreedy

TEXTS, LABELS = tickets(45)


def test_a_reopened_part_gets_the_seed_that_it_had(tmp_path):
    (tmp_path / "rules.py").write_text(SEEDED)
    config = Config(policy=f"{tmp_path / 'rules.py'}:Seeded")
    agent = NeuralLinear(ARMS, config, seed=1, encoder=Words())
    agent.save(tmp_path / "new")
    agent._log.set(parts_get_seeds=None)  # as release 73efe96 stored it, whose parts got none
    agent.save(tmp_path / "old")
    for folder, seed in [
        ("new", Bandit(ARMS, config, 1, encoder=Words()).policy.seed),
        ("old", -1),
    ]:
        with NeuralLinear.open(tmp_path / folder, config=config, encoder=Words()) as reopened:
            assert reopened.policy.seed == seed


def test_under_thompson_each_arm_gets_its_share_of_a_heads_draws():
    agent = NeuralLinear(ARMS, Config(), head=Ensemble(), encoder=Words())
    assert_allclose(agent.predict("a").probability, [2.5 / 4, 0.5 / 4, 1 / 4])
    assert_allclose(agent.predict("a").sd, Ensemble().draws(None).std(axis=0))
    decisions = agent.act(["a"] * 1000, allowed=ARMS[1:])
    assert {decision.probability for decision in decisions} == {0.5}
    assert stats.binomtest(sum(d.arm == "login" for d in decisions), 1000).pvalue > 1e-3


def test_a_policy_that_asks_for_draws_gets_those_of_the_allowed_arms():
    class Cautious:
        def chances(self, mean, sd, n_samples, draws):
            return np.eye(len(mean))[draws.min(axis=0).argmax()]

    agent = NeuralLinear(ARMS, Config(), head=Ensemble(), policy=Cautious(), encoder=Words())
    assert agent.act("a", allowed=ARMS[1:]).arm == "delivery"
    with pytest.raises(BanditError, match="Cautious asks for draws, but the head BayesianHead"):
        NeuralLinear(ARMS, Config(), policy=Cautious(), encoder=Words())


def test_a_subclass_with_its_own_draw_has_its_true_chances_logged():
    class MostlyFirst(Thompson):
        def draw(self, belief, uniforms):
            return int(uniforms[0] > 0.8)

    agent = NeuralLinear(ARMS, Config(), policy=MostlyFirst(Config()), encoder=Words())
    assert_allclose(agent.predict("a").probability, [0.8, 0.2, 0], atol=0.03)
    with pytest.raises(BanditError, match=r"MostlyFirst must give .* from `draw`"):
        agent.act(["a"] * 50, allowed=["login"])


def test_a_part_that_is_set_later_is_recorded_and_stored(tmp_path):
    agent = NeuralLinear.open(tmp_path, ARMS, Config(max_steps=1), encoder=Words())
    play(agent, TEXTS, LABELS)
    agent.policy = EpsilonGreedy(0.3)
    agent.head = BayesianHead(Config(eps=5))
    assert agent.parts["policy"]["options"] == {"epsilon": 0.3} and agent.head.counts.sum() == 45
    assert_same(NeuralLinear.load(tmp_path, encoder=Words()), agent)
    agent.policy = Thompson(agent.config)
    assert "policy" not in agent.parts
    with pytest.raises(BanditError, match="lacks the method `chances`"):
        agent.policy = Words()
    schedule = Surprised(after=99)
    schedule.watch([1.0])
    agent.schedule = schedule
    assert NeuralLinear.load(tmp_path, encoder=Words(), schedule=Surprised(9)).schedule.errors
    with pytest.raises(BanditError, match="schedule="):
        NeuralLinear.load(tmp_path, encoder=Words())


def test_the_configs_own_part_does_not_come_back_once_it_is_replaced(tmp_path):
    (tmp_path / "rules.py").write_text(SEEDED)
    config = Config(policy=f"{tmp_path / 'rules.py'}:Seeded")
    with NeuralLinear.open(tmp_path, ARMS, config, encoder=Words()) as agent:
        agent.policy = type(agent.policy)(seed=5)
    with pytest.raises(BanditError, match="policy="):
        NeuralLinear.open(tmp_path, ARMS, config, encoder=Words())


def test_an_encoder_that_cannot_be_stored_leaves_the_folder_as_it_was(frozen, tmp_path):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    agent = NeuralLinear.open(tmp_path / "live", ARMS, frozen)
    play(agent, TEXTS[:5], LABELS[:5])
    agent.save(tmp_path / "backup")
    other = TransformerEncoder(frozen.replace(pooling="mean"))
    other.save = full_disk
    with pytest.raises(BanditError, match="No space"):
        agent.encoder = other
    assert_same(NeuralLinear.load(tmp_path / "live"), agent)


def test_an_encoder_that_is_set_later_is_learned_with_trained_and_stored(training, tmp_path):
    agent = NeuralLinear.open(tmp_path, ARMS, training)
    play(agent, TEXTS[:25], LABELS[:25])
    agent.encoder = TransformerEncoder(training.replace(pooling="mean"))
    before = agent.embed(TEXTS[:25])
    assert_allclose([sample.embedding for sample in agent.bandit.samples], before, atol=1e-5)
    assert_same(NeuralLinear.load(tmp_path), agent)
    play(agent, TEXTS[25:], LABELS[25:])
    assert not np.allclose(agent.embed(TEXTS[:25]), before, atol=1e-3)
    assert_same(NeuralLinear.load(tmp_path), agent)
    assert len(list(tmp_path.glob("encoder-*"))) == 1


def test_an_own_encoder_that_is_set_later_must_be_passed_again(frozen, tmp_path):
    agent = NeuralLinear.open(tmp_path, ARMS, frozen)
    play(agent, TEXTS[:5], LABELS[:5])
    agent.encoder = Words()
    with pytest.raises(BanditError, match="encoder="):
        NeuralLinear.load(tmp_path)
    assert_same(NeuralLinear.load(tmp_path, encoder=Words()), agent)


@pytest.mark.parametrize(("method", "answer"), [("mean", None), ("tune", None)])
def test_a_heads_wrong_answer_stores_nothing(method, answer, tmp_path):
    head = answering(method, answer)()
    with (
        pytest.raises(BanditError, match=f"from `{method}`"),
        NeuralLinear.open(tmp_path, ARMS, Config(), head=head, encoder=Words()) as agent,
    ):
        play(agent, TEXTS[:1], LABELS[:1])
    with NeuralLinear.open(tmp_path, ARMS, Config(), head=Doubtful(), encoder=Words()) as agent:
        assert agent.history().reward.count() == 0


def test_a_schedules_state_must_be_json(frozen):
    schedule = Surprised(after=1)
    schedule.state = lambda: {1, 2}
    with pytest.raises(BanditError, match="must give JSON values from `state`"):
        play(NeuralLinear(ARMS, frozen.replace(max_steps=1), schedule=schedule), TEXTS, LABELS)


def test_an_own_parts_strings_are_not_stored(tmp_path):
    NeuralLinear(ARMS, Config(), encoder=Words(), policy=Client("sk-secret")).save(tmp_path)
    assert b"sk-secret" not in (tmp_path / "log.sqlite").read_bytes()


def test_an_agent_on_hashed_words_opens_when_it_gets_them_again(tmp_path):
    with NeuralLinear.open(tmp_path, ARMS, "adaptive", encoder=HashedWords()) as agent:
        play(agent, TEXTS, LABELS)
    with pytest.raises(BanditError, match="Pass it again, as encoder="):
        NeuralLinear.load(tmp_path)
    assert_same(NeuralLinear.load(tmp_path, encoder=HashedWords()), agent)


def test_one_agents_int8_encoder_serves_another(frozen, tmp_path, monkeypatch):
    monkeypatch.setenv("NLBANDIT_CACHE", str(tmp_path / "cache"))
    config = frozen.replace(dtype="int8")
    first = NeuralLinear(ARMS, config)
    second = NeuralLinear(ARMS, config, encoder=first.encoder)
    assert play(second, TEXTS, LABELS) == play(first, TEXTS, LABELS) and second.parts == {}
    second.save(tmp_path / "agent")
    assert_same(NeuralLinear.load(tmp_path / "agent"), first)
