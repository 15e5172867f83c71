"""An encoder follows its own files and counts by what they hold. A damaged file is named."""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import finish
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError
from model_folders import declare, edit
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.torch import load_file
from transformers import BertModel

from nlbandit import BanditError, Config
from nlbandit.encoder import CachedEncoder, TransformerEncoder, own_settings
from nlbandit.encoder.identity import digest

TEXTS = ["Late parcel", "my refund"]


@pytest.fixture
def folder(small_bert, tmp_path, monkeypatch):
    monkeypatch.setenv("NLBANDIT_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(small_bert, tmp_path / "model")


def change_weights(folder):
    model = BertModel.from_pretrained(folder)
    model.encoder.layer[-1].output.LayerNorm.bias.data += 1
    model.save_pretrained(folder)


def change_layout(folder):
    edit(folder / "config.json", num_attention_heads=4)


def change_tokenizer(folder):
    """The vocabulary stays the same."""
    edit(folder / "tokenizer_config.json", do_lower_case=False)


def change_pooling(folder):
    declare(folder)


@pytest.mark.parametrize(
    "change", [change_weights, change_layout, change_tokenizer, change_pooling]
)
def test_changed_files_give_another_digest_and_no_stale_embeddings(frozen, folder, change):
    config = frozen.replace(encoder=folder, cache_embeddings=True)
    earlier = digest(config)
    before = CachedEncoder(TransformerEncoder(config), TEXTS).embed(TEXTS)
    change(folder)
    assert digest(config) != earlier

    new = TransformerEncoder(config)
    assert abs(new.embed(TEXTS) - before).max() > 0.01
    assert_allclose(CachedEncoder(new, TEXTS).embed(TEXTS), new.embed(TEXTS), atol=1e-6)


def test_a_tokenizer_that_is_named_apart_counts(frozen, folder):
    before = digest(frozen.replace(tokenizer=folder))
    change_tokenizer(folder)
    assert digest(frozen.replace(tokenizer=folder)) != before


def test_neither_the_place_nor_other_files_count_and_torch_is_not_needed(
    frozen, folder, start, tmp_path
):
    repository = tmp_path / "hub" / "models--some--model"
    shutil.copytree(folder, repository / "snapshots" / "abc")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc")
    (folder / "README.md").write_text("A model.")
    code = (
        "import sys; from nlbandit import Config; from nlbandit.encoder.identity import digest\n"
        "for name in 'model', 'some/model': print(digest(Config(encoder=name)))\n"
        "print('torch' in sys.modules)"
    )
    process = start(sys.executable, "-c", code, HF_HUB_CACHE=tmp_path / "hub", HF_HUB_OFFLINE=1)
    assert finish(process)[1].split() == [digest(frozen), digest(frozen), "False"]


def test_a_model_that_is_not_there_has_no_digest(frozen):
    with pytest.raises(BanditError, match="no such folder"):
        digest(frozen.replace(encoder="/no/such/model"))


@pytest.mark.parametrize(
    "name", ["model.safetensors", "pytorch_model.bin", "config.json", "tokenizer.json"]
)
def test_a_file_that_was_cut_short_is_named(frozen, folder, name):
    if name.endswith(".bin"):
        torch.save(load_file(folder / "model.safetensors"), folder / name)
        (folder / "model.safetensors").unlink()
    whole = (folder / name).read_bytes()
    (folder / name).write_bytes(whole[: len(whole) // 2])
    with pytest.raises(BanditError, match=f"{name} is damaged. Delete {folder / name} and"):
        TransformerEncoder(frozen.replace(encoder=folder))


CLS = {"pooling_mode": "cls"}
PLAIN = {"pooling": "cls", "normalize": False, "prefix": ""}


@pytest.mark.parametrize(
    ("declared", "keys", "meant"),
    [
        ({}, {}, {"pooling": "mean", "normalize": True}),
        ({"last": None, "prompt": "query"}, {}, {"pooling": "mean", "prefix": "help "}),
        ({"prompt": "query"}, PLAIN, {}),
        ({"pooling": CLS}, {"preset": "router"}, {"normalize": True}),
        ({"pooling": CLS}, {"pooling": "mean"}, {"pooling": "mean", "normalize": True}),
        ({"pooling": {"pooling_mode": ["mean"]}}, {}, {"pooling": "mean", "normalize": True}),
        ({"last": "Dense"}, {"pooling": "mean"}, {"pooling": "mean"}),
        (None, {}, {}),
        (None, {"preset": "router"}, {"pooling": "mean", "normalize": True}),
    ],
    ids=str,
)
def test_a_models_own_settings_count_unless_the_keys_are_set(frozen, folder, declared, keys, meant):
    if declared is not None:
        declare(folder, **declared)
    found = TransformerEncoder(Config(encoder=folder, max_length=24, device="cpu", **keys))
    expected = TransformerEncoder(frozen.replace(**PLAIN | meant))
    assert_array_equal(found.embed(TEXTS), expected.embed(TEXTS))


@pytest.mark.parametrize(
    ("declared", "named"),
    [
        ({"last": "Dense"}, r"mean \+ Dense"),
        ({"pooling": {"pooling_mode_max_tokens": True}}, "max"),
    ],
)
def test_a_pooling_that_cannot_be_followed_is_refused(frozen, folder, declared, named):
    declare(folder, **declared)
    with pytest.raises(BanditError, match=f"with '{named}'.*set pooling"):
        TransformerEncoder(frozen.replace(encoder=folder))


def test_settings_are_fetched_for_a_model_that_transformers_downloaded(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    name = "sentence-transformers/all-MiniLM-L6-v2"
    assert tmp_path in Path(hf_hub_download(name, "config.json")).parents
    assert own_settings.read(name).items() >= {"pooling": "mean", "normalize": True}.items()


@pytest.mark.parametrize("status", [429, 503, 401, 404, None])
def test_only_a_file_that_does_not_exist_is_taken_for_absent(monkeypatch, tmp_path, status):
    def refuse(url):
        response = SimpleNamespace(status_code=status, headers={}, request=url)
        raise HfHubHTTPError("", response=response) if status else ConnectionResetError()

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    name = "sentence-transformers/all-MiniLM-L6-v2"
    hf_hub_download(name, "config.json")
    with monkeypatch.context() as patch:
        patch.setattr("huggingface_hub.get_hf_file_metadata", refuse)
        with pytest.raises(BanditError, match="Cannot ask the hub how"):
            own_settings.read(name)
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        with pytest.warns(UserWarning, match="only its files here count"):
            assert own_settings.read(name) == {}
    assert own_settings.read(name)["pooling"] == "mean"


def test_a_folder_with_an_adapter_is_refused_by_that_name(frozen, folder):
    (folder / "adapter_config.json").write_text("{}")
    with pytest.raises(BanditError, match="holds an adapter"):
        TransformerEncoder(frozen.replace(encoder=folder))


@pytest.mark.skipif(bool(find_spec("sentencepiece")), reason="sentencepiece is installed")
def test_a_tokenizer_that_needs_sentencepiece_says_so(frozen, folder):
    (folder / "tokenizer.json").unlink()
    (folder / "spiece.model").write_bytes(b"\n\x0e\n\x05<unk>")
    edit(folder / "tokenizer_config.json", tokenizer_class="AlbertTokenizer")
    with pytest.raises(BanditError, match="pip install sentencepiece"):
        TransformerEncoder(frozen.replace(encoder=folder))


@pytest.mark.parametrize("mode", ["mean", "cls"])
def test_a_model_may_leave_its_prompt_out_of_the_pooling(frozen, folder, mode):
    declare(folder, {"pooling_mode": mode, "include_prompt": False}, last=None, prompt="query")
    plain = TransformerEncoder(frozen)
    inputs = plain.tokenizer("help late parcel", return_tensors="pt")
    after_prompt = plain.model(**inputs).last_hidden_state[0, 2:].detach()
    expected = after_prompt.mean(0) if mode == "mean" else after_prompt[0]
    (found,) = TransformerEncoder(frozen.replace(encoder=folder)).embed(["late parcel"])
    assert_allclose(found, expected, atol=1e-5)


def test_a_model_may_ask_for_lower_case_though_its_tokenizer_is_cased(frozen, folder):
    change_tokenizer(folder)
    declare(folder)
    config = frozen.replace(encoder=folder)
    before = digest(config)
    assert abs(np.diff(TransformerEncoder(config).embed(["Late", "late"]), axis=0)).max() > 0.01
    (folder / "sentence_bert_config.json").write_text('{"do_lower_case": true}')
    assert_array_equal(*TransformerEncoder(config).embed(["Late", "late"]))
    assert digest(config) != before
