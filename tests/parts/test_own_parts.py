"""What a researcher's own part gets, what it must give, and what is recorded of it."""

import numpy as np
import pytest
import torch
from helpers import ARMS, Surprised, Words, assert_same, play, tickets
from numpy.testing import assert_allclose
from scipy import stats

from nlbandit import Bandit, BanditError, Config, NeuralLinear, load_runs, load_stream, simulate
from nlbandit.encoder import TransformerEncoder
from nlbandit.head import BayesianHead
from nlbandit.policy import Thompson
from nlbandit.results.runs import changes
from nlbandit.variants.policies import EpsilonGreedy, Greedy

TEXTS, LABELS = tickets(45)
SEEDED = """
class Seeded:
    def __init__(self, seed=-1):
        self.seed = seed

    def chances(self, mean, sd, n_samples):
        return [1 / len(mean)] * len(mean)
"""


class Flat:
    def reset(self, priors):
        pass

    def update(self, embeddings, arms, rewards):
        pass

    def mean(self, embeddings):
        return np.zeros((len(embeddings), 3))


class Doubtful(Flat):
    def spread(self, embeddings):
        return np.ones((len(embeddings), 3)), np.inf


class Ensemble(Flat):
    def draws(self, embedding):
        return np.array([[3, 1, 2], [3, 2, 1], [1, 2, 3], [5, 5, 0]])


class Client(Greedy):
    def __init__(self, token, seed=None):
        self.token, self.seed = token, seed


def answering(method, answer, base=Doubtful):
    extra = {"tuning_point": lambda self, n: n, "tune": lambda self, n: {}}
    return type("Odd", (base,), extra | {method: lambda self, *_: answer})


def test_a_part_gets_a_seed_from_the_runs_unless_its_options_have_one(tmp_path):
    (tmp_path / "rules.py").write_text(SEEDED)
    config = Config(policy=f"{tmp_path / 'rules.py'}:Seeded")
    seeds = [Bandit(ARMS, config, seed, encoder=Words()).policy.seed for seed in (0, 1, 0)]
    assert seeds[0] == seeds[2] != seeds[1] and type(seeds[0]) is int
    given = config.replace(policy_options={"seed": 7})
    assert Bandit(ARMS, given, encoder=Words()).policy.seed == 7

    agent = NeuralLinear(ARMS, config, seed=1, encoder=Words())
    agent.save(tmp_path / "new")
    agent._log.set(parts_get_seeds=None)  # as release 73efe96 stored it, whose parts got none
    agent.save(tmp_path / "old")
    for folder, seed in [("new", seeds[1]), ("old", -1)]:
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


def test_an_empty_subclass_of_thompson_makes_its_choices():
    class Same(Thompson):
        pass

    plain = NeuralLinear(ARMS, Config(), encoder=Words())
    same = NeuralLinear(ARMS, Config(), policy=Same(Config()), encoder=Words())
    assert play(same, TEXTS, LABELS) == play(plain, TEXTS, LABELS)


def test_a_subclass_with_its_own_draw_has_its_true_chances_logged():
    class MostlyFirst(Thompson):
        def draw(self, belief, uniforms):
            return int(uniforms[0] > 0.8)

    agent = NeuralLinear(ARMS, Config(), policy=MostlyFirst(Config()), encoder=Words())
    assert_allclose(agent.predict("a").probability, [0.8, 0.2, 0], atol=0.03)
    with pytest.raises(BanditError, match=r"MostlyFirst must give .* from `draw`"):
        agent.act(["a"] * 50, allowed=["login"])


def test_what_no_policy_reads_of_a_head_is_not_held_against_it():
    head = answering("spread", (np.ones((1, 3)), 0))()
    head.draws = 200  # a setting of its own, and no method
    assert NeuralLinear(ARMS, Config(policy="ucb"), head=head, encoder=Words()).act("a").mean == 0
    head = type("Counting", (Doubtful,), {"draws": 200})()
    assert NeuralLinear(ARMS, Config(), head=head, encoder=Words()).act("a").mean == 0


@pytest.mark.parametrize(
    ("method", "answer", "expected"),
    [
        ("mean", np.zeros((3, 1)), r"\(texts, arms\), here \(1, 3\)"),
        ("mean", None, "shape"),
        ("mean", [["a", "b", "c"]], "shape"),
        ("mean", [[0, np.nan, 0]], "finite"),
        ("spread", np.ones((1, 3)), "a pair"),
        ("spread", (np.ones(3), np.inf), r"here \(1, 3\)"),
        ("spread", (-np.ones((1, 3)), np.inf), "at least 0"),
        ("spread", (np.full((1, 3), 1e307), np.inf), "at most"),
        ("spread", (np.ones((1, 3)), [5, 5]), "one per arm"),
        ("spread", (np.ones((1, 3)), 1), "above 2"),
        ("spread", (np.ones((1, 3)), np.nan), "above 2"),
        ("draws", np.ones((3, 10)), r"\(samples, arms\)"),
        ("draws", np.ones((0, 3)), r"\(samples, arms\)"),
        ("tuning_point", 99, "a whole number"),
        ("tuning_point", None, "a whole number"),
        ("tune", None, "a dict"),
        ("tune", {"kind": "wide"}, "a dict"),
    ],
)
def test_a_heads_wrong_answer_is_named_and_stores_nothing(method, answer, expected, tmp_path):
    head = answering(method, answer)()
    message = f"The head Odd must give .*{expected}.* from `{method}`"
    with (
        pytest.raises(BanditError, match=message),
        NeuralLinear.open(tmp_path, ARMS, Config(), head=head, encoder=Words()) as agent,
    ):
        play(agent, TEXTS[:1], LABELS[:1])
    with NeuralLinear.open(tmp_path, ARMS, Config(), head=Doubtful(), encoder=Words()) as agent:
        assert agent.history().reward.count() == 0


@pytest.mark.parametrize(
    ("role", "method", "answer"),
    [
        ("encoder", "embed", np.ones(16)),
        ("encoder", "embed", [[1, 2], [3]]),
        ("encoder", "embed", np.ones((3, 2))),  # right for the arms' names alone
        ("encoder", "batches", [torch.ones(1, 16)]),
        ("encoder", "batches", [([0], torch.ones(1, 16))]),
        ("encoder", "batches", []),
        ("schedule", "due", "no"),
        ("schedule", "due", np.array([True, False])),
        ("schedule", "state", {1, 2}),
    ],
)
def test_another_parts_wrong_answer_is_named(frozen, role, method, answer):
    config = frozen.replace(max_steps=1)
    parts = {"encoder": TransformerEncoder(config), "schedule": Surprised(after=1)}
    if method == "batches":  # which `embed` would use too
        parts["encoder"].embed = TransformerEncoder(config).embed
    setattr(parts[role], method, lambda *_: answer)
    with pytest.raises(BanditError, match=f"The {role} .* must give .* from `{method}`"):
        play(NeuralLinear(ARMS, config, **parts), TEXTS[:1], LABELS[:1])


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


def run_with(config, arms=ARMS, seed=0, **parts):
    stream = load_stream(config.replace(n_samples=5), seed)
    agent = NeuralLinear(arms, config, seed, encoder=Words(), **parts)
    return simulate(agent, stream), agent


def test_an_own_parts_strings_tell_experiments_apart_and_are_not_stored(frozen, tmp_path):
    run, agent = run_with(frozen, policy=Client("sk-secret"))
    run.save(tmp_path / "runs")
    agent.save(tmp_path / "agent")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"sk-secret" in path.read_bytes() for path in files)

    same, other = (run_with(frozen, policy=Client(token))[0].info for token in ("sk-secret", "x"))
    assert not changes(run.info, same) and changes(run.info, other)
    run.info["parts"]["policy"]["options"]["token"] = "sk-secret"  # as an earlier release wrote it
    assert not changes(run.info, same)
    assert "policy_options" in changes(run.info, other) and "sk-" not in changes(run.info, other)


def test_a_part_that_holds_its_runs_seed_is_one_experiment(frozen):
    def record(seed, its_seed):
        return run_with(frozen, seed=seed, policy=Client("", its_seed))[0].info

    assert not changes(record(0, 0), record(1, 1)) and not changes(record(0, 0), record(1, 0))
    assert changes(record(0, 0), record(0, 1))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"arms": dict.fromkeys(ARMS) | {"login": "keys"}}, {"arms": dict.fromkeys(ARMS)}),
        ({"arms": ARMS}, {"arms": ARMS[:2]}),
        ({"head": BayesianHead(Config(eps=2))}, {"head": BayesianHead(Config(eps=3))}),
    ],
)
def test_runs_that_differ_outside_the_config_do_not_overwrite_another(
    frozen, tmp_path, first, second
):
    run_with(frozen, **first)[0].save(tmp_path)
    with pytest.raises(BanditError, match="another experiment"):
        run_with(frozen, **second)[0].save(tmp_path)
    assert len(load_runs(tmp_path)) == 1
