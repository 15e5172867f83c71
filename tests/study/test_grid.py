import pytest

from nlbandit import BanditError
from nlbandit.study.grid import expand


def test_a_grid_is_every_combination_under_names_that_survive_retyping():
    configs = expand(["router"], {"n_seeds": "3"}, {"policy": "greedy, ucb", "eps": "1,1e-5"})
    assert [(c.name, c.eps, c.policy) for c in configs] == [
        ("router+eps-1+policy-greedy", 1, "greedy"),
        ("router+eps-1+policy-ucb", 1, "ucb"),
        ("router+eps-1e-05+policy-greedy", 1e-5, "greedy"),
        ("router+eps-1e-05+policy-ucb", 1e-5, "ucb"),
    ]
    assert {(c.n_seeds, c.kernel_degree) for c in configs} == {(3, 4)}
    assert expand(["router"], {"n_seeds": "3"}, {"eps": "1.0", "policy": "ucb"}) == [configs[1]]


def test_values_may_be_lists_paths_null_and_options():
    lists = expand(["with_initial"], {}, {"train_at": "[100, 200],[300],null"})
    assert [config.train_at for config in lists] == [(100, 200), (300,), ()]
    paths = expand(["no_initial"], {}, {"encoder": "a/b,a_b,../a/b"})
    assert len({config.name for config in paths}) == 3
    fixed = {"policy": "own.py:Rule", "policy_options": "{a: 1}", "policy_options.b": "x"}
    options = expand(["no_initial"], fixed, {"policy_options.c": "0.5,2"})
    assert [c.policy_options for c in options] == [{"a": 1, "b": "x", "c": c} for c in (0.5, 2)]
    assert options[0].name == "no_initial+policy_options.c-0.5"


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"epz": "1,2"}, "Did you mean 'eps'"),
        ({"eps": "1,-2"}, "Bad value '-2' for eps"),
        ({"eps": "1,"}, "Bad value '' for eps"),
        ({"eps": "1,1.0"}, "2 strategies are named"),
        ({"seed": "1,2"}, "cannot vary seed"),
        ({"max_length": "8,9"}, "--set fixes it"),
        ({"polcy_options.a": "1"}, "Did you mean 'policy_options'"),
        (dict.fromkeys("abcdefghijklmnopqrstuvwxyz", "1,2"), "67,108,864 strategies"),
    ],
)
def test_a_bad_grid_is_refused(grid, message):
    with pytest.raises(BanditError, match=message):
        expand(["no_initial"], {"max_length": "8"}, grid)
