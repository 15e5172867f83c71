"""The learning loop: rewards update the head, and now and then retrain the encoder under it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nlbandit.config import Config
from nlbandit.encoder import TransformerEncoder
from nlbandit.errors import BanditError
from nlbandit.head import BayesianHead
from nlbandit.protocols import Encoder, Floats, Head, TrainableEncoder
from nlbandit.trainer import Trainer

DRIFT_PROBE = 32  # the latest texts, on which a phase's drift is measured


class Sample(NamedTuple):
    """A text and what it paid: one arm's reward, or more where a label or an assumption tells."""

    text: str
    rewards: dict[str, float]


@dataclass
class Phase:
    """What one training phase did, and how its network then fared on samples it had not seen."""

    after: int
    losses: list[float]
    window_loss: float
    drift: float  # mean distance that an embedding moved, as a share of its length
    next_loss: float | None = None
    n_next: int = 0


class Learner:
    """Keeps the head equal to a fit of all samples, under the encoder's present weights."""

    def __init__(
        self,
        arms: dict[str, str],
        config: Config,
        encoder: Encoder,
        head: Head,
        rng: np.random.Generator,
    ) -> None:
        self.arms, self.config, self.encoder, self.head = arms, config, encoder, head
        # Priors are centred on the first arms, so that a later arm moves no other's prior.
        self.anchors = list(arms.values())
        self.samples: list[Sample] = []
        self.phases: list[Phase] = []
        self.last_phase = 0
        trainable = isinstance(encoder, TrainableEncoder)
        self.trainer = Trainer(encoder, config, rng) if trainable else None  # type: ignore[arg-type]
        self.head.reset(self.priors())

    def embed(self, texts: Sequence[str]) -> Floats:
        embeddings = np.asarray(self.encoder.embed(texts), dtype=float)
        if embeddings.ndim != 2 or len(embeddings) != len(texts):
            raise BanditError(f"The encoder gave shape {embeddings.shape} for {len(texts)} texts.")
        if not np.isfinite(embeddings).all():
            raise BanditError("The encoder gave NaN or infinity.")
        return embeddings

    def will_reread(self, texts: Sequence[str]) -> None:
        if isinstance(self.encoder, TransformerEncoder):
            self.encoder.tokens.keep(texts)

    def priors(self) -> Floats:
        """Each arm's prior mean weights: its description's embedding, centred and scaled."""
        descriptions = list(self.arms.values())
        described = self.embed(descriptions)
        if not self.config.prior_scale:
            return np.zeros_like(described)
        anchors = described if self.anchors == descriptions else self.embed(self.anchors)
        return self.config.prior_scale * (described - anchors.mean(axis=0))

    def learn(self, samples: Sequence[Sample], embeddings: Floats) -> None:
        targets = self.targets(samples)
        fit(self.head, embeddings, targets)
        self.samples += samples
        if self.phases and self.trainer:
            phase, losses = self.phases[-1], self.trainer.loss(embeddings, targets, list(self.arms))
            if len(losses):
                total = (phase.next_loss or 0) * phase.n_next + float(losses.sum())
                phase.n_next += len(losses)
                phase.next_loss = total / phase.n_next

    def train(self) -> Phase | None:
        """Run a phase on the window, then rebuild the head from all samples, embedded anew."""
        if self.trainer is None:
            raise BanditError("This encoder cannot be trained: it lacks `model` or `batches`.")
        if not (self.config.max_steps or self.config.passes):
            raise BanditError("A training phase needs max_steps or passes in the config.")
        # A phase that fails counts as run, or every later reward would set it off again.
        n_new, self.last_phase = len(self.samples) - self.last_phase, len(self.samples)
        samples = [sample for sample in self.samples if sample.rewards.keys() & self.arms.keys()]
        if not samples:
            return None
        texts, targets, arms = [s.text for s in samples], self.targets(samples), list(self.arms)
        window, probe = slice(-(self.config.window_size or 0), None), slice(-DRIFT_PROBE, None)
        self.will_reread(texts)
        before = self.embed(texts[probe])
        if True:
            self.trainer.start(arms, self.head, width=before.shape[1])
            losses = self.trainer.fit(texts[window], targets[window], arms, n_new)
            embeddings = np.asarray(self.encoder.embed(texts), dtype=float)
            window_loss = float(self.trainer.loss(embeddings[window], targets[window], arms).mean())
            self.trainer.check(window_loss, first=losses[0])
            priors = self.priors()
        self.head.reset(priors)
        fit(self.head, embeddings, targets)
        moved, length = (np.linalg.norm(z, axis=1) for z in (embeddings[probe] - before, before))
        drift = float(moved.sum() / max(length.sum(), 1e-12))
        self.phases.append(Phase(len(self.samples), losses, window_loss, drift))
        return self.phases[-1]

    def add_arm(self, name: str, description: str) -> None:
        self.arms[name] = description
        if not isinstance(self.head, BayesianHead):
            return self.rebuild()
        self.head.add_arm(self.priors()[-1])
        # An arm that comes back finds its old rewards, as it would at the next rebuild.
        self._refit([Sample(t, {name: paid[name]}) for t, paid in self.samples if name in paid])

    def remove_arm(self, name: str) -> None:
        position = list(self.arms).index(name)
        del self.arms[name]
        if isinstance(self.head, BayesianHead):
            self.head.remove_arm(position)
        else:
            self.rebuild()

    def rebuild(self) -> None:
        self.head.reset(self.priors())
        self._refit(self.samples)

    def targets(self, samples: Sequence[Sample]) -> Floats:
        """Rewards as (samples, arms), with NaN wherever unknown."""
        column = {arm: position for position, arm in enumerate(self.arms)}
        targets = np.full((len(samples), len(column)), np.nan)
        for row, sample in enumerate(samples):
            for arm in sample.rewards.keys() & column.keys():
                targets[row, column[arm]] = sample.rewards[arm]
        return targets

    def _refit(self, samples: Sequence[Sample]) -> None:
        if samples:
            fit(self.head, self.embed([sample.text for sample in samples]), self.targets(samples))


def fit(head: Head, embeddings: Floats, targets: Floats) -> None:
    """Update a head with every known reward in `targets`."""
    rows, arms = np.nonzero(np.isfinite(targets))
    if len(rows):
        head.update(embeddings[rows], arms, targets[rows, arms])
