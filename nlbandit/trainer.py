"""The trainer: gradient steps that teach the encoder which features of a text predict reward."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from nlbandit.config import Config
from nlbandit.errors import AgentFailed
from nlbandit.protocols import Floats, Head

# A loss this many times the phase's first is taken for divergence. Layer norm keeps a ruined
# network finite, so waiting for NaN is not enough.
DIVERGED = 100


class Trainer:
    """Puts a linear layer on the encoder, with an output per arm, and fits both to the rewards.

    The layer only carries a gradient to the encoder. Decisions are always the head's.
    To train in another way, make a subclass with its own `losses` or `batch_loss`.

    `rewards` are always (texts, arms), with NaN wherever a reward is unknown.
    """

    def attach(self, encoder: Any, config: Config, rng: np.random.Generator) -> None:
        """A bandit calls this once, to say what is to be trained."""
        self.encoder = encoder
        self.config = config
        self.rng = rng
        self.outputs: dict[str, Floats] = {}  # by arm: its weights in the layer, then its bias

    def losses(self, outputs: Tensor, rewards: Tensor) -> Tensor:
        """One loss for each known reward. `outputs` are (texts, arms) too."""
        known = rewards.isfinite()
        loss = F.mse_loss if self.config.loss == "mse" else F.binary_cross_entropy_with_logits
        return loss(outputs[known], rewards[known], reduction="none")

    def batch_loss(self, embeddings: Tensor, rewards: Tensor) -> Tensor | float:
        """A number that is added to the mean of `losses`. It may compare a batch's texts."""
        return 0.0

    def predict(self, embeddings: Tensor, layer: Tensor) -> Tensor:
        """The outputs, (texts, arms). `layer` has a row for each arm: its weights, then a bias."""
        return F.linear(embeddings, layer[:, :-1], layer[:, -1])

    def start(self, arms: Sequence[str], head: Head, embeddings: Floats, rewards: Floats) -> None:
        """Set the layer that a phase starts from. In the original, it goes on from the last."""
        width = embeddings.shape[1]
        for arm in arms:
            if arm not in self.outputs:  # PyTorch's default for a linear layer
                self.outputs[arm] = self.rng.uniform(-1, 1, width + 1) / width**0.5
        if self.config.output_from_head:
            # The head's mean is linear. At 0 it gives the bias, and at unit vectors the weights.
            bias = np.array(head.mean(np.zeros((1, width))))
            weights = head.mean(np.eye(width)) - bias
            if self.config.loss == "log":  # near one half, logit(p) is 4 (p − ½)
                weights = 4 * weights
                bias = 4 * (bias - 0.5)
            self.outputs |= zip(arms, np.vstack([weights, bias]).T, strict=True)

    def fit(
        self, texts: Sequence[str], rewards: Floats, arms: Sequence[str], n_new: int
    ) -> list[float]:
        """Take one phase's gradient steps on these texts, and return each step's loss."""
        config = self.config
        encoder_weights = list(self.encoder.model.parameters())
        layer = self.layer(arms).to(encoder_weights[0].device).requires_grad_()
        targets = torch.tensor(rewards, dtype=torch.float32, device=layer.device)
        n_steps = self.count_steps(n_new, len(texts))
        optimizer = self.make_optimizer(layer)
        rate = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: 1 - step / n_steps if config.learning_rate_decay else 1
        )
        losses: list[float] = []
        for _, batch in zip(range(n_steps), self.batches(len(texts)), strict=False):
            optimizer.zero_grad(set_to_none=False)
            losses.append(self.backward([texts[row] for row in batch], targets[batch], layer))
            self.check(losses[-1], first=losses[0])
            if config.early_stop_loss is not None and losses[-1] < config.early_stop_loss:
                break
            if config.gradient_clip is not None:
                torch.nn.utils.clip_grad_norm_([*encoder_weights, layer], config.gradient_clip)
            optimizer.step()
            rate.step()
        self.outputs |= zip(arms, layer.detach().cpu().numpy().astype(float), strict=True)
        return losses

    @torch.enable_grad()
    def backward(self, texts: Sequence[str], rewards: Tensor, layer: Tensor) -> float:
        """Add up one batch's gradient, and return its loss. A few texts at a time save memory."""
        n_known = int(rewards.isfinite().sum())
        total = 0.0
        for rows, embeddings in self.encoder.batches(texts):
            outputs = self.predict(embeddings, layer)
            loss = self.losses(outputs, rewards[rows]).sum() / n_known
            loss = loss + self.batch_loss(embeddings, rewards[rows])
            loss.backward()
            total += loss.item()
        return total

    def evaluate(self, embeddings: Floats, rewards: Floats, arms: Sequence[str]) -> Floats:
        """The loss on each known reward, without training."""
        outputs = self.predict(torch.tensor(embeddings).float(), self.layer(arms))
        return self.losses(outputs, torch.tensor(rewards).float()).detach().numpy()

    def check(self, loss: float, first: float) -> None:
        if not (math.isfinite(loss) and loss <= DIVERGED * max(abs(first), 1)):
            raise AgentFailed(
                f"Training diverged: the loss went from {first:.3g} to {loss:.3g}. The agent keeps "
                "its last good weights and every reward. Lower learning_rate."
            )

    def layer(self, arms: Sequence[str]) -> Tensor:
        return torch.tensor(np.array([self.outputs[arm] for arm in arms]), dtype=torch.float32)

    def make_optimizer(self, layer: Tensor) -> torch.optim.Optimizer:
        """A fresh Adam for each phase. The word embeddings may have a rate of their own."""
        config = self.config
        words, others = self.encoder.words_and_other_weights()
        groups: list[dict[str, object]] = [
            {"params": [*others, layer]},
            {"params": words, "lr": config.word_learning_rate or config.learning_rate},
        ]
        return torch.optim.Adam(
            groups, config.learning_rate, weight_decay=config.weight_decay, fused=True
        )

    def count_steps(self, n_new: int, n_texts: int) -> int:
        """`max_steps`, or enough for `passes` passes over the samples that are new."""
        config = self.config
        if config.passes is None:
            return config.max_steps or 0
        n_steps = max(1, math.ceil(config.passes * n_new / min(config.batch_size, n_texts)))
        return min(n_steps, config.max_steps or n_steps)

    def batches(self, n_texts: int) -> Iterator[list[int]]:
        """The rows of full batches, from one shuffle of the texts after another."""
        size = min(self.config.batch_size, n_texts)
        while True:
            order = self.rng.permutation(n_texts)
            yield from order[: n_texts - n_texts % size].reshape(-1, size).tolist()
