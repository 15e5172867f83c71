import copy
import functools
import os
import pickle
import shutil

import numpy as np
import pytest
import torch
from helpers import teach, tickets
from model_folders import FAMILIES, ODD, edit, family_config
from numpy.testing import assert_allclose
from transformers import BertModel

from nlbandit import Bandit, BanditError, Config, load_stream
from nlbandit.encoder import TransformerEncoder
from nlbandit.encoder.pretrained import pick_device


def plain(encoder, texts, **options):
    config = encoder.config
    options |= {"max_length": config.max_length, "padding": len(texts) > 1, "truncation": True}
    inputs = encoder.tokens.tokenizer([encoder.tokens.prefix + t for t in texts], **options)
    ids, mask = torch.tensor(inputs["input_ids"]), torch.tensor(inputs["attention_mask"])
    model = encoder.model.encoder if encoder.model.config.is_encoder_decoder else encoder.model
    states = model(input_ids=ids, attention_mask=mask).last_hidden_state
    if config.pooling != "mean":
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


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    return functools.cache(lambda name: family_config(name, tmp_path_factory.mktemp(name)))


@pytest.mark.parametrize("name", FAMILIES)
def test_other_families_equal_plain_transformers(family, name):
    encoder, texts = TransformerEncoder(family(name)), tickets(5)[0] + ODD
    expected = torch.cat([plain(encoder, [text]) for text in texts]).detach()
    assert_allclose(encoder.embed(texts), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["roberta", "gpt2"])
def test_a_prefix_whose_space_joins_the_next_word_takes_no_word_with_it(family, name):
    tokens = TransformerEncoder(family(name).replace(chunk_length=2)).tokens
    parts = tokens.chunks(tokens(["one two three four"])[0])
    read = tokens.tokenizer.batch_decode(parts, skip_special_tokens=True)
    assert read == ["query: one two", "query: three four"]


def test_roberta_reads_two_tokens_fewer_than_it_has_positions(family):
    longest = TransformerEncoder(family("roberta").replace(max_length=512))
    assert np.isfinite(longest.embed(["word " * 600, "word"])).all()
    with pytest.raises(BanditError, match="reads 512 tokens"):
        TransformerEncoder(family("roberta").replace(max_length=513))


def test_t5_without_its_vocabulary_is_refused(family, tmp_path):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(f"{family('t5').encoder}/{name}", tmp_path)
    with pytest.raises(BanditError, match="no vocabulary"):
        TransformerEncoder(family("t5").replace(encoder=tmp_path))


def test_a_causal_model_cannot_be_pooled_at_its_first_token(family):
    with pytest.raises(BanditError, match="needs pooling: mean"):
        TransformerEncoder(family("gpt2").replace(pooling="cls"))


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


def test_tokens_near_the_ends_can_count_more(frozen):
    config = frozen.replace(pooling="mean", chunk_length=2, start_weight=2, end_weight=40)
    encoder = TransformerEncoder(config)
    ids = encoder.tokens.tokenizer(["my late", "the code"], return_tensors="pt").input_ids
    states = encoder.model(ids).last_hidden_state.flatten(0, 1).detach()
    weights = [1 + 2 * np.exp(-i / 50) + 40 * np.exp((i - 7) / 50) for i in range(8)]
    found = encoder.embed(["my late the code", "my late parcel the code", "my late the"])[0]
    assert_allclose(found, np.average(states, 0, weights), atol=1e-5)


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
        ({"device": "cuda:99"}, "this machine cannot use"),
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


@pytest.mark.parametrize(("cuda", "chosen"), [(True, "cuda"), (False, "cpu")])
def test_auto_takes_cuda_but_never_mps(monkeypatch, cuda, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert pick_device("auto").type == chosen


@pytest.mark.skipif(pick_device("auto").type == "cpu", reason="no CUDA device")
@pytest.mark.parametrize("layers", [None, 1])
def test_an_accelerator_embeds_and_trains_like_the_cpu(training, layers):
    (texts, labels), found = tickets(20), []
    for device in ("cpu", "auto"):
        agent = Bandit(
            sorted(set(labels)), training.replace(device=device, trainable_layers=layers)
        )
        teach(agent, texts, labels, [1] * 20)
        found.append(agent.embed(texts))
    assert_allclose(*found, atol=0.02)


@pytest.fixture
def folder(small_bert, tmp_path):
    return shutil.copytree(small_bert, tmp_path / "model")


def test_chunks_let_a_text_be_longer_than_the_model_reads(frozen):
    part = " ".join(["late parcel my"] * 10)
    long = TransformerEncoder(frozen.replace(max_length=99, chunk_length=30))
    found = long.embed([f"{part} {part} {part}", part])
    assert_allclose(found[0], found[1], atol=1e-5)


def test_the_tokenizer_sees_only_the_ends_of_a_huge_text_and_few_texts_at_once(frozen, monkeypatch):
    tokens, sizes = TransformerEncoder(frozen.replace(max_length=6, tail_share=0.5)).tokens, []
    whole = tokens._whole
    monkeypatch.setattr(tokens, "_whole", lambda t: sizes.append(len("".join(t))) or whole(t))
    ids = tokens(["my,late" + "," * 2_000_000 + "code", *["refund"] * 5000])
    assert tokens.tokenizer.decode(ids[0]) == "[CLS] my [UNK] [UNK] code [SEP]"
    assert len(ids) == 5001
    assert max(sizes) < 3000


def test_remote_code_is_refused_without_a_question(frozen, folder, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda *_: pytest.fail("it asked"))
    code = {"AutoConfig": "own.Layout", "AutoModel": "own.Model"}
    edit(folder / "config.json", model_type="own", auto_map=code)
    with pytest.raises(BanditError, match="needs remote code"):
        TransformerEncoder(frozen.replace(encoder=folder))


def test_a_bert_whose_relative_positions_would_be_dropped_is_refused(frozen, folder):
    model = BertModel.from_pretrained(folder)
    model.config.position_embedding_type = "relative_key"
    model.encoder.layer[0].attention.self.distance_embedding = torch.nn.Embedding(63, 8)
    model.save_pretrained(folder)
    with pytest.raises(BanditError, match="relative positions"):
        TransformerEncoder(frozen.replace(encoder=folder))


def test_overwriting_the_folder_leaves_a_loaded_encoder_alone(frozen, folder):
    encoder = TransformerEncoder(frozen.replace(encoder=folder))
    before, weights = encoder.embed(["late parcel"]), folder / "model.safetensors"
    with weights.open("r+b") as file:
        file.write(bytes(weights.stat().st_size))
    assert (encoder.embed(["late parcel"]) == before).all()


def test_saved_weights_follow_the_umask(frozen, tmp_path):
    umask = os.umask(0o027)
    try:
        TransformerEncoder(frozen).save(tmp_path)
    finally:
        os.umask(umask)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o640}


@pytest.mark.parametrize("change", [{}, {"trainable_layers": 1}], ids=str)
def test_an_encoder_can_be_copied_and_pickled(frozen, change):
    encoder, texts = TransformerEncoder(frozen.replace(**change)), tickets(4)[0]
    expected = encoder.embed(texts)
    for twin in (copy.deepcopy(encoder), pickle.loads(pickle.dumps(encoder))):
        assert (twin.embed(texts) == expected).all()


def test_the_encoder_holds_nothing_of_a_forgotten_text(frozen):
    encoder = TransformerEncoder(frozen)
    encoder.keep(["my code 4711", "late"])
    assert b"my code 4711" in pickle.dumps(encoder)
    encoder.forget(["my code 4711", "never seen"])
    assert b"my code 4711" not in pickle.dumps(encoder)
