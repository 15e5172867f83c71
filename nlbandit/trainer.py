"""One training phase: fit the encoder, through a linear output per arm, to the rewards seen."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from nlbandit.config import Config
from nlbandit.errors import BanditError
from nlbandit.protocols import Floats, Head, TrainableEncoder

# A loss this many times the phase's first is taken for divergence. Layer norm keeps a ruined
# network finite, so waiting for NaN is not enough.
DIVERGED = 100


class Trainer:
    """`targets` are always (samples, arms), with NaN wherever the reward is unknown."""

    def __init__(self, encoder: TrainableEncoder, config: Config, rng: np.random.Generator) -> None:
        self.encoder, self.config, self.rng = encoder, config, rng
        self.outputs: dict[str, Floats] = {}  # an arm's weights, then its bias
        self.pretrained = {} if config.warm_start else self.weights()

    def state(self) -> dict[str, Any]:
        outputs = {arm: row.tolist() for arm, row in self.outputs.items()}
        return {"rng": self.rng.bit_generator.state, "outputs": outputs}

    def restore(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        self.outputs = {arm: np.array(row) for arm, row in state["outputs"].items()}

    def start(self, arms: Sequence[str], head: Head, width: int) -> None:
        """Set the weights that a phase starts from."""
        if not self.config.warm_start:
            self.encoder.model.load_state_dict(self.pretrained, strict=False)
            self.outputs = {}
        for arm in arms:
            if arm not in self.outputs:  # PyTorch's default for a linear layer
                self.outputs[arm] = self.rng.uniform(-1, 1, width + 1) / width**0.5
        if self.config.output_from_head:
            # The head's mean is affine: the origin gives its bias, the unit vectors its weights.
            bias = head.mean(np.zeros((1, width)))
            weights = head.mean(np.eye(width)) - bias
            if self.config.loss == "log":  # near one half, logit(p) is 4 (p − ½)
                weights, bias = 4 * weights, 4 * (bias - 0.5)
            self.outputs |= zip(arms, np.vstack([weights, bias]).T, strict=True)

    def fit(
        self, texts: Sequence[str], targets: Floats, arms: Sequence[str], n_new: int
    ) -> list[float]:
        """Take a phase's steps on the given window, and return each step's loss."""
        config, model = self.config, self.encoder.model
        device = next(model.parameters()).device
        output = self._output(arms).to(device).requires_grad_()
        rewards = torch.tensor(targets, dtype=torch.float32, device=device)
        optimizer = self._adam(output)
        steps = self._steps(n_new, len(texts))
        rate = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: 1 - step / steps if config.learning_rate_decay else 1
        )
        losses: list[float] = []
        for _, batch in zip(range(steps), self._batches(len(texts)), strict=False):
            optimizer.zero_grad(set_to_none=False)
            losses.append(self.backward([texts[i] for i in batch], rewards[batch], output))
            self.check(losses[-1], first=losses[0])
            if config.early_stop_loss is not None and losses[-1] < config.early_stop_loss:
                break
            if config.gradient_clip is not None:
                torch.nn.utils.clip_grad_norm_([*model.parameters(), output], config.gradient_clip)
            optimizer.step()
            rate.step()
        self.outputs |= zip(arms, output.detach().cpu().numpy().astype(float), strict=True)
        return losses

    def backward(self, texts: Sequence[str], rewards: torch.Tensor, output: torch.Tensor) -> float:
        """Add up one batch's gradient, a few texts at a time, and return its mean loss."""
        total, known = 0.0, int(rewards.isfinite().sum())
        with torch.enable_grad():
            for rows, embeddings in self.encoder.batches(texts):
                loss = self._losses(embeddings, output, rewards[rows]).sum() / known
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
            raise BanditError(
                f"Training diverged: the loss went from {first:.3g} to {loss:.3g}. The agent keeps "
                "its last good weights and every reward. Lower learning_rate."
            )

    def _losses(self, z: torch.Tensor, output: torch.Tensor, rewards: torch.Tensor) -> torch.Tensor:
        known = rewards.isfinite()
        predicted = F.linear(z, output[:, :-1], output[:, -1])[known]
        loss = F.mse_loss if self.config.loss == "mse" else F.binary_cross_entropy_with_logits
        return loss(predicted, rewards[known], reduction="none")

    def _output(self, arms: Sequence[str]) -> torch.Tensor:
        return torch.tensor(np.array([self.outputs[arm] for arm in arms]), dtype=torch.float32)

    def _steps(self, n_new: int, n_window: int) -> int:
        config = self.config
        if config.passes is None:
            return config.max_steps or 0
        steps = max(1, math.ceil(config.passes * n_new / min(config.batch_size, n_window)))
        return min(steps, config.max_steps or steps)

    def _batches(self, n_window: int) -> Iterator[list[int]]:
        """Full batches from one shuffle of the window after another."""
        size = min(self.config.batch_size, n_window)
        while True:
            order = self.rng.permutation(n_window)
            yield from order[: n_window - n_window % size].reshape(-1, size).tolist()

    def _adam(self, output: torch.Tensor) -> torch.optim.Adam:
        config, model = self.config, self.encoder.model
        find_words = getattr(model, "get_input_embeddings", None)
        trained = [p for p in model.parameters() if p.requires_grad]
        words = [p for p in trained if find_words and p is find_words().weight]
        for table in words:  # sparse gradients add up in a dense one, which Adam needs
            table.grad = torch.zeros_like(table)
        rest = [p for p in trained if not any(p is table for table in words)]
        groups: list[dict[str, object]] = [
            {"params": [*rest, output]},
            {"params": words, "lr": config.word_learning_rate or config.learning_rate},
        ]
        return torch.optim.Adam(
            groups, config.learning_rate, weight_decay=config.weight_decay, fused=True
        )

    def weights(self) -> dict[str, torch.Tensor]:
        """A copy of all that a phase can change: the buffers, and the weights that train."""
        state = self.encoder.model.state_dict(keep_vars=True)
        return {
            key: value.detach().clone()
            for key, value in state.items()
            if value.requires_grad or not isinstance(value, torch.nn.Parameter)
        }
