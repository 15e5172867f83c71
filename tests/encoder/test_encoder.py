import shutil

import numpy as np
import pytest
import torch
from helpers import tickets
from numpy.testing import assert_allclose
from transformers import AutoConfig, AutoModel, AutoTokenizer

from nlbandit import BanditError, Config, load_stream
from nlbandit.encoder import TransformerEncoder
from nlbandit.encoder.pretrained import pick_device

ODD = [
    " " * 400 + "late",
    "",
    " ",
    "Ünï çödé\tand\nbreaks",
    "你好世界 مرحبا 🙂",
    "a\x1cb\u00a0c \u0301d",
    "[SEP] [PAD] x",
]


def plain(encoder, texts, **options):
    config = encoder.config
    options |= {"max_length": config.max_length, "padding": True, "truncation": True}
    inputs = encoder.tokens.tokenizer([config.prefix + t for t in texts], **options)
    ids, mask = torch.tensor(inputs["input_ids"]), torch.tensor(inputs["attention_mask"])
    states = encoder.model(input_ids=ids, attention_mask=mask).last_hidden_state
    if config.pooling == "cls":
        return states[:, 0]
    return torch.stack([row[real.bool()].mean(0) for row, real in zip(states, mask, strict=True)])


@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_bert_tiny_embeddings_and_gradients_equal_plain_transformers(pooling):
    encoder = TransformerEncoder(Config.load("no_initial", pooling=pooling, device="cpu"))
    texts = load_stream(Config(n_samples=12)).texts + ODD
    direction = torch.linspace(-1, 1, 128)
    expected = plain(encoder, texts)
    assert_allclose(encoder.embed(texts), expected.detach(), atol=1e-4)

    def gradients():
        found = [
            torch.zeros_like(p) if p.grad is None else p.grad for p in encoder.model.parameters()
        ]
        encoder.model.zero_grad()
        return torch.cat([gradient.to_dense().flatten() for gradient in found])

    (expected @ direction).square().sum().backward()
    reference = gradients()
    for _, batch in encoder.batches(texts):
        (batch @ direction).square().sum().backward()
    assert (gradients() - reference).norm() < 1e-4 * reference.norm()


@pytest.mark.parametrize(
    "name",
    [
        "distilbert/distilbert-base-uncased",
        "sentence-transformers/all-mpnet-base-v2",
        "FacebookAI/roberta-base",
    ],
)
def test_other_families_equal_plain_transformers(name, tmp_path):
    """The real architecture and tokenizer, with few and random weights to spare a download."""
    layout = AutoConfig.from_pretrained(name, num_hidden_layers=1, hidden_size=24)
    AutoModel.from_config(layout).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(name).save_pretrained(tmp_path)
    config = Config(encoder=tmp_path, max_length=12, pooling="mean", prefix="query: ", device="cpu")
    encoder, texts = TransformerEncoder(config), tickets(5)[0] + ODD
    assert_allclose(encoder.embed(texts), plain(encoder, texts).detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("share", "kept"),
    [
        (0, "help my the is late"),
        (0.5, "help my the charge code"),
        (1, "help late parcel charge code"),
    ],
)
def test_a_long_text_keeps_its_prefix_and_the_chosen_part(frozen, share, kept):
    tokens = TransformerEncoder(
        frozen.replace(max_length=7, prefix="help ", tail_share=share)
    ).tokens
    (ids,) = tokens(["my the is late parcel charge code"])
    assert tokens.tokenizer.decode(ids) == f"[CLS] {kept} [SEP]"


def test_chunks_are_read_apart_and_averaged(frozen):
    whole = TransformerEncoder(frozen.replace(prefix="help "))
    chunked = TransformerEncoder(frozen.replace(prefix="help ", chunk_length=3))
    first, second, short = whole.embed(["my late parcel", "the code", "refund"])
    found = chunked.embed(["refund", "my late parcel the code"])
    assert_allclose(found, [short, (first + second) / 2], atol=1e-5)


def test_normalize_and_bfloat16(frozen):
    texts = tickets(6)[0]
    exact = TransformerEncoder(frozen).embed(texts)
    unit = TransformerEncoder(frozen.replace(normalize=True)).embed(texts)
    assert_allclose(unit, exact / np.linalg.norm(exact, axis=1, keepdims=True), atol=1e-6)
    rough = TransformerEncoder(frozen.replace(dtype="bfloat16")).embed(texts)
    assert 1e-5 < np.abs(rough - exact).max() < 0.2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tokenizer": "bert-base-uncased"}, "vocabulary of tokenizer"),
        ({"max_length": 33}, "reads 32 tokens"),
        ({"encoder": "/no/such/model"}, "Cannot load encoder.*no such folder"),
        ({"device": "cuda:99"}, "this machine has only"),
        ({"prefix": "my " * 30}, "no room"),
    ],
)
def test_an_unusable_encoder_is_refused(frozen, change, message):
    with pytest.raises(BanditError, match=message):
        TransformerEncoder(frozen.replace(**change))


def test_a_folder_without_a_vocabulary_needs_a_named_tokenizer(frozen, small_bert, tmp_path):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(small_bert / name, tmp_path)
    with pytest.raises(BanditError, match="no vocabulary, so set tokenizer"):
        TransformerEncoder(frozen.replace(encoder=tmp_path))
    named = TransformerEncoder(frozen.replace(encoder=tmp_path, tokenizer=small_bert))
    assert_allclose(named.embed(["late parcel"]), TransformerEncoder(frozen).embed(["late parcel"]))


@pytest.mark.parametrize(("cuda", "mps", "chosen"), [(1, 0, "cuda"), (0, 1, "mps"), (0, 0, "cpu")])
def test_auto_prefers_an_accelerator(monkeypatch, cuda, mps, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert pick_device("auto").type == chosen


@pytest.mark.skipif(pick_device("auto").type == "cpu", reason="no CUDA or MPS device")
def test_an_accelerator_embeds_and_trains_like_the_processor(training):
    from nlbandit import NeuralLinear

    (texts, labels), found = tickets(20), []
    for device in ("cpu", "auto"):
        agent = NeuralLinear(sorted(set(labels)), training.replace(device=device))
        agent.learn(texts, labels, [1] * 20)
        found.append(agent.embed(texts))
    assert_allclose(*found, atol=0.02)
