import pytest
from helpers import ARMS, Words

from nlbandit import Config, NeuralLinear


@pytest.fixture
def make_agent():
    def make(arms=ARMS, seed=0, **values):
        return NeuralLinear(arms, Config(**values), seed, encoder=Words())

    return make
