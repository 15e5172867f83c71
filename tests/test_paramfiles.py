from pathlib import Path

import pytest

from nlbandit import BanditError, Config


@pytest.mark.parametrize("text", ["1.10", "010", "2024-05-01", "yes", "1e3", "0x10", "1_000"])
def test_text_that_looks_like_something_else_stays_as_typed(tmp_path, text):
    lines = f"name: {text}\nlabel_column: {text}\nreward_columns: [{text}, b]\nseed: 010\neps: 1e-4"
    (tmp_path / "p.yaml").write_text(lines)
    config = Config.load(tmp_path / "p.yaml")
    assert (config.name, config.label_column, config.reward_columns) == (text, text, (text, "b"))
    assert (config.seed, config.eps) == (10, 0.0001)


def test_an_unknown_name_lists_the_presets_and_their_folders_apart():
    with pytest.raises(BanditError) as error:
        Config.load("nothing")
    presets, _, folders = str(error.value).partition("Folders of presets")
    assert "router" in presets and "many_arms" not in presets
    assert "many_arms" in folders and "router" not in folders


def test_a_folder_is_no_preset_but_each_file_that_its_error_names_is():
    with pytest.raises(BanditError, match="'many_arms' is a folder") as error:
        Config.load("many_arms")
    named = str(error.value).partition(": ")[2].removesuffix(".").split(", ")
    assert "router_described" in [Config.load(file).name for file in named]
    with pytest.raises(BanditError, match="is a folder"):
        Config(preset="many_arms")


def test_a_files_paths_are_relative_to_it_and_other_paths_to_the_current_folder(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for folder in ("bert", "study/bert", "study/imdb"):
        Path(folder).mkdir(parents=True)
    Path("study/texts.csv").touch()
    Path("study/base.yaml").write_text(
        "dataset: texts.csv\nencoder: bert\ntokenizer: bert-base-uncased\n"
        "extra_encoders: {second: {encoder: bert}}"
    )
    Path("mine.yaml").write_text("preset: study/base.yaml")
    config = Config.load("mine.yaml")
    assert Path(config.dataset) == Path("study/texts.csv")
    assert Path(config.encoder) == Path("study/bert")
    assert config.extra_encoders == {"second": {"encoder": config.encoder}}
    assert config.tokenizer == "bert-base-uncased"
    assert Config.load("mine.yaml", encoder="bert").encoder == "bert"

    Path("study/texts.csv").rename("texts.csv")
    assert Path(Config.load("mine.yaml").dataset) == Path("study/texts.csv")
    Path("study/base.yaml").write_text("dataset: imdb")
    assert Config.load("mine.yaml").dataset == "imdb"


def test_a_folder_that_is_named_like_a_preset_does_not_hide_it(tmp_path, monkeypatch):
    expected = Config.load("auto")
    monkeypatch.chdir(tmp_path)
    for name in ("adaptive", "auto"):
        Path(name).mkdir()
        Path(name, "mine.yaml").write_text("eps: 2")
    assert Config.load("auto") == expected
