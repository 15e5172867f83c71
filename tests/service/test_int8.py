import copy
import os
import pickle
import shutil
import sys
from functools import partial

import numpy as np
import pytest
import torch
from helpers import ARMS, finish, play, tickets
from model_folders import ODD, declare, family_config
from numpy.testing import assert_allclose, assert_array_equal
from transformers import BertModel, ElectraConfig, ElectraModel

from nlbandit import BanditError, Config, NeuralLinear, load_stream
from nlbandit.encoder import CachedEncoder
from nlbandit.encoder.identity import digest
from nlbandit.parts.building import build
from nlbandit_service.int8 import conversion
from nlbandit_service.int8.threads import cpu_quota, usable_threads


def made(config):
    return build("encoder", config)


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("NLBANDIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def rounded(frozen):
    return frozen.replace(dtype="int8")


@pytest.mark.parametrize(
    "change", [{}, {"pooling": "mean", "chunk_length": 60, "end_weight": 9}], ids=str
)
def test_bert_tiny_stays_close_to_float32_and_no_text_depends_on_its_batch(change):
    config = Config(normalize=True, device="cpu", n_samples=8, **change)
    texts = [*load_stream(config).texts, "", "short"]
    encoder = made(config.replace(dtype="int8"))
    found, exact = encoder.embed(texts), made(config).embed(texts)
    assert 0.99 < (found * exact).sum(1).mean() < 1 - 1e-6
    assert_array_equal(found, [encoder.embed([text])[0] for text in texts])


def test_a_model_is_converted_once_and_again_if_its_file_is_damaged(rounded, cache, monkeypatch):
    calls, convert = [], conversion._graph
    monkeypatch.setattr(conversion, "_graph", lambda *model: calls.append(1) or convert(*model))
    first, second = (made(rounded).embed(["late"]) for _ in range(2))
    assert len(calls) == 1
    (path,) = cache.rglob("*.onnx")
    path.write_bytes(b"damaged")
    assert_array_equal([second, made(rounded).embed(["late"])], [first, first])


def test_int8_needs_no_cache_that_it_can_write_to(rounded, tmp_path, monkeypatch):
    expected = made(rounded).embed(["late"])
    (tmp_path / "file").touch()  # unlike a folder's permissions, this stops root too
    monkeypatch.setenv("NLBANDIT_CACHE", str(tmp_path / "file" / "cache"))
    assert_array_equal(made(rounded).embed(["late"]), expected)


def test_new_weights_in_the_same_folder_are_converted_anew(frozen, rounded, tmp_path):
    encoder = made(frozen)
    encoder.save(tmp_path / "model")
    config = rounded.replace(encoder=tmp_path / "model")
    before = made(config).embed(["late"])
    encoder.model.encoder.layer[-1].output.LayerNorm.bias.data += 1
    encoder.save(tmp_path / "model")
    assert_allclose(made(config).embed(["late"]), before + 1, atol=1e-5)


def test_the_runtime_follows_torchs_threads_and_rounds_alike_on_any_number(rounded, monkeypatch):
    encoder, (texts, _) = made(rounded), tickets(12)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert_array_equal([encoder.embed([text])[0] for text in texts], encoder.embed(texts))
    for threads in (3, 1):  # all on a lone text, and one on each of many
        options = encoder.converted._sessions[threads].get_session_options()
        assert options.intra_op_num_threads == threads


def test_the_embedding_cache_and_a_saved_agent_know_their_arithmetic(frozen, rounded, tmp_path):
    texts, labels = tickets(10)
    for config in (frozen, rounded):
        encoder = made(config)
        assert_allclose(CachedEncoder(encoder, texts).embed(texts), encoder.embed(texts), atol=1e-5)
    agent = NeuralLinear(ARMS, rounded)
    play(agent, texts, labels)
    agent.save(tmp_path / "agent")
    assert_array_equal(NeuralLinear.load(tmp_path / "agent").embed(texts), agent.embed(texts))
    assert np.abs(agent.embed(texts) - made(frozen).embed(texts)).max() > 1e-3


def test_int8_is_for_a_frozen_encoder_on_the_cpu(training, rounded):
    with pytest.raises(BanditError, match="needs a frozen encoder"):
        training.replace(dtype="int8")
    with pytest.raises(BanditError, match="runs on the CPU"):
        rounded.replace(device="cuda")
    with pytest.raises(BanditError, match="cannot be trained"):
        NeuralLinear(ARMS, rounded).train(force=True)


def test_a_model_that_rounding_ruins_is_refused(frozen, rounded, tmp_path):
    """One huge activation, which no weight reads, sets the scale and rounds the rest to zero."""
    made(frozen).save(tmp_path / "model")
    model = BertModel.from_pretrained(tmp_path / "model")
    for layer in model.encoder.layer:
        layer.intermediate.dense.bias.data[0] = 1e5
        layer.output.dense.weight.data[:, 0] = 0
    model.save_pretrained(tmp_path / "model")
    with pytest.raises(BanditError, match=r"changes the embeddings.*cosine"):
        made(rounded.replace(encoder=tmp_path / "model"))


def test_a_word_table_in_float16_keeps_its_few_inexact_rows(frozen, rounded, tmp_path):
    encoder = made(frozen)
    table = encoder.model.get_input_embeddings().weight.data
    late = encoder.tokenizer.convert_tokens_to_ids("late")
    table.copy_(table.half())
    table[late] += 1e-5
    encoder.save(tmp_path / "model")
    model = made(rounded.replace(encoder=tmp_path / "model")).converted
    assert (model.facts["word_type"], model.facts["inexact_words"]) == ("<f2", [late])

    class Echo:
        def run(self, _, inputs):
            return [inputs["words"]]

    assert_array_equal(model.states(Echo(), np.array([late, 2, late])), table[[late, 2, late]])


@pytest.fixture
def folder(small_bert, tmp_path):
    return shutil.copytree(small_bert, tmp_path / "model")


def test_int8_serves_another_family_at_any_length(tmp_path):
    config, texts = (
        family_config("roberta", tmp_path / "model").replace(max_length=64),
        ["late " * 70, *ODD],
    )
    exact, rounded = (made(config.replace(dtype=d)) for d in ("float32", "int8"))
    assert_allclose(rounded.embed(texts), exact.embed(texts), atol=0.05)


FORK = """
import os, signal, torch
from nlbandit import Config
from nlbandit.parts.building import build
from nlbandit_service.text.views import ViewsEncoder
torch.set_num_threads(2)
encoders, texts = [build("encoder", Config(dtype=d)) for d in ("float32", "int8")], ["so " * 200]
encoders.append(ViewsEncoder(Config(dtype="int8", extra_encoders={"b": {}, "c": {}})))
before = [encoder.embed(texts) for encoder in encoders]
if os.fork() == 0:
    signal.alarm(60)
    torch.get_num_threads = lambda: 2  # as if the child had asked for its threads back
    gaps = [abs(encoder.embed(texts) - z).max() for encoder, z in zip(encoders, before)]
    print([bool(gap < 1e-4) for gap in gaps], flush=True)
else:
    print(os.wait()[1])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_an_encoder_that_used_threads_works_after_a_fork(start, tmp_path):
    process = start(sys.executable, "-c", FORK, CUDA_VISIBLE_DEVICES="", NLBANDIT_CACHE=tmp_path)
    _, out, errors = finish(process)
    assert out == "[True, True, True]\n0\n", errors


def test_a_saved_agent_keeps_its_models_own_settings(frozen, folder, tmp_path):
    declare(folder, prompt="query")
    agent = NeuralLinear(ARMS, frozen.replace(encoder=folder))
    play(agent, *tickets(3))
    agent.save(tmp_path / "agent")
    shutil.rmtree(folder)
    assert_array_equal(
        NeuralLinear.load(tmp_path / "agent").embed(["Late parcel"]), agent.embed(["Late parcel"])
    )


def test_a_stored_agent_keeps_the_keys_that_the_config_leaves_open(frozen, folder, tmp_path):
    """The last release stored a value for each of them."""
    declare(folder, prompt="query")
    config = frozen.replace(encoder=folder)
    with NeuralLinear.open(
        tmp_path / "agent", ARMS, config.replace(pooling="cls", normalize=False, prefix="")
    ) as agent:
        before = agent.embed(["Late parcel"])
    with NeuralLinear.open(tmp_path / "agent", ARMS, config) as agent:
        assert_array_equal(agent.embed(["Late parcel"]), before)


def test_it_can_be_copied_and_pickled(rounded):
    encoder, (texts, _) = made(rounded), tickets(4)
    for twin in (copy.deepcopy(encoder), pickle.loads(pickle.dumps(encoder))):
        assert_array_equal(twin.embed(texts), encoder.embed(texts))


@pytest.mark.parametrize("mode", ["mean", "cls"])
def test_it_too_may_leave_a_prompt_out_of_the_pooling(frozen, folder, mode):
    declare(folder, {"pooling_mode": mode, "include_prompt": False}, last=None, prompt="query")
    exact, found = (made(frozen.replace(encoder=folder, dtype=d)) for d in ("float32", "int8"))
    assert_allclose(found.embed(["late parcel"]), exact.embed(["late parcel"]), atol=0.15)


def test_an_extra_encoders_files_count_for_the_digest(frozen, folder):
    config = frozen.replace(extra_encoders={"other": {"encoder": str(folder)}})
    before = digest(config)
    declare(folder)
    assert digest(config) != before


def test_a_model_whose_words_are_narrower_than_its_states_is_converted(
    frozen, small_bert, tmp_path
):
    folder = shutil.copytree(small_bert, tmp_path / "electra")
    sizes = {"embedding_size": 8, "hidden_size": 16, "num_attention_heads": 2, "vocab_size": 40}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        ElectraModel(ElectraConfig(**sizes, num_hidden_layers=1)).save_pretrained(folder)
    config = frozen.replace(encoder=folder, pooling="mean", normalize=True)
    found, exact = (made(config.replace(dtype=d)).embed(["late"]) for d in ("int8", "float32"))
    assert (found * exact).sum() > 0.99


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, np.inf),
        ({"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
    ],
)
def test_the_threads_keep_to_a_containers_quota(tmp_path, monkeypatch, files, quota):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr("nlbandit_service.int8.threads.cpu_quota", partial(cpu_quota, tmp_path))
    assert usable_threads() == min(8, quota)
