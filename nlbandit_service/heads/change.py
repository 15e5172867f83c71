"""Follow a change: set aside the rewards that no longer hold, and find a failed arm's heir."""

import math
from bisect import bisect
from copy import deepcopy
from operator import attrgetter

import numpy as np

from nlbandit.protocols import Floats
from nlbandit_service.heads.drops import LATEST, Drop, find_drops
from nlbandit_service.heads.observations import Observation
from nlbandit_service.heads.outage import find_outage

PROBATION = 50  # a drop is withdrawn if the reward recovers within this many similar texts
LONGEST_PROBATION = 500  # rewards of any arm, for a drop whose arm gets no more such texts
FOLLOWED = 2000  # rewards of any arm, for which a drop is followed
SKETCH = 384  # a wider embedding is folded to this width, which nearly keeps its distances
ROW = [
    ("owner", int),  # the arm for which the reward now counts
    ("duty", int),  # the arm that had such texts first, since an heir may fail in one duty alone
    ("reward", float),
    ("turn", int),
    ("false_since", float),  # the time at which it was found to be part of an outage
]


class Changes:
    """It goes through the log in order, so it finds the same after reopening."""

    def __init__(self, log: list[Observation]) -> None:
        self.log = log
        self.rows = np.zeros(1, ROW)  # one for each reward, and spare ones
        self.sketches = np.zeros((1, SKETCH), np.float32)
        self.drops: list[Drop] = []
        self._highest = -math.inf  # of the rewards so far
        self._quiet: set[Observation] = set()  # which showed no drop, and need no second search
        self._raised: list[list[Drop]] = []  # the new drops of each time, as they were found

    def watch(self, seen: Observation) -> bool:
        """Take in the next reward. Returns whether `outdated` or an owner may have changed."""
        if seen.time == len(self.rows):
            self.rows = np.tile(self.rows, 2)
            self.sketches = np.tile(self.sketches, (2, 1))
        self.sketches[seen.time] = _sketch(seen.z)
        return self._step(seen)

    def review(self, changed: Observation, is_gone: bool) -> None:
        """Go through the log again, after a reward has been changed in it or taken out."""
        if is_gone:
            self.sketches[changed.time : -1] = self.sketches[changed.time + 1 :]
        readers = [seen for seen in self.log[changed.time :] if seen.arm == changed.arm]
        self._quiet -= {changed, *readers[: LATEST + 1]}
        had_outage = self.rows["false_since"][: len(self.log)].min(initial=math.inf) < math.inf
        if had_outage or any(drop.heir is not None for drop in self.drops):
            self._quiet.clear()  # a search may have read any arm's rewards
        del self._raised[changed.time :]  # each earlier search would end as it did
        self.drops = []
        self._highest = -math.inf
        for seen in self.log:
            self._step(seen)

    def outdated(self, after_probation: bool) -> np.ndarray:
        """Whether each reward is set aside. Others' misses are, so those arms get tried."""
        is_outdated = self.rows["false_since"][: len(self.log)] < math.inf
        for drop in self.drops:
            is_old = len(self.log) > drop.time + LONGEST_PROBATION
            if is_old or len(drop.later) >= PROBATION or not after_probation:
                is_outdated[drop.misses] = True
                is_outdated[drop.hits] |= drop.heir is None
        return is_outdated

    def promise(self, z: Floats, n_arms: int) -> Floats:
        """If this is a failed arm's text: how each arm has done on all such texts, from −1 to 1."""
        promise = np.zeros(n_arms)
        for drop in self._followed(len(self.log)):
            is_vacant = drop.is_broad and drop.heir is None
            if is_vacant and drop.covers(self.sketches, _sketch(z)):
                for arm, hits in drop.tries.items():
                    promise[arm] = (2 * sum(hits) - len(hits)) / (len(hits) + 1)
        return promise

    def _followed(self, time: int) -> list[Drop]:
        return self.drops[bisect(self.drops, time - FOLLOWED, key=attrgetter("time")) :]

    def _step(self, seen: Observation) -> bool:
        now = seen.time
        self.rows[now] = seen.arm, seen.arm, seen.reward, seen.turn, math.inf
        is_news = False
        outage = find_outage(self.log, now)
        if outage and self.rows["false_since"][outage.start] == math.inf:
            self.rows["false_since"][outage] = now
            # The drops since its start rest on false rewards.
            self.drops = [drop for drop in self.drops if drop.time < outage.start]
            self._quiet.clear()
            is_news = True
        for drop in self._followed(now):
            is_news |= self._follow(drop, seen) or now == drop.time + LONGEST_PROBATION

        self._highest = max(self._highest, seen.reward)
        if now == len(self._raised):
            self._raised.append(self._new_drops(seen))
        self.drops += map(deepcopy, self._raised[now])
        return is_news or bool(self._raised[now])

    def _new_drops(self, seen: Observation) -> list[Drop]:
        # Only a miss can show a drop, and a warm start has no order in time.
        if seen.reward == self._highest or not seen.turn or seen in self._quiet:
            return []
        found = find_drops(self.rows[: seen.time + 1], self.sketches)
        if not found:
            self._quiet.add(seen)
        new: list[Drop] = []
        for drop in found:
            like_it = [old for old in self.drops + new if old.is_broad >= drop.is_broad]
            if set(drop.hits).difference(*(old.hits for old in like_it if old.heir is None)):
                new.append(drop)
        return new

    def _follow(self, drop: Drop, seen: Observation) -> bool:
        """Let a reward count for or against a drop, or for an heir."""
        is_own = seen.arm == self.log[drop.time].arm
        if drop.heir is not None:
            matters = seen.arm == drop.heir
        else:
            matters = drop.is_broad or (is_own and len(drop.later) < PROBATION)
        if not (matters and drop.covers(self.sketches, self.sketches[[seen.time]])):
            return False
        if drop.heir is not None:
            self.rows["duty"][seen.time] = self.rows["duty"][drop.time]
            return False

        tries = drop.tries.setdefault(seen.arm, [])
        tries.append(seen.reward > drop.bar)
        if is_own:
            drop.later.append(seen.reward)
            if np.mean(drop.later) >= drop.bar:
                self.drops = [other for other in self.drops if other is not drop]
        elif sum(tries[-4:]) >= 3 and np.mean(tries) > 0.5:
            self._hand_over(drop, seen.arm)
        return is_own or drop.heir is not None

    def _hand_over(self, drop: Drop, heir: int) -> None:
        """The failed arm's hits count for its heir, whose own misses from that time do not."""
        owners = self.rows["owner"]
        duties = self.rows["duty"]
        drop.heir = heir
        earlier = self.rows[: drop.hits[-1]]
        drop.misses = np.flatnonzero((earlier["owner"] == heir) & (earlier["reward"] < drop.bar))
        owners[drop.hits] = heir
        self.drops = [
            other
            for other in self.drops
            if other.heir is not None or duties[other.time] != duties[drop.time]
        ]
        self._quiet.clear()


def _sketch(z: np.ndarray) -> np.ndarray:
    """(1, SKETCH)"""
    padded = np.append(z, np.zeros(-len(z) % SKETCH)).astype(np.float32)
    return padded.reshape(-1, SKETCH).sum(axis=0, keepdims=True)
