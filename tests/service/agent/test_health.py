"""The verdict on made-up logs, whose troubles are known."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import ARMS, ROOT, play, tickets

from nlbandit import BanditError, health, load_history

TEAMS = ["billing", "delivery", "login", "returns", "other"]


def log_of(chance=0.85, n=1400, days=35, seed=0, arms=TEAMS):
    """A history whose decisions are right with this chance, or with a chance for each."""
    rng = np.random.default_rng(seed)
    columns = {
        "text": [f"ticket {row}" for row in range(n)],
        "arm": rng.choice(arms, n),
        "reward": (rng.random(n) < chance).astype(float),
        "time": pd.Timestamp("2026-03-01", tz="UTC")
        + pd.to_timedelta(np.linspace(0, days, n), "D"),
        "right_arm": pd.Series([None] * n, dtype="str"),
        "sure": pd.Series([None] * n, dtype="boolean"),
    }
    return pd.DataFrame(columns).assign(
        confidence=np.nan, precision=np.nan, assumed=False, guessed=False
    )


def says(log, pattern):
    report = health(log)
    assert not re.search(r"\bnan\b|NaT|\de[+-]\d", str(report))
    return any(re.search(pattern, finding) for finding in report.findings)


def test_a_team_that_is_right_10_times_in_30_is_named_with_its_texts():
    log = log_of(n=400, arms=TEAMS[1:])
    rows = log.index[5::13][:30]
    log.loc[rows, "arm"] = "billing"
    log.loc[rows, "reward"] = [1, 0, 0] * 10
    (finding,) = health(log).findings
    assert "went to 'billing' is low. It is 0.333 over 30 decisions" in finding
    assert f"'ticket {rows[-1]}'" in finding

    # Here its mistakes are spread over the other arms, and only the corrections show them.
    wrong = rows[log.reward[rows] == 0]
    log.loc[wrong, "arm"] = TEAMS[1:] * 5
    log.loc[wrong, "right_arm"] = "billing"
    assert says(log, "belong to 'billing' is low. It is 0.333 over 30 ")


def test_rewards_that_are_all_0_or_have_become_so():
    assert says(log_of(0), "was 0 for all of the last 1,400 decisions")
    log = log_of(np.r_[[1] * 1240, [0] * 160])
    assert health(log).trend == "worse" and says(log, "was 0 for all of the last 160 decisions")


@pytest.mark.parametrize("days", [0, 35])
def test_most_rewards_are_missing(days):
    log = log_of(1, days=days)
    log.loc[log.index % 20 > 0, "reward"] = np.nan
    assert says(log, "missing for 95% of")


@pytest.mark.parametrize("chance", [0.03, 0.1, 0.2])
def test_a_service_that_reports_only_its_clicks_is_healthy(chance):
    log = log_of(chance, 4000)
    assert not health(log.assign(assumed=log.reward == 0)).findings


def test_rare_clicks_that_halve_are_worse():
    assert health(log_of(np.repeat([0.03, 0.015], 20_000), 40_000)).trend == "worse"


@pytest.mark.parametrize(("chance", "is_found"), [(0.2, True), (0.3, False)])
def test_an_agent_that_does_no_better_than_chance(chance, is_found):
    assert says(log_of(chance), "no better than a random choice") == is_found


def test_the_verdict_counts_the_latest_decisions_that_have_no_reward():
    log = log_of(n=451, days=1)
    log.loc[150:, "reward"] = np.nan
    assert health(log).verdict.endswith("The latest 301 of 451 decisions have no reward yet.")


@pytest.mark.parametrize(("share", "is_found"), [(0.02, True), (0.45, False)])
def test_a_fall_in_the_share_that_is_sure_is_found_and_its_figures_are_tabled(share, is_found):
    log = log_of(1).assign(precision=0.9)
    log["sure"] = np.random.default_rng(1).random(1400) < np.repeat([0.66, share], [1300, 100])
    assert says(log, "Far fewer decisions are sure") == is_found
    report = health(log)
    said = set(re.findall(r"([\d.]+) over ([\d,]+) decisions", str(report)))
    assert said == {(row.mean, f"{row.decisions:,}") for row in report.figures.itertuples()}


def test_rewards_that_stopped_days_ago_are_missing():
    log = log_of()
    log.loc[log.time > "2026-03-29", "reward"] = np.nan
    assert says(log, r"missing for 100% of 100 decisions \(2026-03-30 to 2026-04-01\)")


@pytest.mark.parametrize("n", [350, 3000])
def test_a_slow_slide_is_worse_and_its_reverse_is_better(n):
    for seed in range(2):
        slide = health(log_of(np.linspace(0.85, 0.42, n), n, seed=seed))
        assert slide.trend == "worse" and "The reward has fallen" in slide.findings[0]
    rise = health(log_of(np.linspace(0.42, 0.85, n), n))
    assert rise.trend == "better" and not rise.findings


def test_the_verdict_gives_its_figures_and_dates():
    log = log_of(n=200, days=20).assign(reward=[140, 160] * 50 + [90, 110] * 50)
    assert str(health(log)).startswith(
        "Worse. The mean reward was 150 over 100 decisions (2026-03-01 to 2026-03-10), "
        "and then 100 over 100 decisions (2026-03-11 to 2026-03-21)."
    )


def test_two_teams_swap_duties_after_the_agent_has_learned():
    log = log_of(np.linspace(0.5, 1.5, 1400).clip(max=0.9))
    log.loc[(log.index > 1200) & log.arm.isin(TEAMS[:2]), "reward"] = 0
    named = re.findall(r"went to '(\w+)' has fallen", str(health(log)))
    assert health(log).trend == "worse" and named == TEAMS[:2]


@pytest.mark.parametrize(("now", "trend"), [(0.9, "better"), (0.65, "worse")])
def test_a_fall_counts_until_the_reward_is_back(now, trend):
    assert health(log_of(np.repeat([0.9, 0.3, now], [700, 500, 200]))).trend == trend


def test_an_arm_that_has_just_failed_is_found_after_it_had_improved():
    log = log_of(np.linspace(0.3, 2, 1000).clip(max=0.95), 1000)
    log.loc[log.index[log.arm == "billing"][-15:], "reward"] = 0
    assert says(log, "went to 'billing' has fallen")


@pytest.mark.parametrize("promise", ["precision", "confidence"])
def test_sure_decisions_are_held_to_the_precision_that_was_asked_for(promise):
    log = log_of(n=100).assign(reward=np.arange(100) * 37 % 100 < 53, sure=True)
    log = log.astype({"reward": float})
    assert says(log.assign(**{promise: 0.95}), "sure should earn 0.95, but earned 0.53 over 100")
    assert not health(log.assign(**{promise: 0.55})).findings


def healthy(kind, seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([200, 700, 2000]))
    log = log_of(rng.uniform(0.6, 0.97), n, rng.integers(4, 40), seed)
    is_late = log.time > log.time.max() - pd.Timedelta(days=1)
    match kind:
        case "learning":
            log = log_of(0.9 - 0.6 * np.exp(-np.arange(n) / 150), n, seed=seed)
        case "a day late":
            log.loc[is_late, "reward"] = np.nan
        case "spot checks":
            log.loc[rng.random(n) < 0.7, "reward"] = np.nan
        case "only misses are reported":
            log["assumed"] = (log.reward == 1) & ~is_late
            log.loc[(log.reward == 1) & is_late, "reward"] = np.nan
        case "rare clicks":
            log = log_of(0.03, n, seed=seed)
        case "sure":
            log = log_of(0.9, n, seed=seed).assign(sure=True, precision=0.9)
        case "costs":
            log["reward"] = -1000 * rng.lognormal(size=n)
    return log


KINDS = ["steady", "learning", "a day late", "spot checks", "only misses are reported"]
KINDS += ["rare clicks", "sure", "costs"]


@pytest.mark.parametrize("kind", KINDS)
def test_at_least_19_of_20_healthy_logs_raise_no_alarm(kind):
    reports = [health(healthy(kind, seed)) for seed in range(20)]
    assert sum("Nothing needs attention" in str(report) for report in reports) >= 19
    if kind != "learning":
        assert sum(report.trend == "no clear change" for report in reports) >= 19


def test_a_real_agent_from_its_first_day_on(make_agent):
    agent = make_agent(ARMS)
    assert str(health(agent.history())).startswith("No clear change. The mean reward is not known")
    play(agent, *tickets(300))
    report = health(agent.history())
    assert (report.trend, report.findings) == ("better", [])
    with pytest.raises(BanditError, match=r"agent\.history\(\)"):
        health(agent)


def test_the_oldest_agents_have_no_dates():
    history = load_history(ROOT / "tests" / "fixtures" / "agent-format-1")
    assert health(history).verdict.endswith(f"over {history.reward.count()} decisions.")


def test_it_needs_no_torch():
    code = "import sys; from nlbandit import health; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_rise_after_the_first_decisions_is_seen_and_each_figure_has_its_numbers():
    log = log_of(n=700, days=0.5)
    log["reward"] = np.r_[np.arange(100) % 4 > 0, np.arange(600) % 25 > 2].astype(float)
    report = health(log)
    assert report.trend == "better"
    assert report.figures.numbers.tolist() == ["1 to 87", "88 to 700"]
