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
