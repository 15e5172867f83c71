"""Look among an arm's rewards for texts on which it has stopped earning what it used to.

A reward is known by its *time*, which is its row in the table of all rewards so far.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from nlbandit.protocols import Floats, Ints, Mask
from nlbandit_service.heads.splits import splits

LATEST = 500  # an arm's latest rewards, among which a drop is looked for
NEIGHBOURS = (20, 60, 200)  # a change may concern one narrow topic, or most of an arm's texts
EVIDENCE = 4  # the log likelihood ratio from which a drop is believed, at the least
NOISY = 0.43  # an arm's share of misses, beyond which it soon needs much more evidence
MOST_EVIDENCE = 10  # chance hardly ever gives so much, however noisy the rewards are
DROP_TO = 0.4  # the share of its earlier mean below which the reward must fall
WITNESSES = 2000  # the latest hits of any arm, which tell whose a text was
BROAD = 4  # misses on its own texts of different kinds, from which an arm has failed as a whole


@dataclass(eq=False)
class Drop:
    time: int
    radius: float  # around the text of that time. It is infinite if the arm has failed as a whole.
    bar: float  # rewards above this count as hits
    hits: Ints  # the arm's, within the radius and before the drop
    misses: Ints  # the other arms' there
    witnesses: Ints
    later: list[float]  # the arm's rewards on such texts since the drop
    tries: dict[int, list[bool]] = field(default_factory=dict)  # whether each arm has hit since
    heir: int | None = None

    @property
    def is_broad(self) -> bool:
        return self.radius == math.inf

    def covers(self, sketches: np.ndarray, texts: np.ndarray) -> Mask:
        """Within the radius, or else nearest to five earlier hits of which four are its arm's."""
        if not self.is_broad:
            return _distances(texts, sketches[self.time]) <= self.radius
        witnesses = sketches[self.witnesses]
        nearness = 2 * texts @ witnesses.T - _distances(witnesses, 0)
        return np.isin(self.witnesses[nearness.argsort()[:, -5:]], self.hits).sum(axis=1) >= 4


def find_drops(rows: np.ndarray, sketches: np.ndarray) -> list[Drop]:
    """Those that the last row shows, if it is a miss."""
    is_own = (rows["owner"] == rows["owner"][-1]) & (rows["duty"] == rows["duty"][-1])
    times = np.flatnonzero(is_own)[-LATEST:]
    times = times[rows["false_since"][times] == math.inf]
    is_miss = rows["reward"][times] < rows["reward"][times].mean()
    if not is_miss[-1]:
        return []
    # Noisy rewards take long to learn again, so they need more evidence. Without a limit, the
    # misses of an arm that has failed would pass for noise, and hide the failure for good.
    needed = min(EVIDENCE + (is_miss.mean() / NOISY) ** 12, MOST_EVIDENCE)
    nearest = times[_distances(sketches[times], sketches[times[-1]]).argsort(kind="stable")]
    counts = sorted({min(count, len(nearest)) for count in NEIGHBOURS})
    found = [_find_drop(rows, sketches, is_own, nearest[:count], needed) for count in counts]
    return list(filter(None, found))


def _find_drop(
    rows: np.ndarray, sketches: np.ndarray, is_own: Mask, nearest: Ints, needed: float
) -> Drop | None:
    # In the order of the decisions, or misses that are reported together would look like one.
    near = nearest[np.lexsort([nearest, rows["turn"][nearest]])]
    turns = rows["turn"][near]
    rewards = rows["reward"][near]
    lowest = rewards.min()
    span = rewards.max() - lowest
    if not span:
        return None
    evidence, before, after = splits((rewards - lowest) / span)
    evidence[(after >= DROP_TO * before) | (turns[1:] == turns[:-1])] = 0
    # More rewards give chance more places to cut.
    needed += max(math.log(len(near) / NEIGHBOURS[0]), 0)
    if evidence.max() < needed:
        return None

    now = len(rows) - 1
    cut = evidence.argmax() + 1
    bar = lowest + span * DROP_TO * before[cut - 1]
    is_earlier = rows["turn"] < turns[cut]
    is_hit = is_earlier & (rows["reward"] > bar)

    def distance_to(times: Ints) -> Floats:
        return _distances(sketches[times], sketches[now])

    near_hits = nearest[is_hit[nearest]]
    # A miss on a new kind of text says nothing against the hits on other kinds.
    usual_distance = np.median(_distances(sketches[near_hits], sketches[near_hits[0]]))
    if distance_to(near_hits[:1]) > usual_distance:
        return None

    hits = np.flatnonzero(is_own & is_hit)
    misses = np.flatnonzero(~is_own & is_earlier & ~is_hit)
    witnesses = np.flatnonzero(is_hit)[-WITNESSES:].copy()  # a view would keep all of them
    drop = Drop(now, math.inf, bar, hits, misses, witnesses, rewards[cut:].tolist())
    failures = near[cut:][rewards[cut:] < bar]
    own_failures = failures[drop.covers(sketches, sketches[failures])]
    hit_distances = distance_to(hits)
    if np.sum(distance_to(own_failures) > 0.75 * np.median(hit_distances)) < BROAD - 1:
        # It reaches as far as the misses do, so one text that fails again and again undoes little.
        drop.radius = distance_to(np.append(nearest[: NEIGHBOURS[0]], failures)).max()
        drop.hits = hits[hit_distances <= drop.radius]
    drop.misses = misses[drop.covers(sketches, sketches[misses])]

    # An arm that always earns a middling reward would keep the texts, even after a false alarm.
    rivals = np.flatnonzero(~is_own & is_earlier)
    earned = rows["reward"][rivals]
    middling = rivals[(lowest < earned) & (earned < lowest + span)]
    if evidence.max() >= 2 * needed or not np.any(distance_to(middling) <= drop.radius):
        return drop
    has_safe_rival = len(set(earned[distance_to(rivals) <= drop.radius])) == 1
    return None if has_safe_rival else drop


def _distances(sketches: np.ndarray, other: np.ndarray | int) -> Floats:
    """Squared."""
    differences = sketches - other
    return np.einsum("ij,ij->i", differences, differences)
