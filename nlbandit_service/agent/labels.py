"""Learn from texts with their right answers, and find out meanwhile how often it would be right."""

import zlib

import numpy as np

from nlbandit.protocols import Floats
from nlbandit_service.agent.refit import Fit
from nlbandit_service.judging import confidence
from nlbandit_service.store.database import Lesson

RIVALS = 4  # wrong arms that a label teaches: zeros for all would crowd a kernel's support
MANY = 1200  # labels. From so many on, even those would, so each teaches half as many.
TRIED = 400  # the last labels, which the head predicts before it learns from them
PIECE = 200  # texts that are embedded between two steps of the progress bar


def learn(fit: Fit, texts: list[str], labels: list[str], may_tune: bool) -> None:
    from tqdm.auto import tqdm

    # A file may be sorted by label. A checksum shuffles it, the same way however it was sorted.
    pairs = sorted(zip(texts, labels, strict=True), key=lambda pair: zlib.crc32(pair[0].encode()))
    coming = [(text, {label: 1.0}) for text, label in pairs]
    lessons: list[Lesson] = []
    good = fit.log.state["scale"][1]
    n_rivals = RIVALS if len(pairs) < MANY else RIVALS // 2
    # With `disable=None`, the bar shows only on a terminal or in a notebook.
    with tqdm(total=2 * len(pairs), desc="Learning labels", delay=3, disable=None) as bar:
        for start in range(0, len(pairs), PIECE):
            piece = pairs[start : start + PIECE]
            embeddings = fit.embed([text for text, _ in piece], coming)
            for (text, label), z in zip(piece, embeddings, strict=True):
                lessons.append(Lesson(0, text, {label: good}, z, is_verdict=True))
            bar.update(len(embeddings))

        n_learned = max(len(lessons) - TRIED, 0)
        if n_learned:  # asking the head about each of these would take long
            _teach(fit, lessons[:n_learned], _likeness(fit, lessons[:n_learned]), n_rivals)
            bar.update(n_learned)
        trials = []
        while n_learned < len(lessons):
            batch = lessons[n_learned : n_learned + 1 + n_learned // 5]
            if may_tune:
                fit.settle()
            means = fit.parts.head.means([lesson.embedding for lesson in batch])
            if may_tune and n_learned >= len(lessons) / 2:
                trials += [_trial(fit, *pair) for pair in zip(batch, means, strict=True)]
            _teach(fit, batch, means, n_rivals)
            n_learned += len(batch)
            bar.update(len(batch))
    fit.log.set(trials=[*fit.log.state.get("trials", []), *trials][-TRIED:], confidence_due=None)


def _teach(fit: Fit, lessons: list[Lesson], scores: Floats, n_rivals: int) -> None:
    """Each lesson's right arm earns a good reward, and its best-scoring rivals a bad one."""
    bad = fit.log.state["scale"][0]
    arms = fit.bandit.arms
    for lesson, best_first in zip(lessons, np.argsort(-scores, kind="stable"), strict=True):
        likeliest = [arms[position] for position in best_first[: n_rivals + 1]]
        rivals = [arm for arm in likeliest if arm not in lesson.rewards][:n_rivals]
        fit.log.add_lesson(lesson._replace(rewards=dict.fromkeys(rivals, bad) | lesson.rewards))
    fit.refit()


def _likeness(fit: Fit, lessons: list[Lesson]) -> Floats:
    """How close each text is to the mean of each arm's texts, (texts, arms)."""
    embeddings = np.array([lesson.embedding for lesson in lessons])
    embeddings -= embeddings.mean(axis=0)
    is_its = np.array([[arm in lesson.rewards for arm in fit.bandit.arms] for lesson in lessons])
    centres = is_its.T @ embeddings
    return embeddings @ centres.T / np.linalg.norm(centres, axis=1).clip(min=1e-12)


def _trial(fit: Fit, lesson: Lesson, means: Floats) -> tuple[str, list[float], bool]:
    """The arm that the head would have chosen, the evidence for that, and whether it was right."""
    best = int(means.argmax())
    arm = fit.bandit.arms[best]
    familiarity = confidence.familiarity(fit.parts.head.by_arm[arm], lesson.embedding)
    evidence = confidence.evidence(fit.log, means[best], confidence.lead(means, best), familiarity)
    return arm, evidence, arm in lesson.rewards
