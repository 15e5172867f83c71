"""The keys `change_at` and `change`."""

import pytest
from helpers import ARMS, made_up_stream, run_seeds

from nlbandit import BanditError, Config

REVERSE = """
from dataclasses import replace

def reverse(stream, dataset, at, rng):
    return replace(stream, texts=stream.texts[:at] + [text[::-1] for text in stream.texts[at:]])

def nothing(stream, dataset, at, rng):
    pass
"""


@pytest.mark.parametrize("seed", range(4))
def test_by_default_the_texts_stay_and_no_arm_keeps_its_own(seed):
    calm, changed = made_up_stream(seed=seed), made_up_stream(seed=seed, change_at=100)
    assert changed.texts == calm.texts and changed.labels[:100] == calm.labels[:100]
    moves = dict(set(zip(calm.labels[100:], changed.labels[100:], strict=True)))
    assert sorted(moves.values()) == ARMS and all(old != new for old, new in moves.items())
    assert changed.provenance()["stream"] != calm.provenance()["stream"]


def test_scores_move_with_their_arms():
    stream = made_up_stream(4, table=[{"a": 0.2, "b": 0.7}] * 4, change_at=3)
    assert [stream.reward(row, "a") for row in range(4)] == [0.2, 0.2, 0.2, 0.7]


@pytest.mark.parametrize(
    "keys",
    [{"change_at": 300}, {"change_at": 0}, {"change": "a.py:f"}, {"feedback_batch": 301}],
    ids=str,
)
def test_a_bad_value_is_refused_by_its_key(keys):
    with pytest.raises(BanditError, match=next(iter(keys))):
        made_up_stream(**keys)


def test_an_own_change_is_found_beside_its_file_and_recorded(frozen, tmp_path):
    (tmp_path / "world.py").write_text(REVERSE)
    (tmp_path / "mine.yaml").write_text("change: world.py:reverse\nchange_at: 5")
    keys = frozen.model_dump(exclude_defaults=True)
    config = Config.load(tmp_path / "mine.yaml", **keys, out=tmp_path, n_samples=10)
    (run,) = run_seeds(config)
    assert run.parts["change"]["name"] == "reverse"
    with pytest.raises(BanditError, match="must return a Stream"):
        run_seeds(config.replace(change=f"{tmp_path}/world.py:nothing"))
    (tmp_path / "world.py").write_text(REVERSE.replace("[::-1]", "[1:]"))
    with pytest.raises(BanditError, match="another experiment: change was"):
        run_seeds(config)
