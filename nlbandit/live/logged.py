"""The learning loop: rewards update the head, and now and then retrain the encoder under it."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from nlbandit.config import Config, generator
from nlbandit.errors import BanditError
from nlbandit.live.log import Decision, Entry, Log, Phase, Sample, as_array, compact
from nlbandit.live.transactions import Survivable
from nlbandit.policy import Beliefs, beliefs, decide
from nlbandit.protocols import Encoder, Floats, Head, Mask, Policy, Schedule, TrainableEncoder
from nlbandit.trainer import Trainer

DRIFT_PROBE = 32  # the latest texts, on which a phase's drift is measured
PIECE, ROWS = 20_000, 1000  # the most texts that the encoder, and the head, get at once


class Learner:
    """Keeps the head equal to a fit of the log's samples, under the encoder's present weights.

    Whatever is not one more sample marks the head stale, and it is fitted anew before its next use.
    """

    def __init__(
        self,
        log: Log,
        config: Config,
        encoder: Encoder,
        head: Head,
        policy: Policy,
        schedule: Schedule,
    ) -> None:
        self.log, self.config, self.encoder, self.schedule = log, config, encoder, schedule
        self.policy = policy
        self._head: Any = head
        self.stale, self.n_rewards, self._tuned = True, 0, 0
        self.trainer: Trainer | None = None
        if isinstance(encoder, TrainableEncoder):
            self.trainer = Trainer(encoder, config, generator(log.state["seed"], "training"))

    @property
    def arms(self) -> dict[str, str]:
        return self.log.state["arms"]

    @property
    def samples(self) -> list[Sample]:
        return list(self.log.samples.values())

    @property
    def head(self) -> Head:
        if self.stale:
            self._head.reset(self.priors())
            if self.log.state.get("prior_reward") is not None:  # format 1 stored it
                self._head.offset = self.log.state["prior_reward"]
            self.n_rewards = self._fit(self.samples)
            self._tuned = min(self.log.state["tuned"], self._tuning_point())
            if self._tuned:
                self._head.tune(self._tuned)
            self.stale = False
        return self._head

    def embed(self, texts: Sequence[str]) -> Floats:
        """One row per text. A repeated text is embedded once."""
        rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        distinct, pieces = list(rows), []
        for start in range(0, len(distinct) or 1, PIECE):
            piece = distinct[start : start + PIECE]
            pieces.append(z := np.asarray(self.encoder.embed(piece), dtype=float))
            if z.ndim != 2 or len(z) != len(piece):
                raise BanditError(f"The encoder gave shape {z.shape} for {len(piece)} texts.")
            if not np.isfinite(z).all():
                raise BanditError("The encoder gave NaN or infinity.")
        return np.concatenate(pieces)[[rows[text] for text in texts]]

    def beliefs(self, embeddings: Floats, needs_sd: bool | None = None) -> Iterator[Beliefs]:
        """What the head expects of each row. By default it has an sd if the policy needs one."""
        needs_sd = getattr(self.policy, "needs_sd", True) if needs_sd is None else needs_sd
        for start in range(0, len(embeddings), ROWS):
            head, self.stale = self.head, True  # a head may put off its work until it is asked
            rows, self.stale = beliefs(head, embeddings[start : start + ROWS], needs_sd), False
            yield from rows

    def means(self, embedding: Floats) -> Floats:
        return next(self.beliefs(embedding[None].astype(float), needs_sd=False)).mean

    def chances(self, rows: Iterable[Beliefs], allowed: Sequence[Mask]) -> Floats:
        """The policy's chance of picking each arm, (rows, arms)."""
        chances = np.zeros((len(allowed), len(self.arms)))
        for chance, row, mask in zip(chances, rows, allowed, strict=True):
            chance[mask] = decide(self.policy, row.among(mask), len(self.log.samples))[0]
        return chances

    def set_arms(self, arms: dict[str, str], again: bool = False) -> None:
        """Embed the descriptions that are new, or all `again`, and drop those that are gone."""
        log = self.log
        wanted, known = [*arms.values(), *log.state["anchors"]], log.under("description/")
        if missing := [text for text in wanted if again or text not in known]:
            for text, z in zip(missing, self.embed(missing), strict=True):
                log.put("arrays", f"description/{text}", compact(z))
        for text in known.keys() - wanted:
            log.drop("arrays", f"description/{text}")
        if len(arms) != len(self.arms):
            log.set(prior_reward=None)
        log.set(arms=arms)
        self.outdate()

    def priors(self) -> Floats:
        """Each arm's prior mean weights: its description's embedding, centred and scaled."""
        known = self.log.under("description/")
        described = np.array([known[text] for text in self.arms.values()], dtype=float)
        # Centred on the first arms, so that a later arm moves no other's prior.
        anchors = np.array([known[text] for text in self.log.state["anchors"]], dtype=float)
        return self.config.prior_scale * (described - anchors.mean(axis=0))

    def implied(self, arm: str, reward: float) -> dict[str, float]:
        """A reward, and what follows from it for the other arms."""
        only_two = len(self.arms) == 2 and not self.log.state["removed"]
        if self.config.one_right_arm and arm in self.arms and (reward == 1 or only_two):
            return dict.fromkeys(self.arms, 1 - reward) | {arm: reward}
        return {arm: reward}

    def settle(self, decision: Decision, embedding: Floats) -> None:
        """Make a decision's samples say what it now says: its reward, and any correction."""
        log, numbers = self.log, list(self.log.find(decision.id).samples)
        told = [self.implied(decision.arm, decision.reward or 0.0)]
        if numbers and decision.reward == log.find(decision.id).decision.reward:
            told = [log.samples[numbers[0]].rewards]  # as implied by the arms of its day
        if decision.right_arm not in (None, decision.arm):
            right = self.implied(str(decision.right_arm), 1.0)
            told += filter(None, [{arm: right[arm] for arm in right if arm not in told[0]}])
        for number, rewards in zip(numbers, told, strict=False):
            if log.samples[number].rewards != rewards:
                log.put("samples", number, log.samples[number]._replace(rewards=rewards))
                self.outdate()
        if numbers[len(told) :]:
            log.drop_samples(numbers[len(told) :])
            self.outdate()
        numbers += [self.learn(decision.text, new, embedding) for new in told[len(numbers) :]]
        log.enter(Entry(decision, samples=tuple(numbers[: len(told)])))

    def learn(self, text: str, rewards: dict[str, float], embedding: Floats) -> int:
        """Add one sample to the log and to the head. Returns its number."""
        sample = Sample(text, rewards, compact(embedding))
        if hasattr(self.schedule, "watch"):
            self._watch(sample)
        if self.log.phases and self.trainer:
            self._judge_last_phase(sample, self.trainer)
        self.log.undo.append(self._go_stale)
        if not self.stale:
            self.n_rewards += self._fit([sample])
        return self.log.append(sample)

    def outdate(self) -> None:
        self.log.undo.append(self._go_stale)
        self.stale = True

    def rebuild(self) -> None:
        self.outdate()
        self.catch_up()

    def catch_up(self) -> None:
        """Refit now if it is needed, so that a head that fails undoes the edit."""
        if self.head is not None and self._tuned != self.log.state["tuned"]:
            self.log.set(tuned=self._tuned)

    def tune(self) -> None:
        """Let the head choose its settings, if it can and the time has come."""
        self.catch_up()
        if (point := self._tuning_point()) > self._tuned:
            self.log.undo.append(self._go_stale)
            settings = {key: float(value) for key, value in self._head.tune(point).items()}
            tuning, self._tuned = {"after": len(self.log.samples), **settings}, point
            self.log.set(tuned=point, tunings=[*self.log.state["tunings"], tuning])

    def due(self, ahead: int = 0) -> bool:
        n_samples, last_phase = len(self.log.samples) + ahead, self.log.state["last_phase"]
        return n_samples > last_phase and self._ask_schedule("due", n_samples, last_phase)

    def train(self) -> Phase | None:
        """Run a phase on the window, then embed all samples anew."""
        log, trainer, arms = self.log, self.ready_trainer(), list(self.arms)
        n_new = len(log.samples) - log.state["last_phase"]
        log.set(last_phase=len(log.samples))
        samples = self.samples
        texts, targets = [sample.text for sample in samples], self.targets(samples)
        rows = np.flatnonzero(np.isfinite(targets).any(axis=1))  # not those of removed arms
        if not len(rows):
            return None
        window, probe = rows[-(self.config.window_size or 0) :], rows[-DRIFT_PROBE:]
        self.will_reread(texts)
        before, weights = self.embed([texts[row] for row in probe]), trainer.weights()
        log.undo += [self._go_stale, undo := partial(self._put_back, weights, trainer.state())]
        try:
            trainer.start(arms, self.head, width=before.shape[1])
            losses = trainer.fit([texts[row] for row in window], targets[window], arms, n_new)
            embeddings = self.embed(texts)
            window_loss = float(trainer.loss(embeddings[window], targets[window], arms).mean())
            trainer.check(window_loss, first=losses[0])
        except BanditError as error:
            undo()
            # It counts as run, or every later reward would set it off again.
            raise Survivable(error) from None
        self._record_weights(trainer, embeddings)
        moved, length = (np.linalg.norm(z, axis=1) for z in (embeddings[probe] - before, before))
        drift = float(moved.sum() / max(length.sum(), 1e-12))
        log.put("phases", len(log.phases), phase := Phase(len(texts), losses, window_loss, drift))
        self.catch_up()
        return phase

    def rename_output(self, old: str, new: str) -> None:
        if self.trainer and old in (state := self.trainer.state())["outputs"]:
            self.log.undo.append(partial(self.trainer.restore, self.trainer.state()))
            state["outputs"].setdefault(new, state["outputs"].pop(old))
            self.trainer.restore(state)
            self.log.set(trainer=state)

    def ready_trainer(self) -> Trainer:
        if self.trainer is None:
            raise BanditError("This encoder cannot be trained: it lacks `model` or `batches`.")
        if not (self.config.max_steps or self.config.passes):
            raise BanditError("A training phase needs max_steps or passes in the config.")
        return self.trainer

    def will_reread(self, texts: Sequence[str]) -> None:
        if hasattr(self.encoder, "keep"):
            self.encoder.keep(texts)

    def targets(self, samples: Sequence[Sample]) -> Floats:
        """Rewards as (samples, arms), with NaN wherever unknown."""
        targets = np.full((len(samples), len(self.arms)), np.nan)
        for row, arm, reward in self._rewards(samples):
            targets[row, arm] = reward
        return targets

    def _rewards(self, samples: Iterable[Sample]) -> list[tuple[int, int, float]]:
        column = {arm: position for position, arm in enumerate(self.arms)}
        known = ((row, *item) for row, s in enumerate(samples) for item in s.rewards.items())
        return sorted((row, column[arm], reward) for row, arm, reward in known if arm in column)

    def _fit(self, samples: Sequence[Sample]) -> int:
        if known := self._rewards(samples):
            rows, arms, rewards = map(np.array, zip(*known, strict=True))
            embeddings = np.array([samples[row].embedding for row in rows], dtype=float)
            self._head.update(embeddings, arms, rewards)
        return len(known)

    def _tuning_point(self) -> int:
        tunable = hasattr(self._head, "tuning_point")
        return self._head.tuning_point(self.n_rewards) if tunable else 0

    def _go_stale(self) -> None:
        self.stale = True

    def _watch(self, sample: Sample) -> None:
        errors = self.targets([sample]) - self.means(sample.embedding)
        if np.isfinite(errors).any():
            self._ask_schedule("watch", errors[np.isfinite(errors)])

    def _ask_schedule(self, method: str, *arguments: Any) -> Any:
        """A schedule that watches has a memory, which an undone call must not leave changed."""
        schedule: Any = self.schedule
        if not hasattr(schedule, "watch"):
            return schedule.due(*arguments)
        memory = getattr(schedule, "__dict__", {})
        self.log.undo.append(partial(memory.update, {k: copy(v) for k, v in memory.items()}))
        answer = getattr(schedule, method)(*arguments)
        if hasattr(schedule, "state"):
            self.log.set(schedule=schedule.state())
        return answer

    def _judge_last_phase(self, sample: Sample, trainer: Trainer) -> None:
        phase = self.log.phases[last := len(self.log.phases) - 1]
        losses = trainer.loss(sample.embedding[None], self.targets([sample]), list(self.arms))
        if len(losses):
            # In place, for those who hold the phase that `train` returned.
            self.log.undo.append(partial(vars(phase).update, vars(phase).copy()))
            total = (phase.next_loss or 0) * phase.n_next + float(losses.sum())
            phase.n_next += len(losses)
            phase.next_loss = total / phase.n_next
            self.log.put("phases", last, phase)

    def _record_weights(self, trainer: Trainer, embeddings: Floats) -> None:
        log = self.log
        first = {} if log.under("pretrained/") else trainer.pretrained
        for prefix, weights in [("pretrained", first), ("model", trainer.weights())]:
            for key, tensor in weights.items():
                log.put("arrays", f"{prefix}/{key}", as_array(tensor))
        log.set(trainer=trainer.state())
        for (number, sample), z in zip(list(log.samples.items()), embeddings, strict=True):
            log.put("samples", number, sample._replace(embedding=compact(z)))
        for entry in [entry for entry in log.entries.values() if entry.embedding is not None]:
            log.enter(entry._replace(embedding=None))
        self.set_arms(self.arms, again=True)

    def _put_back(self, weights: dict[str, Any], state: dict[str, Any]) -> None:
        trainer = self.ready_trainer()
        trainer.encoder.model.load_state_dict(weights, strict=False)
        trainer.restore(state)
