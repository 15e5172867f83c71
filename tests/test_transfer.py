"""The study of two encoders on three tasks, in `experiments/transfer` and `figures/transfer`."""

import numpy as np
import pytest
from helpers import ARMS, tickets

from experiments.transfer.last_layer import FrozenLayers, LastLayer
from nlbandit import Bandit


@pytest.mark.filterwarnings("ignore:.*LastLayer")
def test_keeping_the_frozen_layers_output_trains_as_the_built_in_encoder_does(training):
    config = training.replace(trainable_layers=1, pooling="mean", normalize=True)
    texts, labels = tickets(20)
    texts = [" ".join(text.split()[: 1 + row % 5]) for row, text in enumerate(texts)]  # to pad
    frozen = FrozenLayers(config)
    pretrained = LastLayer(frozen).embed(texts)

    built_in = Bandit(ARMS, config)
    kept = Bandit(ARMS, config, encoder=LastLayer(frozen))
    for bandit in (built_in, kept):
        for text, label in zip(texts, labels, strict=True):
            bandit.update(text, ARMS[0], float(label == ARMS[0]))

    assert not np.allclose(kept.embed(texts), pretrained, atol=0.01)
    assert np.allclose(kept.embed(texts), built_in.embed(texts), atol=1e-4)
    assert np.array_equal(LastLayer(frozen).embed(texts), pretrained)  # the next run starts afresh
