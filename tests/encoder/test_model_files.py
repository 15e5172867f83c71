"""An encoder counts by what its files hold, and a damaged file is named."""

import json
import shutil
import sys

import pytest
import torch
from helpers import finish
from numpy.testing import assert_allclose
from safetensors.torch import load_file
from transformers import BertModel

from nlbandit import BanditError
from nlbandit.encoder import CachedEncoder, TransformerEncoder
from nlbandit.encoder.identity import digest

TEXTS = ["Late parcel", "my refund"]


@pytest.fixture
def folder(small_bert, tmp_path, monkeypatch):
    monkeypatch.setenv("NLBANDIT_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(small_bert, tmp_path / "model")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def change_weights(folder):
    model = BertModel.from_pretrained(folder)
    model.encoder.layer[-1].output.LayerNorm.bias.data += 1
    model.save_pretrained(folder)


def change_layout(folder):
    edit(folder / "config.json", num_attention_heads=4)


def change_tokenizer(folder):
    """The vocabulary stays the same."""
    edit(folder / "tokenizer_config.json", do_lower_case=False)


@pytest.mark.parametrize("change", [change_weights, change_layout, change_tokenizer])
def test_changed_files_give_another_digest_and_no_stale_embeddings(frozen, folder, change):
    config = frozen.replace(encoder=folder, cache_embeddings=True)
    as_extra = frozen.replace(extra_encoders={"other": {"encoder": str(folder)}})
    digests = {digest(config), digest(as_extra)}
    old = TransformerEncoder(config)
    change(folder)
    assert not digests & {digest(config), digest(as_extra)}

    before = CachedEncoder(old, TEXTS).embed(TEXTS)  # which must not be kept as the new files'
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
