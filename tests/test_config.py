import re
import subprocess
import sys

import pytest
from helpers import ROOT

from nlbandit import BanditError, Config


def test_the_defaults_are_the_original_studys():
    original = {
        "encoder": "google/bert_uncased_L-2_H-128_A-2",
        "max_length": 256,
        "eps": 1.0,
        "batch_size": 100,
        "learning_rate": 1e-4,
        "weight_decay": 1e-5,
        "gradient_clip": 20.0,
        "early_stop_loss": 0.001,
        "window_size": 1024,
        "warm_start": True,
    }
    assert Config().model_dump(include=set(original)) == original
    assert Config.load("no_initial") == Config(tokenizer="bert-base-uncased")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"max_step": 5}, "Unknown parameter 'max_step'. Did you mean 'max_steps'"),
        ({"batch_size": "many"}, "'many' for batch_size"),
        ({"batch_size": True}, "batch_size"),
        ({"n_samples": 1.5}, "n_samples"),
        ({"eps": 0}, "eps: input should be greater than 0"),
        ({"eps": "nan"}, "eps"),
        ({"policy": "best"}, "'thompson', 'greedy', 'ucb'"),
        ({"name": "../x"}, "names a folder"),
        ({"initial_train_steps": 500}, "set max_steps"),
        ({"kernel_degree": 2}, "normalize"),
        ({"descriptions": "no colon"}, "arm: description"),
    ],
)
def test_a_bad_parameter_gets_one_plain_message(values, message):
    with pytest.raises(BanditError, match=message) as error:
        Config(**values)
    assert "\n" not in str(error.value)


def test_values_arrive_as_papermill_and_the_shell_spell_them():
    typed = Config(
        learning_rate="1e-3", window_size="None", gradient_clip="null", warm_start="false"
    )
    assert typed == Config(
        learning_rate=0.001, window_size=None, gradient_clip=None, warm_start=False
    )
    assert Config(train_at="[10, 20]", max_steps="1").train_at == (10, 20)
    assert Config(prefix="null", descriptions=None, train_at="None") == Config()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_named_after_itself_and_overrides_win(tmp_path, encoding):
    (tmp_path / "mine.yaml").write_bytes("eps: 2\r\nprefix: 'é '\r\nseed: 1\r\n".encode(encoding))
    assert Config.load(tmp_path / "mine.yaml", seed=3) == Config(
        name="mine", eps=2, prefix="é ", seed=3
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [("eps: [", "Cannot read"), ("- eps", "key: value"), ("eps: 1\neps: 2", "'eps' twice")],
)
def test_a_broken_file_is_refused(tmp_path, content, message):
    (tmp_path / "mine.yaml").write_text(content)
    with pytest.raises(BanditError, match=message):
        Config.load(tmp_path / "mine.yaml")


FILES = [*ROOT.glob("params/**/*.yaml"), *ROOT.glob("experiments/**/*.yaml")]


@pytest.mark.parametrize("path", sorted(FILES), ids=lambda p: p.stem)
def test_each_shipped_file_loads_and_states_its_name_for_papermill(path):
    assert f"\nname: {Config.load(path).name}\n" in path.read_text()


def test_the_manual_lists_every_parameter_once_with_its_default():
    page = (ROOT / "docs" / "parameters.md").read_text()
    documented = re.findall(r"^\| `(\w+)` \| `(.*?)` \|", page, re.M)
    assert sorted(key for key, _ in documented) == sorted(Config.model_fields)
    assert Config(**{key: value.strip('"') for key, value in documented}) == Config()


@pytest.mark.parametrize("arguments", [["--help"], ["study", "--set", "epz=1"], ["study", "rare"]])
def test_help_and_parameter_errors_do_not_import_torch(arguments):
    code = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules))"
    command = [
        sys.executable,
        "-c",
        f"{code}; from nlbandit.study.cli import main; main()",
        *arguments,
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout.endswith("False\n")
    if arguments != ["--help"]:
        assert done.returncode == 1 and re.fullmatch(r"Error: [^\n]*\n", done.stderr)
