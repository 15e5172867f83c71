"""A `Bandit` and its log, kept in step. The log is the truth, and the bandit is a fit to it."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from nlbandit.bandit import Bandit, Sample
from nlbandit.checks import Id
from nlbandit.config import ask, generator
from nlbandit.errors import BanditError
from nlbandit.live import confidence
from nlbandit.live.format1 import keep_stored_prior
from nlbandit.live.log import Decision, Entry, Log, as_array, compact
from nlbandit.protocols import Belief, Floats, TrainableEncoder
from nlbandit.trainer import Checkpoint, Phase, Trainer, copy_weights

DRIFT_PROBE = 32  # the latest texts, on which a phase's drift is measured


class LoggedBandit:
    """A new sample goes to both. Any other edit goes to the log, and the bandit is refitted.

    Between such an edit and the refit, the bandit is `stale`. No call leaves it so, unless the
    refit itself failed. Then the next call tries again.
    """

    def __init__(self, bandit: Bandit, records: dict[str, Any]) -> None:
        self.bandit = bandit
        self.stale = False
        self.log = Log()
        self.log.set(
            config=bandit.config.model_dump(mode="json"),
            seed=bandit.seed,
            parts=records,
            parts_get_seeds=True,
            arms=bandit.descriptions,
            anchors=bandit.anchors,
            exploration=bandit.rng.bit_generator.state,
        )
        self._store_embeddings()
        self.log.commit()

    def transact(self, work: Callable[[], Any]) -> Any:
        """Do all of `work` or none of it."""

        def from_fit_to_fit() -> Any:
            self.refit_if_stale()
            result = work()
            self.refit_if_stale()  # within the call, so that a head that fails undoes the edit
            return result

        try:
            return self.log.transact(from_fit_to_fit)
        except BaseException:
            self._refit_after_failure()
            raise

    def mark_stale(self) -> None:
        self._stale_if_undone()
        self.stale = True

    def refit_if_stale(self) -> None:
        if self.stale:
            self.refit()
            if self.bandit.tuned_at != self.log.state["tuned"]:
                self._stale_if_undone()
                self.log.set(tuned=self.bandit.tuned_at)

    def refit(self) -> None:
        """Set the bandit to what the log says, and have it rebuild its head."""
        self.stale = True
        self._copy_log_to_bandit()
        self.bandit.rebuild()
        self.stale = False

    def beliefs(self, embeddings: Floats, with_sd: bool = False) -> list[Belief]:
        bandit = self.bandit
        with self._asking_the_head():
            return ask.beliefs(bandit.head, bandit.policy, embeddings, len(bandit.arms), with_sd)

    def means(self, embedding: Floats) -> Floats:
        with self._asking_the_head():
            return ask.means(self.bandit.head, embedding[None], len(self.bandit.arms))[0]

    def implied_rewards(self, arm: str, reward: float) -> dict[str, float]:
        # A removed arm may have been the right one.
        return self.bandit.implied_rewards(
            arm, reward, has_removed_arms=bool(self.log.state["removed"])
        )

    def learn(self, text: str, rewards: dict[str, float], embedding: Floats) -> int:
        """Add one sample to the log and to the bandit. Returns its number."""
        sample = Sample(text, rewards, compact(embedding))
        if hasattr(self.bandit.schedule, "watch"):  # it is shown the errors of a fitted head
            self.refit_if_stale()
        self._stale_if_undone()
        if not self.stale:
            with self._schedule_may_remember():
                self.bandit.learn(sample)
        self._judge_last_phase(sample)
        return self.log.add_sample(sample)

    def record_outcome(self, decision: Decision, embedding: Floats) -> None:
        """Store a decision's reward and any correction, and make its samples say the same."""
        log = self.log
        entry = log.find(decision.id)
        numbers = list(entry.samples)
        lessons = self._lessons(decision)
        for number, rewards in zip(numbers, lessons, strict=False):
            if log.samples[number].rewards != rewards:
                log.put("samples", number, log.samples[number]._replace(rewards=rewards))
                self.mark_stale()
        if len(numbers) > len(lessons):
            log.drop_samples(numbers[len(lessons) :])
            self.mark_stale()
        for rewards in lessons[len(numbers) :]:
            numbers.append(self.learn(decision.text, rewards, embedding))
        taught = tuple(numbers[: len(lessons)])
        log.put_entry(Entry(decision, samples=taught, sampled=entry.sampled))
        if entry.decision.reward is None:
            confidence.count_reward(log)

    def tune(self) -> None:
        self.refit_if_stale()
        self._stale_if_undone()
        if self.bandit.tune():
            self._store_tuning()

    def forget(self, ids: list[Id], texts: set[str]) -> list[str]:
        """Returns the texts dropped. The head is refitted only if it had learned from one."""
        log = self.log
        n_samples = len(log.samples)
        n_tunings = len(log.state["tunings"])
        dropped = log.forget(ids, texts)
        if len(log.samples) < n_samples:
            self.mark_stale()
            self.refit_if_stale()
            confidence.refit(log)
        if len(log.state["tunings"]) < n_tunings and self.bandit.settings:
            self._store_tuning()
        return dropped

    def due(self) -> bool:
        with self._schedule_may_remember():
            return self.bandit.due()

    def train(self) -> Phase | None:
        """Have the bandit run a phase, and store all that it changed."""
        bandit = self.bandit
        log = self.log
        self._stale_if_undone()
        if bandit.trainer:
            log.undo.append(Checkpoint(bandit.trainer).restore)
        log.set(last_phase=len(log.samples))
        before = [sample.embedding for sample in bandit.samples[-DRIFT_PROBE:]]
        phase = bandit.train()
        if phase:
            after = [sample.embedding for sample in bandit.samples[-DRIFT_PROBE:]]
            phase.drift = _drift(np.array(before, float), np.array(after))
            log.put("phases", len(log.phases), phase)
            self._store_weights()
            self._store_embeddings()
        return phase

    def set_arms(self, descriptions: dict[str, str]) -> None:
        """Embed the descriptions that are new, and drop those that are gone."""
        log = self.log
        wanted = [*descriptions.values(), *log.state["anchors"]]
        known = log.arrays_under("description/")
        missing = [text for text in wanted if text not in known]
        known |= zip(missing, map(compact, self.bandit.embed(missing)), strict=True)
        log.replace_arrays("description/", {text: known[text] for text in wanted})
        if len(descriptions) != len(log.state["arms"]):
            log.set(prior_reward=None)
        log.set(arms=descriptions)
        log.set(removed=[arm for arm in log.state["removed"] if arm not in descriptions])
        self.mark_stale()
        self._copy_log_to_bandit()

    def rename_output(self, old: str, new: str) -> None:
        trainer = self.bandit.trainer
        if trainer and old in trainer.outputs:
            outputs = dict(trainer.outputs)
            outputs.setdefault(new, outputs.pop(old))
            self._assign(trainer, "outputs", outputs)
            self._store_trainer(trainer)

    def set_part(self, role: str, part: Any, record: dict[str, Any] | None) -> None:
        """Replace one of the bandit's parts. A new encoder needs `change_embeddings` after it."""
        self._assign(self.bandit, role, part)
        records = self.log.state["parts"] | {role: record}
        self.log.set(parts={role: record for role, record in records.items() if record})
        self.log.set(replaced=sorted({*self.log.state.get("replaced", []), role}))
        if role == "head":
            self.mark_stale()
        if role == "schedule":
            has_memory = hasattr(part, "watch") and hasattr(part, "state")
            self.log.set(schedule=_as_stored(part) if has_memory else None)
        if role == "encoder":
            self._train_new_encoder()

    def change_embeddings(self) -> None:
        """Embed everything again, for an encoder that embeds differently."""
        self.mark_stale()
        self.bandit.embed_again()
        self._store_embeddings()
        if self.bandit.trainer:  # the outputs were fitted to the old embeddings
            self.bandit.trainer.outputs = {}
            self._store_trainer(self.bandit.trainer)
        else:
            self.log.set(trainer=None)

    def restore_trainer(self) -> None:
        trainer = self.bandit.trainer
        stored = self.log.state.get("trainer")
        if trainer and stored:
            trainer.rng.bit_generator.state = stored["rng"]
            trainer.outputs = {arm: np.array(row) for arm, row in stored["outputs"].items()}

    def _lessons(self, decision: Decision) -> list[dict[str, float]]:
        """The rewards of each sample that a decision teaches: its own, then a correction's."""
        entry = self.log.find(decision.id)
        if entry.samples and decision.reward == entry.decision.reward:
            own = self.log.samples[entry.samples[0]].rewards  # as implied by the arms of its day
        else:
            own = self.implied_rewards(decision.arm, decision.reward or 0.0)
        if decision.right_arm is None or decision.right_arm == decision.arm:
            return [own]
        implied = self.implied_rewards(decision.right_arm, 1.0)
        correction = {arm: reward for arm, reward in implied.items() if arm not in own}
        return [own, correction] if correction else [own]

    def _copy_log_to_bandit(self) -> None:
        bandit = self.bandit
        log = self.log
        bandit.descriptions = log.state["arms"]
        bandit.anchors = log.state["anchors"]
        bandit.description_embeddings = log.arrays_under("description/")
        bandit.width = len(bandit.description_embeddings[bandit.anchors[0]])
        bandit.samples = list(log.samples.values())
        bandit.phases = list(log.phases.values())
        bandit.last_phase = log.state["last_phase"]
        bandit.tuned_at = log.state["tuned"]
        keep_stored_prior(bandit.head, log)

    def _store_tuning(self) -> None:
        tuning = {"after": len(self.log.samples), **self.bandit.settings}
        self.log.set(tuned=self.bandit.tuned_at, tunings=[*self.log.state["tunings"], tuning])

    def _store_embeddings(self) -> None:
        bandit = self.bandit
        log = self.log
        described = {text: compact(z) for text, z in bandit.description_embeddings.items()}
        log.replace_arrays("description/", described)
        for number, sample in zip(list(log.samples), bandit.samples, strict=True):
            log.put("samples", number, sample._replace(embedding=compact(sample.embedding)))
        bandit.samples = list(log.samples.values())  # the compact ones, so that both share them
        # A reward that is still to come must meet the new embedding, so the old one goes.
        for entry in list(log.entries.values()):
            if entry.embedding is not None:
                log.put_entry(entry._replace(embedding=None))

    def _store_weights(self) -> None:
        trainer = self.bandit.trainer
        if trainer is None:
            return
        if not self.log.arrays_under("pretrained/"):
            self.log.replace_arrays("pretrained/", _as_arrays(trainer.pretrained))
        self.log.replace_arrays("model/", _as_arrays(copy_weights(trainer.encoder.model)))
        self._store_trainer(trainer)

    def _store_trainer(self, trainer: Trainer) -> None:
        outputs = {arm: row.tolist() for arm, row in trainer.outputs.items()}
        self.log.set(trainer={"rng": trainer.rng.bit_generator.state, "outputs": outputs})

    def _train_new_encoder(self) -> None:
        """Later phases train the new encoder, and the log holds its weights and not the old."""
        bandit = self.bandit
        trainer = None
        if isinstance(bandit.encoder, TrainableEncoder):
            trainer = Trainer(bandit.encoder, bandit.config, generator(bandit.seed, "training"))
        self._assign(bandit, "trainer", trainer)
        self.restore_trainer()
        self.log.replace_arrays("pretrained/", {})
        self.log.replace_arrays("model/", {})
        if self.log.phases:
            self._store_weights()

    def _judge_last_phase(self, sample: Sample) -> None:
        """Add a new sample to the last phase's loss on samples that it did not train on."""
        bandit = self.bandit
        if not (self.log.phases and bandit.trainer):
            return
        losses = bandit.trainer.loss(sample.embedding[None], bandit.targets([sample]), bandit.arms)
        if not len(losses):
            return
        last = len(self.log.phases) - 1
        phase = self.log.phases[last]
        total = (phase.next_loss or 0) * phase.n_next + float(losses.sum())
        # In place, for those who hold the phase that `train` returned.
        self._assign(phase, "n_next", phase.n_next + len(losses))
        self._assign(phase, "next_loss", total / phase.n_next)
        self.log.put("phases", last, phase)

    def _assign(self, owner: Any, attribute: str, value: Any) -> None:
        """An assignment that is undone if the call fails."""
        self.log.undo.append(partial(setattr, owner, attribute, getattr(owner, attribute)))
        setattr(owner, attribute, value)

    def _stale_if_undone(self) -> None:
        """A head cannot take back what it has learned, so undoing that means a refit."""
        self.log.undo.append(partial(setattr, self, "stale", True))

    def _refit_after_failure(self) -> None:
        with suppress(Exception), self.log.locked():  # the first error is the one to report
            if self.stale:
                self.refit()

    @contextmanager
    def _asking_the_head(self) -> Iterator[None]:
        """A head may put off its work until it is asked, and so be left half done by Ctrl-C."""
        if self.stale:
            self.refit()
        try:
            yield
        except BanditError:  # only its answer was wrong
            raise
        except BaseException:
            self.stale = True
            self._refit_after_failure()
            raise

    @contextmanager
    def _schedule_may_remember(self) -> Iterator[None]:
        """A schedule that watches has a memory, which is stored, and undone with the call."""
        schedule: Any = self.bandit.schedule
        watches = hasattr(schedule, "watch")
        if watches:
            memory = getattr(schedule, "__dict__", {})
            before = {name: copy(value) for name, value in memory.items()}
            self.log.undo.append(partial(memory.update, before))
        yield
        if watches and hasattr(schedule, "state"):
            self.log.set(schedule=_as_stored(schedule))


def _as_stored(schedule: Any) -> Any:
    """A schedule's state as it will be read back."""
    state = schedule.state()
    try:
        return json.loads(json.dumps(state, default=lambda array: np.array(array, float).tolist()))
    except (TypeError, ValueError) as error:
        name = type(schedule).__name__
        raise BanditError(f"The schedule {name} must give JSON from `state`: {error}.") from None


def _as_arrays(weights: dict[str, Any]) -> dict[str, Any]:
    return {key: as_array(tensor) for key, tensor in weights.items()}


def _drift(before: Floats, after: Floats) -> float:
    moved = np.linalg.norm(after - before, axis=1).sum()
    length = np.linalg.norm(before, axis=1).sum()
    return float(moved / max(length, 1e-12))
