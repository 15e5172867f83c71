"""NeuralUCB (Zhou, Li and Gu, 2020) and NeuralTS (Zhang, Zhou, Li and Gu, 2021)."""

import numpy as np
import torch
from torch import Tensor

from nlbandit import Bandit, Config
from nlbandit.protocols import Belief, Floats
from nlbandit.support.inputs import Arms


class GradientBandit(Bandit):
    """Decides by the trained outputs, and is uncertain where their gradient is unlike earlier ones.

    With `policy: ucb` it is NeuralUCB, and with `policy: thompson` it is NeuralTS. The papers' ν is
    `exploration_scale`, which also stands for their division by the network's width. Their λ is
    `eps`. The precision is diagonal, as in their experiments. It covers every weight of the
    transformer's layers and of the output layer, but not the word and position embeddings.
    """

    def __init__(self, arms: Arms, config: Config) -> None:
        super().__init__(arms, config)
        # The output layer must exist before the first phase, since it makes every choice.
        self.trainer.start(self.arms, self.head, np.empty((0, self.encoder.width)), np.empty(0))
        self.covered = list(self.encoder.model.encoder.parameters())
        n_weights = sum(each.numel() for each in [*self.covered, self.trainer.layer(self.arms)])
        self.precision = torch.full([n_weights], config.eps, device=self.encoder.device)

    def choose(self, text: str) -> str:
        means, gradients = self.outputs_and_gradients(text)
        squares = gradients.square()
        variances = self.config.eps * (squares / self.precision).sum(dim=1)
        normal = np.full(len(self.arms), np.inf)
        self.choice = self.pick(Belief(means, variances.sqrt().cpu().double().numpy(), normal))
        self.precision += squares[self.choice.arm]
        return self.arms[self.choice.arm]

    def outputs_and_gradients(self, text: str) -> tuple[Floats, Tensor]:
        """Each arm's output, and its gradient as (arms, covered weights)."""
        layer = self.trainer.layer(self.arms).requires_grad_()
        ((_, embedding),) = self.encoder.batches([text])
        (outputs,) = self.trainer.predict(embedding, layer)
        gradients = []
        for output in outputs:
            parts = torch.autograd.grad(
                output, [*self.covered, layer], retain_graph=True, materialize_grads=True
            )
            gradients.append(torch.cat([part.flatten() for part in parts]))
        return outputs.detach().cpu().double().numpy(), torch.stack(gradients)
