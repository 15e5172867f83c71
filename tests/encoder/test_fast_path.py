"""The shortcut through BERT gives what the model would, or steps aside."""

import numpy as np
import pytest
import torch
from helpers import ARMS, lora_trainer, tickets
from numpy.testing import assert_allclose
from test_encoder import plain

from nlbandit import Bandit, Config, load_stream, simulate, summarize
from nlbandit.encoder import TransformerEncoder, bert
from nlbandit.trainer import Trainer

TEXTS = tickets(8)[0]


def dense(model):
    return model.encoder.layer[0].intermediate.dense


EDITS = {
    "hook": lambda model: dense(model).register_forward_hook(lambda _, x, y: 2 * y),
    "hook before": lambda model: model.encoder.register_forward_pre_hook(lambda _, x: (-x[0],)),
    "forward": lambda model: setattr(dense(model), "forward", lambda x: x.repeat(1, 1, 2)),
    "layer": lambda model: setattr(
        model.encoder.layer[0].intermediate, "intermediate_act_fn", torch.nn.Tanh()
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_of_the_model_reaches_the_embeddings(frozen, edit):
    encoder = TransformerEncoder(frozen)
    before = encoder.embed(TEXTS)
    EDITS[edit](encoder.model)
    assert_allclose(encoder.embed(TEXTS), plain(encoder, TEXTS).detach(), atol=1e-5)
    assert abs(encoder.embed(TEXTS) - before).max() > 0.01


def test_the_manuals_lora_trains_only_adapters_and_changes_choices(training):
    config = training.replace(learning_rate=0.05)
    stream = load_stream(config)
    bandit = Bandit(ARMS, config, trainer=lora_trainer())
    run = simulate(bandit, stream)
    never = simulate(Bandit(ARMS, config.replace(min_samples_required_for_training=None)), stream)
    assert (run.steps.arm != never.steps.arm).sum() > 5
    assert_allclose(bandit.embed(TEXTS), plain(bandit.encoder, TEXTS).detach(), atol=1e-5)
    parameters = bandit.encoder.model.named_parameters()
    assert all(weights.requires_grad == ("lora" in name) for name, weights in parameters)


def test_a_phase_that_moves_no_embedding_is_reported(training):
    class OnlyTheLayer(Trainer):
        def make_optimizer(self, layer):
            return torch.optim.Adam([layer])

    run = simulate(Bandit(ARMS, training, trainer=OnlyTheLayer), load_stream(training))
    with pytest.warns(UserWarning, match="moved no embedding"):
        summarize([run])


@pytest.mark.parametrize("has_onednn", [True, False])
@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_gradients_without_padding_equal_plain_ones(pooling, has_onednn, monkeypatch):
    monkeypatch.setattr(bert, "_IS_INTEL", False)  # so that any CPU tests both products
    if not has_onednn:
        monkeypatch.setattr(bert, "_ONEDNN", None)
    encoder = TransformerEncoder(Config(pooling=pooling, device="cpu"))
    texts = [" ".join(TEXTS[:count]) for count in range(1, 9)]
    direction = torch.linspace(-1, 1, 128)
    weights = [each for name, each in encoder.model.named_parameters() if "pooler" not in name]

    def gradient(embeddings):
        found = torch.autograd.grad(
            (embeddings @ direction).square().sum(), weights, materialize_grads=True
        )
        return torch.cat([each.to_dense().flatten() for each in found])

    ((_, embeddings),) = encoder.batches(texts)
    expected = gradient(plain(encoder, texts))
    assert (gradient(embeddings) - expected).norm() < 1e-5 * expected.norm()


def test_a_bandit_is_made_and_trains_in_inference_mode_as_outside_it(training):
    stream = load_stream(training.replace(n_samples=45))
    with torch.inference_mode():
        inside = simulate(Bandit(ARMS, training), stream)
    assert len(inside.info["phases"]) == 2
    assert np.array_equal(inside.steps, simulate(Bandit(ARMS, training), stream).steps)
