import pytest

from nlbandit import Config


@pytest.mark.parametrize("text", ["1.10", "010", "2024-05-01", "yes", "1e3", "0x10", "1_000"])
def test_text_that_looks_like_something_else_stays_as_typed(tmp_path, text):
    lines = f"name: {text}\nlabel_column: {text}\nreward_columns: [{text}, b]\nseed: 010\neps: 1e-4"
    (tmp_path / "p.yaml").write_text(lines)
    config = Config.load(tmp_path / "p.yaml")
    assert (config.name, config.label_column, config.reward_columns) == (text, text, (text, "b"))
    assert (config.seed, config.eps) == (10, 0.0001)
