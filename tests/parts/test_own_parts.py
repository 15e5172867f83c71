"""What a researcher's own part gets, what it must give, and what is recorded of it."""

import numpy as np
import pytest
import torch
from helpers import ARMS, Surprised, Words, choices, tickets
from numpy.testing import assert_allclose
from own_parts import SEEDED, Client, Doubtful, Fixed, answering

from nlbandit import (
    Bandit,
    BanditError,
    Config,
    load_runs,
    load_stream,
    simulate,
)
from nlbandit.encoder import TransformerEncoder
from nlbandit.encoder.words import HashedWords
from nlbandit.head import BayesianHead
from nlbandit.policy import Thompson
from nlbandit.results.runs import changes
from nlbandit.variants.policies import EpsilonGreedy, SquareCB

TEXTS, LABELS = tickets(45)


def test_a_part_gets_a_seed_from_the_runs_unless_its_options_have_one(tmp_path):
    (tmp_path / "rules.py").write_text(SEEDED)
    config = Config(policy=f"{tmp_path / 'rules.py'}:Seeded")
    seeds = [Bandit(ARMS, config, seed, encoder=Words()).policy.seed for seed in (0, 1, 0)]
    assert seeds[0] == seeds[2] != seeds[1] and type(seeds[0]) is int
    given = config.replace(policy_options={"seed": 7})
    assert Bandit(ARMS, given, encoder=Words()).policy.seed == 7


def test_an_empty_subclass_of_thompson_makes_its_choices():
    class Same(Thompson):
        pass

    plain = Bandit(ARMS, Config(), encoder=Words())
    same = Bandit(ARMS, Config(), policy=Same(Config()), encoder=Words())
    assert choices(same, TEXTS, LABELS) == choices(plain, TEXTS, LABELS)


def test_what_no_policy_reads_of_a_head_is_not_held_against_it():
    head = answering("spread", (np.ones((1, 3)), 0))()
    head.draws = 200  # a setting of its own, and no method
    assert Bandit(ARMS, Config(policy="ucb"), head=head, encoder=Words()).choose("a") in ARMS
    head = type("Counting", (Doubtful,), {"draws": 200})()
    assert Bandit(ARMS, Config(), head=head, encoder=Words()).choose("a") in ARMS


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
def test_a_heads_wrong_answer_is_named(method, answer, expected):
    head = answering(method, answer)()
    with pytest.raises(BanditError, match=f"The head Odd must give .*{expected}.* from `{method}`"):
        choices(Bandit(ARMS, head=head, encoder=Words()), TEXTS[:1], LABELS[:1])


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
    ],
)
def test_another_parts_wrong_answer_is_named(frozen, role, method, answer):
    config = frozen.replace(max_steps=1)
    parts = {"encoder": TransformerEncoder(config), "schedule": Surprised(after=1)}
    if method == "batches":  # which `embed` would use too
        parts["encoder"].embed = TransformerEncoder(config).embed
    setattr(parts[role], method, lambda *_: answer)
    with pytest.raises(BanditError, match=f"The {role} .* must give .* from `{method}`"):
        choices(Bandit(ARMS, config, **parts), TEXTS[:1], LABELS[:1])


def run_with(config, arms=ARMS, seed=0, **parts):
    stream = load_stream(config.replace(n_samples=5), seed)
    agent = Bandit(arms, config, seed, encoder=Words(), **parts)
    return simulate(agent, stream), agent


def test_an_own_parts_strings_tell_experiments_apart_and_are_not_stored(frozen, tmp_path):
    run, _ = run_with(frozen, policy=Client("sk-secret"))
    run.save(tmp_path / "runs")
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


@pytest.mark.parametrize(
    "answer", [[0.5, 0.5], [0.5, 0.6, -0.1], [0.2, 0.2, 0.2], [np.nan, 1, 0], None, "login", 1]
)
def test_chances_that_are_none_are_refused(answer):
    agent = Bandit(ARMS, Config(), policy=Fixed(answer), encoder=Words())
    with pytest.raises(BanditError, match="Fixed must give 3 chances"):
        agent.choose("a")


def test_the_shipped_rules_worked_by_hand():
    mean = np.array([0.5, 0.9, 0.8])
    assert_allclose(EpsilonGreedy(0.3).chances(mean, mean, 0), [0.1, 0.8, 0.1])
    assert_allclose(SquareCB(5).chances(mean, mean, 3), [1 / 7, 1 - 1 / 7 - 1 / 4, 1 / 4])
    assert_allclose(SquareCB(5).chances(np.zeros(4), mean, 3), 0.25)
    with pytest.raises(BanditError, match="from 0 to 1"):
        Bandit(ARMS, Config(policy="epsilon_greedy", policy_options={"epsilon": 5}))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"schedule": Surprised(after=1)}, "max_steps or passes"),
        ({"policy": "greedy"}, "takes an object"),
        ({"head": Words()}, "lacks the method `reset`"),
    ],
)
def test_a_part_that_cannot_work_is_refused_at_the_start(parts, message):
    with pytest.raises(BanditError, match=message):
        Bandit(ARMS, Config(), encoder=Words(), **parts)


def test_a_class_of_ours_that_no_config_names_counts_as_an_own_part(frozen):
    stream = load_stream(frozen.replace(n_samples=5))
    run = simulate(Bandit(ARMS, frozen, encoder=HashedWords()), stream)
    assert run.parts["encoder"]["name"] == "HashedWords" and run.info["encoder"] is None
