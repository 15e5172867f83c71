"""A phase's gradient steps: fit the encoder, through a linear output per arm, to the rewards."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from nlbandit.beliefs import means
from nlbandit.config import Config
from nlbandit.config.own_parts import wrong_answer
from nlbandit.errors import AgentFailed
from nlbandit.protocols import Floats, Head, TrainableEncoder

# A loss this many times the phase's first is taken for divergence. Layer norm keeps a ruined
# network finite, so waiting for NaN is not enough.
DIVERGED = 100


@dataclass
class Phase:
    """What one training phase did. `NeuralLinear` fills in the last three."""

    after: int  # samples
    losses: list[float]  # of each step's batch
    window_loss: float  # after the last step
    drift: float = math.nan  # how far the latest embeddings moved, as a share of their length
    next_loss: float | None = None  # on the `n_next` rewards that came afterwards
    n_next: int = 0


class Trainer:
    """The outputs only carry a gradient to the encoder. Decisions are always the head's.

    `targets` are (samples, arms), with NaN wherever the reward is unknown.
    """

    def __init__(self, encoder: TrainableEncoder, config: Config, rng: np.random.Generator) -> None:
        self.encoder = encoder
        self.config = config
        self.rng = rng
        self.outputs: dict[str, Floats] = {}  # an arm's weights, then its bias
        self.pretrained = {} if config.warm_start else copy_weights(encoder.model)

    def start(self, arms: Sequence[str], head: Head, width: int) -> None:
        """Set the weights that a phase starts from. In the original, those that the last left."""
        if not self.config.warm_start:
            self.encoder.model.load_state_dict(self.pretrained, strict=False)
            self.outputs = {}
        for arm in arms:
            if arm not in self.outputs:  # PyTorch's default for a linear layer
                self.outputs[arm] = self.rng.uniform(-1, 1, width + 1) / width**0.5
        if self.config.output_from_head:
            # The head's mean is affine: the origin gives its bias, the unit vectors its weights.
            bias = means(head, np.zeros((1, width)), len(arms))
            weights = means(head, np.eye(width), len(arms)) - bias
            if self.config.loss == "log":  # near one half, logit(p) is 4 (p − ½)
                weights = 4 * weights
                bias = 4 * (bias - 0.5)
            self.outputs |= zip(arms, np.vstack([weights, bias]).T, strict=True)

    def fit(
        self, texts: Sequence[str], targets: Floats, arms: Sequence[str], n_new: int
    ) -> list[float]:
        """Take a phase's steps on the given window, and return each step's loss."""
        config = self.config
        encoder_weights = list(self.encoder.model.parameters())
        output = self._output(arms).to(encoder_weights[0].device).requires_grad_()
        rewards = torch.tensor(targets, dtype=torch.float32, device=output.device)
        n_steps = self._count_steps(n_new, len(texts))
        optimizer = self.make_optimizer(output)
        rate = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: 1 - step / n_steps if config.learning_rate_decay else 1
        )
        losses: list[float] = []
        for _, batch in zip(range(n_steps), self._batches(len(texts)), strict=False):
            optimizer.zero_grad(set_to_none=False)
            losses.append(self.backward([texts[i] for i in batch], rewards[batch], output))
            self.check(losses[-1], first=losses[0])
            if config.early_stop_loss is not None and losses[-1] < config.early_stop_loss:
                break
            if config.gradient_clip is not None:
                torch.nn.utils.clip_grad_norm_([*encoder_weights, output], config.gradient_clip)
            optimizer.step()
            rate.step()
        self.outputs |= zip(arms, output.detach().cpu().numpy().astype(float), strict=True)
        return losses

    def backward(self, texts: Sequence[str], rewards: torch.Tensor, output: torch.Tensor) -> float:
        """Add up one batch's gradient, a few texts at a time, and return its mean loss."""
        n_known = int(rewards.isfinite().sum())
        total = 0.0
        with torch.enable_grad():
            for rows, embeddings in self._embed_with_gradient(texts, width=output.shape[1] - 1):
                loss = self._losses(embeddings, output, rewards[rows]).sum() / n_known
                loss.backward()
                total += loss.item()
        return total

    def loss(self, embeddings: Floats, targets: Floats, arms: Sequence[str]) -> Floats:
        """The training loss on each known reward of an arm that has an output."""
        trained = [arm in self.outputs for arm in arms]
        if not any(trained):
            return np.empty(0)
        output = self._output([arm for arm in arms if arm in self.outputs]).double()
        rewards = torch.tensor(targets[:, trained])
        return self._losses(torch.tensor(embeddings).double(), output, rewards).numpy()

    @staticmethod
    def check(loss: float, first: float) -> None:
        if not (math.isfinite(loss) and loss <= DIVERGED * max(first, 1)):
            raise AgentFailed(
                f"Training diverged: the loss went from {first:.3g} to {loss:.3g}. The agent keeps "
                "its last good weights and every reward. Lower learning_rate."
            )

    def make_optimizer(self, output: torch.Tensor) -> torch.optim.Optimizer:
        """A fresh Adam for each phase. The word embeddings may have a rate of their own."""
        config = self.config
        words, rest = _split_off_words(self.encoder.model)
        groups: list[dict[str, object]] = [
            {"params": [*rest, output]},
            {"params": words, "lr": config.word_learning_rate or config.learning_rate},
        ]
        return torch.optim.Adam(
            groups, config.learning_rate, weight_decay=config.weight_decay, fused=True
        )

    def _embed_with_gradient(
        self, texts: Sequence[str], width: int
    ) -> Iterator[tuple[list[int], torch.Tensor]]:
        """The encoder's batches, checked, since it may be a user's own."""
        expected = f"each position once, with tensors of width {width} that have a gradient,"
        covered: list[int] = []
        for batch in self.encoder.batches(texts):
            match batch:
                case (rows, torch.Tensor(requires_grad=True) as z) if z.shape == (len(rows), width):
                    covered += map(int, rows)
                    yield rows, z
                case _:
                    raise wrong_answer("encoder", self.encoder, "batches", expected, batch)
        if sorted(covered) != list(range(len(texts))):
            raise wrong_answer("encoder", self.encoder, "batches", expected, covered)

    def _losses(self, z: torch.Tensor, output: torch.Tensor, rewards: torch.Tensor) -> torch.Tensor:
        """Only the outputs of arms whose reward is known have a loss."""
        known = rewards.isfinite()
        predicted = F.linear(z, output[:, :-1], output[:, -1])[known]
        loss = F.mse_loss if self.config.loss == "mse" else F.binary_cross_entropy_with_logits
        return loss(predicted, rewards[known], reduction="none")

    def _output(self, arms: Sequence[str]) -> torch.Tensor:
        return torch.tensor(np.array([self.outputs[arm] for arm in arms]), dtype=torch.float32)

    def _count_steps(self, n_new: int, n_window: int) -> int:
        config = self.config
        if config.passes is None:
            return config.max_steps or 0
        n_steps = max(1, math.ceil(config.passes * n_new / min(config.batch_size, n_window)))
        return min(n_steps, config.max_steps or n_steps)

    def _batches(self, n_window: int) -> Iterator[list[int]]:
        """Full batches from one shuffle of the window after another."""
        size = min(self.config.batch_size, n_window)
        while True:
            order = self.rng.permutation(n_window)
            yield from order[: n_window - n_window % size].reshape(-1, size).tolist()


class Checkpoint:
    """All that a phase changes in a `Trainer` and its encoder, as it is now."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._weights = copy_weights(trainer.encoder.model)
        self._outputs = dict(trainer.outputs)
        self._rng = trainer.rng.bit_generator.state

    def restore(self) -> None:
        self._trainer.encoder.model.load_state_dict(self._weights, strict=False)
        self._trainer.outputs = dict(self._outputs)
        self._trainer.rng.bit_generator.state = self._rng


def copy_weights(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """A copy of all that a phase can change: the buffers, and the weights that train."""
    return {
        key: value.detach().clone()
        for key, value in model.state_dict(keep_vars=True).items()
        if value.requires_grad or not isinstance(value, torch.nn.Parameter)
    }


def _split_off_words(model: Any) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    """The weights that train: the table of word embeddings, if it is one of them, and the rest."""
    has_words = hasattr(model, "get_input_embeddings")
    table: Any = model.get_input_embeddings().weight if has_words else None
    trained = [weights for weights in model.parameters() if weights.requires_grad]
    words = [weights for weights in trained if weights is table]
    rest = [weights for weights in trained if weights is not table]
    for weights in words:  # its sparse gradients then add up in a dense one, which Adam needs
        weights.grad = torch.zeros_like(weights)
    return words, rest
