"""The trainer: gradient steps that teach the encoder which features of a text predict reward."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from nlbandit.config import Config
from nlbandit.errors import AgentFailed, BanditError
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
        self.pretrained = {} if config.warm_start else self.copy_weights()

    def restart(self) -> None:
        """Go back to the pretrained encoder, and to no layer."""
        self.encoder.model.load_state_dict(self.pretrained, strict=False)
        self.outputs = {}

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

    @torch.inference_mode(False)  # which turns gradients on, whatever the caller has set
    def fit(
        self, texts: Sequence[str], rewards: Floats, arms: Sequence[str], n_new: int
    ) -> list[float]:
        """Take one phase's gradient steps on these texts, and return each step's loss."""
        config = self.config
        encoder_weights = self.trained_weights()
        layer = self.layer(arms).requires_grad_()
        targets = self.tensor(rewards)
        n_steps = self.count_steps(n_new, len(texts))
        for table in self.word_table():
            table.grad = torch.zeros_like(table)  # its sparse gradients add up here, as Adam needs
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

    def backward(self, texts: Sequence[str], rewards: Tensor, layer: Tensor) -> float:
        """Add up one batch's gradient, and return its loss. A few texts at a time save memory."""
        n_known = int(rewards.isfinite().sum())
        total = 0.0
        compares_texts = type(self).batch_loss is not Trainer.batch_loss
        pieces = self.encoder.whole_batch if compares_texts else self.encoder.batches
        for rows, embeddings in pieces(texts):
            outputs = self.predict(embeddings, layer)
            loss = self.losses(outputs, rewards[rows]).sum() / n_known
            loss = loss + self.batch_loss(embeddings, rewards[rows])
            loss.backward()
            total += loss.item()
        return total

    def evaluate(self, embeddings: Floats, rewards: Floats, arms: Sequence[str]) -> Floats:
        """The loss on each known reward, without training."""
        outputs = self.predict(self.tensor(embeddings), self.layer(arms))
        return self.losses(outputs, self.tensor(rewards)).detach().cpu().numpy()

    def check(self, loss: float, first: float) -> None:
        if not (math.isfinite(loss) and loss <= DIVERGED * max(abs(first), 1)):
            raise AgentFailed(
                f"Training diverged: the loss went from {first:.3g} to {loss:.3g}. The agent keeps "
                "its last good weights and every reward. Lower learning_rate."
            )

    def layer(self, arms: Sequence[str]) -> Tensor:
        return self.tensor(np.array([self.outputs[arm] for arm in arms]))

    def tensor(self, array: Floats) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.encoder.device)

    def make_optimizer(self, layer: Tensor) -> torch.optim.Optimizer:
        """A fresh Adam for each phase. The word embeddings may have a rate of their own."""
        config = self.config
        words = self.word_table()
        others = [each for each in self.trained_weights() if not (words and each is words[0])]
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
            if config.max_steps is None:
                raise BanditError("A training phase needs max_steps or passes in the config.")
            return config.max_steps
        n_steps = max(1, math.ceil(config.passes * n_new / min(config.batch_size, n_texts)))
        return min(n_steps, config.max_steps or n_steps)

    def batches(self, n_texts: int) -> Iterator[list[int]]:
        """The rows of full batches, from one shuffle of the texts after another."""
        size = min(self.config.batch_size, n_texts)
        while True:
            order = self.rng.permutation(n_texts)
            yield from order[: n_texts - n_texts % size].reshape(-1, size).tolist()

    def trained_weights(self) -> list[Tensor]:
        return [weights for weights in self.encoder.model.parameters() if weights.requires_grad]

    def word_table(self) -> list[Tensor]:
        """The table of word embeddings, if the encoder has one that trains. Or else nothing."""
        model = self.encoder.model
        has_words = hasattr(model, "get_input_embeddings")
        table = model.get_input_embeddings().weight if has_words else None
        return [weights for weights in self.trained_weights() if weights is table]

    def copy_weights(self) -> dict[str, Tensor]:
        """A copy of all that a phase can change in the encoder: buffers, and weights that train."""
        model = self.encoder.model
        frozen = {id(weights) for weights in model.parameters() if not weights.requires_grad}
        tensors = model.state_dict(keep_vars=True).items()
        return {key: value.detach().clone() for key, value in tensors if id(value) not in frozen}
