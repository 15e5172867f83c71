import subprocess
import sys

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
        ({"policy_options.epsilon": "0,1"}, "no strategy's policy has the option 'epsilon'"),
        ({"policy": "ucb,squarecb", "policy_options.gama": "1"}, "has the option 'gama'"),
        ({"polcy_options.a": "1"}, "Did you mean 'policy_options'"),
        (dict.fromkeys("abcdefghijklmnopqrstuvwxyz", "1,2"), "67,108,864 strategies"),
    ],
)
def test_a_bad_grid_is_refused(grid, message):
    with pytest.raises(BanditError, match=message):
        expand(["no_initial"], {"max_length": "8"}, grid)


@pytest.mark.parametrize(
    ("preset", "key"),
    [
        ("adaptive", "eps"),
        ("router", "exploration_scale"),
        ("router", "noise_b0"),
        ("no_initial", "learning_rate"),
        ("no_initial", "max_support"),
        ("with_initial", "train_growth"),
    ],
)
def test_a_key_that_nothing_reads_is_refused_unless_another_strategy_reads_it(preset, key):
    with pytest.raises(BanditError, match=f"cannot vary {key}: no strategy reads it"):
        expand([preset], {}, {key: "2,3"})
    reader = "router" if key == "max_support" else "often_network"
    assert len(expand([preset, reader], {}, {key: "2,3"})) == 3


def test_a_text_keeps_its_last_space_and_other_values_lose_theirs():
    grid = {"prefix": "query: ,query:, passage: ", "policy": "ucb , greedy "}
    configs = expand(["no_initial"], {}, grid)
    assert [config.prefix for config in configs[:3]] == ["query: ", "query:", "passage: "]
    assert [config.policy for config in configs[::3]] == ["ucb", "greedy"]


def test_a_strategy_without_the_option_runs_once_as_the_baseline(tmp_path):
    mine = tmp_path / "mine.yaml"
    mine.write_text("policy: epsilon_greedy")
    epsilons = {"policy_options.epsilon": "0.1,0.2"}
    configs = expand([mine, "no_initial"], {}, epsilons)
    assert [config.policy_options for config in configs] == [{"epsilon": 0.1}, {"epsilon": 0.2}, {}]
    assert configs[2:] == expand(["no_initial"], {}, {})

    grid = epsilons | {"policy": "epsilon_greedy,squarecb,ucb", "policy_options.gamma": "5"}
    assert [config.name for config in expand([mine], {}, grid | {"prefix": "a"})] == [
        "mine+policy-epsilon_greedy+policy_options.epsilon-0.1+prefix-a",
        "mine+policy-epsilon_greedy+policy_options.epsilon-0.2+prefix-a",
        "mine+policy-squarecb+policy_options.gamma-5+prefix-a",
        "mine+policy-ucb+prefix-a",
    ]


@pytest.mark.parametrize(
    ("body", "n_configs"),
    [
        ("def __init__(self, size=1): ...", 2),
        ("def __init__(self, **options): ...", 2),
        ("def __init__(self, other=1): ...", 1),
        ("pass", 1),
    ],
)
def test_an_own_parts_options_are_those_of_its_constructor(tmp_path, body, n_configs):
    rules = tmp_path / "rules.py"
    rules.write_text(f"class Sized:\n def __init__(self, size): ...\nclass Rule:\n {body}")
    grid = {"head": f"{rules}:Sized,{rules}:Rule", "head_options.size": "1,2"}
    configs = expand(["no_initial"], {}, grid)
    assert sum(config.head.endswith("Rule") for config in configs) == n_configs


@pytest.mark.parametrize(
    "grid",
    [
        dict.fromkeys(["head_options.a", "policy_options.a", "schedule_options.a"], "1"),
        {"policy": "heavy.py:Rule", "policy_options.a": "1", "eps": "1,-1"},
    ],
)
def test_refusing_a_grid_does_not_import_torch(tmp_path, grid):
    (tmp_path / "heavy.py").write_text("import torch")
    code = f"""
import sys
from nlbandit import BanditError
from nlbandit.study.grid import expand
try:
    expand(["no_initial", "adaptive"], {{}}, {grid})
except BanditError:
    print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b"False"


def test_a_long_model_name_is_not_cut_within_a_word():
    (config,) = expand(["router"], {}, {"encoder": "distilbert/distilbert-base-uncased"})
    assert config.name.startswith("router+encoder-distilbert-base-uncased.")
