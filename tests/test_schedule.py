import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

from nlbandit import Config
from nlbandit.schedule import PhaseSchedule, phases

INITIAL = list(range(100, 1001, 100))


@pytest.mark.parametrize(
    ("name", "expected", "max_steps"),
    [
        ("no_initial", [], None),
        ("with_initial", INITIAL, 5),
        ("once_network", [*INITIAL, 3501], 5),
        ("rare_network", [*INITIAL, 2024, 3048, 4072], 5),
        ("often_network", [*INITIAL, *range(1128, 4969, 128)], 2),
    ],
)
def test_the_five_strategies_train_when_the_method_says(name, expected, max_steps):
    config = Config.load(name)
    assert phases(PhaseSchedule(config), 5000) == expected
    assert config.max_steps == max_steps


def test_gaps_can_grow():
    config = Config(min_samples_required_for_training=10, train_growth=0.5, max_steps=1)
    assert phases(PhaseSchedule(config), 110) == [10, 20, 30, 45, 68, 102]


def test_the_control_holds_steps_and_the_first_and_last_phase_equal():
    folder = ROOT / "experiments" / "equal_steps"
    configs = [Config.load(folder / f"{name}.yaml") for name in ("rarely", "sometimes", "often")]
    found = [(phases(PhaseSchedule(config), 5000), config.max_steps) for config in configs]
    assert {(at[0], at[-1], len(at) * steps) for at, steps in found} == {(400, 3200, 180)}
    assert [len(at) for at, _ in found] == [3, 5, 15]


@given(st.integers(0, 60), st.integers(1, 20), st.none() | st.integers(1, 40), st.integers(0, 50))
def test_a_phase_that_is_put_off_stays_due(initial, every, gap, delay):
    config = Config(
        initial_train_steps=initial,
        initial_train_every=every,
        min_samples_required_for_training=gap,
        max_steps=1,
    )
    schedule = PhaseSchedule(config)
    found = phases(schedule, 150)
    assert bool(found) == config.trains
    for last, count in zip([0, *found], found, strict=False):
        assert schedule.due(count + delay, last)
        assert not schedule.due(count, count)
        assert count % every == 0 if count <= initial else count - last >= gap
