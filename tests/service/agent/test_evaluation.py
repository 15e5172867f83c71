import io
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import ARMS, Words, play, tickets

from nlbandit import BanditError, Config, NeuralLinear, evaluate


class KnownWords(Words):
    def __init__(self, texts):
        self.rows = dict(zip(texts, super().embed(texts), strict=True))

    def embed(self, texts):
        return np.array([self.rows[text] for text in texts])


def logged(agent, n=300, seed=1):
    play(agent, *tickets(n, seed))
    return agent.history()


@pytest.fixture
def candidate(make_agent):
    agent = make_agent(policy="greedy")
    agent.learn_labels(*tickets(30, seed=9))
    return agent


@pytest.mark.filterwarnings("ignore:The log covers")
def test_the_interval_covers_the_truth_on_adaptive_logs_with_restricted_arms(candidate):
    texts, labels = map(np.array, tickets(400, seed=2))
    encoder, offers = KnownWords([*texts, *ARMS]), [ARMS, ARMS[:2]]
    right = [[d.arm for d in candidate.act(texts, allowed=offer)] == labels for offer in offers]
    truth, covered, values = 0.1 + 0.8 * np.mean(right), 0, []
    candidate.bandit.parts.encoder.part = encoder
    for seed in range(100):
        rng = np.random.default_rng(seed)
        logger = NeuralLinear(ARMS, Config(), seed, encoder=encoder)
        for batch in range(8):
            rows = rng.integers(400, size=25)
            decisions = logger.act(texts[rows], allowed=offers[batch % 2])
            hit = [d.arm for d in decisions] == labels[rows]
            logger.observe([d.id for d in decisions], rng.random(25) < 0.1 + 0.8 * hit)
        estimate = evaluate(candidate, logger.history())
        covered += estimate.ci_low <= truth <= estimate.ci_high
        values.append(estimate.value)
    assert 90 <= covered <= 99
    assert np.mean(values) == pytest.approx(truth, abs=0.015)


@pytest.mark.filterwarnings("ignore:The log covers")
@pytest.mark.parametrize(
    "chances",
    [[1, 0, 0], [0.998, 0.001, 0.001], [0.5, 0.5, 0]],
    ids=["no random choices", "hardly any", "one arm never"],
)
def test_the_interval_covers_the_truth_where_the_log_never_tried_a_choice(candidate, chances):
    texts = np.array(tickets(60, seed=2)[0])
    pays = dict(zip(ARMS, [0.9, 0.8, 0.1], strict=True))
    truth = np.mean([pays[decision.arm] for decision in candidate.act(texts)])
    candidate.bandit.parts.encoder.part = KnownWords([*texts, *ARMS])
    rng, covered = np.random.default_rng(0), 0
    for _ in range(10):
        picks = rng.choice(3, 150, p=chances)
        log = pd.DataFrame({"text": rng.choice(texts, 150), "arm": np.take(ARMS, picks)})
        log["probability"] = np.take(chances, picks)
        log["reward"] = rng.random(150) < log.arm.map(pays)
        estimate = evaluate(candidate, log)
        covered += estimate.ci_low <= truth <= estimate.ci_high
    assert covered >= 9


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "untried", [("b", 1.0), ("a", np.nan)], ids=["another arm", "no probability"]
)
def test_an_untried_choice_may_earn_any_reward_that_the_log_has_seen(make_agent, untried):
    agent, texts = make_agent(["a", "b"], policy="greedy"), tickets(400)[0]
    agent.learn(texts, ["a"] * 400, [1] * 400)
    rows = [("a", 1, 4), ("a", 1, 4), (*untried, 1), (*untried, 5)] * 100
    log = pd.DataFrame(rows, columns=["arm", "probability", "reward"]).assign(text=texts)
    estimate = evaluate(agent, log)
    # Half of the choices earn 4, and the rest 1 to 5. The sampling error comes on top.
    assert 2.3 < estimate.ci_low < 2.5 and 4.5 < estimate.ci_high < 4.7


@pytest.mark.filterwarnings("ignore:The log covers")
def test_rows_from_before_two_arms_were_merged_do_not_vouch_for_the_merged_arm(
    make_agent, candidate
):
    logger = make_agent(policy="epsilon_greedy", policy_options={"epsilon": 1})
    texts, labels = map(np.array, tickets(200, seed=1))
    picks = [decision.arm for decision in logger.act(texts)]
    logger.observe(logger.pending, picks == labels)
    for agent in (logger, candidate):
        agent.rename_arm("login", "billing")
    log = logger.history()
    assert log.probability.isna().equals(log.arm == "billing")
    labels[labels == "login"] = "billing"
    truth = np.mean([d.arm for d in candidate.act(texts)] == labels)
    estimate = evaluate(candidate, log)
    assert estimate.ci_low <= truth <= estimate.ci_high


def test_a_good_log_gives_no_warning_changes_nothing_and_survives_csv(make_agent, candidate):
    log, before = logged(make_agent()), candidate.predict("late parcel")
    untouched = log.copy()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        estimate = evaluate(candidate, log)
    assert estimate.ci_low < estimate.value < estimate.ci_high
    assert candidate.predict("late parcel").equals(before) and log.equals(untouched)
    through_csv = evaluate(candidate, pd.read_csv(io.StringIO(log.to_csv())))
    assert through_csv.value == pytest.approx(estimate.value)


def test_with_one_arm_allowed_the_value_is_the_mean_reward(make_agent, candidate):
    logger = make_agent()
    logger.observe([d.id for d in logger.act(list("abcd"), allowed=["login"])], [0, 0, 1, 7])
    assert evaluate(candidate, logger.history()).value == pytest.approx(2)


@pytest.mark.parametrize("reward", [0, 1])
def test_equal_rewards_get_the_exact_binomial_interval(make_agent, candidate, reward):
    logger = make_agent()
    decisions = logger.act(tickets(100, seed=3)[0], allowed=["login"])
    logger.observe([d.id for d in decisions], [reward] * 100)
    with pytest.warns(UserWarning, match="All rewards are equal"):
        estimate = evaluate(candidate, logger.history())
    ends = [(0, 0.0362), (0.9638, 1)][reward]  # Clopper and Pearson's, for 0 and 100 of 100
    assert (estimate.ci_low, estimate.ci_high) == pytest.approx(ends, abs=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_the_interval_covers_a_rare_reward(make_agent, candidate):
    log, rng = logged(make_agent(), n=100), np.random.default_rng(0)
    found = [evaluate(candidate, log.assign(reward=rng.random(100) < 0.02)) for _ in range(60)]
    assert sum(estimate.ci_low <= 0.02 <= estimate.ci_high for estimate in found) >= 57


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("arms", "kept"),
    [
        (["007", "008"], True),
        (["1.10", "2"], True),
        (["true", "false"], True),
        (["7", "007"], False),
        (["NA", "EU"], False),
    ],
)
def test_arms_that_a_csv_turns_into_other_things(make_agent, arms, kept):
    texts, labels = tickets(60)
    play(agent := make_agent(arms), texts, [arms[label == "login"] for label in labels])
    log = pd.read_csv(io.StringIO(agent.history().to_csv()))
    if kept:
        assert evaluate(agent, log).value == pytest.approx(evaluate(agent, agent.history()).value)
    else:
        with pytest.raises(BanditError, match="its name is lost"):
            evaluate(agent, log)


def test_huge_rewards_scale_the_estimate(make_agent, candidate):
    log = logged(make_agent(), n=100)
    plain, huge = (evaluate(candidate, log.assign(reward=log.reward * k)) for k in (2, 2e180))
    assert huge.ci_high == pytest.approx(plain.ci_high * 1e180)


@pytest.mark.filterwarnings("ignore")
def test_the_interval_allows_for_unlikely_choices_that_the_log_missed(make_agent):
    agent, texts = make_agent(["a", "b"], policy="greedy"), tickets(100)[0]
    agent.learn(texts, ["a"] * 100, [1] * 100)
    # Arm a had a chance of 2% on the last 20 rows, and never came. It may earn 0 on all of them.
    rows = [("a", 1, 1)] * 80 + [("b", 0.96, 0)] * 14 + [("c", 0.02, 0)] * 6
    log = pd.DataFrame(rows, columns=["arm", "probability", "reward"]).assign(text=texts)
    assert evaluate(agent, log).ci_low < 0.8


def test_the_reward_model_answers_where_the_log_has_next_to_no_weight(make_agent):
    """Arm a earns 1 on parcels alone. Its own rows alone would give 1/3."""
    agent = make_agent(["a", "b"], policy="greedy", eps=0.01)
    agent.learn(["late parcel", "my invoice"], ["a", "a"], [1, 1])
    rows = [("late parcel", "a", 1), ("my invoice", "a", 0), ("late parcel", "b", 0)] * 40
    log = pd.DataFrame(rows, columns=["text", "arm", "reward"]).assign(probability=1)
    with pytest.warns(UserWarning):
        assert evaluate(agent, log).value == pytest.approx(2 / 3, abs=0.01)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("reward", [0, 1])
def test_an_estimate_lies_among_the_rewards(make_agent, reward):
    agent = make_agent(["a", "b"], policy="greedy", prior_reward=0.5)
    texts = tickets(20)[0]
    agent.learn(texts, ["a"] * 20, [1] * 20)
    rows = [("a", 0.01, reward)] * 3 + [("b", 0.99, 1 - reward)] * 17
    log = pd.DataFrame(rows, columns=["arm", "probability", "reward"]).assign(text=texts)
    estimate = evaluate(agent, log)
    assert 0 <= estimate.ci_low <= estimate.value == reward <= estimate.ci_high <= 1


def test_warnings(make_agent, candidate):
    with pytest.warns(UserWarning, match="covers this agent's choices poorly"):
        evaluate(candidate, logged(make_agent(policy="greedy")))
    logger = make_agent()
    log = logged(logger)
    with pytest.warns(UserWarning, match="learned from 300 of"):
        evaluate(logger, log)
    log.loc[:4, "reward"] = np.nan
    with pytest.warns(UserWarning, match="Left out 5 of 300"):
        assert evaluate(candidate, log).n_rows == 295


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda log: log.drop(columns="probability"), "lacks these columns"),
        (lambda log: log.assign(probability=0), "above 0"),
        (lambda log: log.assign(reward=np.inf), "finite"),
        (lambda log: log.assign(arm="sales"), "none of the log's arms"),
        (lambda log: log.assign(arm=[["login"]] * 10), "one name"),
        (lambda log: pd.concat([log, log.reward], axis=1), "'reward' twice"),
        (lambda log: log.to_dict("list") | {"reward": set(range(10))}, "must be a table"),
        (lambda log: b"log.csv", "must be a table"),
        (lambda log: log[:1], "at least 2"),
        (lambda log: log.assign(allowed="sales"), "none of the agent's arms"),
    ],
)
def test_an_unusable_log_is_refused(make_agent, candidate, spoil, message):
    with pytest.raises(BanditError, match=message):
        evaluate(candidate, spoil(logged(make_agent(), n=10)))
