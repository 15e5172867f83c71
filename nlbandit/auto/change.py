"""Find the rewards that no longer hold, because the task has changed or a report has failed."""

import math
from collections import defaultdict
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from nlbandit.auto.observations import Observation
from nlbandit.protocols import Floats

LATEST = 500  # an arm's latest rewards, among which a drop is looked for
NEIGHBOURS = (20, 60, 200)  # a change may concern one narrow topic, or most of an arm's texts
DROP_EVIDENCE = 4  # the log likelihood ratio from which a drop is believed, at the least
NOISY = 0.43  # an arm's share of misses, beyond which it soon needs much more evidence
DROP_TO = 0.4  # the share of its earlier mean below which the reward must fall
PROBATION = 50  # a drop is withdrawn if the reward recovers within this many similar texts
LONGEST_PROBATION = 500  # rewards of any arm, for a drop whose arm gets no more such texts
SHORTEST_OUTAGE = 50  # equal rewards in a row
OUTAGE_EVIDENCE = 10
OUTAGE_CHECKS = (25, 50, 100, 200)  # such a run is judged when this many rewards have followed it


class Drop(NamedTuple):
    """Around one text, an arm has stopped earning what it used to."""

    centre: Observation
    radius: float
    bar: float  # rewards above this count as hits
    earlier: set[Observation]  # of all arms, within the radius and before the drop
    later: list[Observation]  # of its own arm, within the radius and since the drop

    def stands(self) -> bool:
        return sum(seen.reward for seen in self.later) < self.bar * len(self.later)

    def is_open_to(self, seen: Observation) -> bool:
        """Whether this reward may refute it: the next few may, and any that were overtaken."""
        turns = [each.turn for each in self.later]
        is_in_time = len(turns) < PROBATION or seen.turn < max(turns)
        is_relevant = is_in_time and seen.turn >= turns[0] and self.stands()
        return is_relevant and _distance(seen, self.centre) <= self.radius

    def outdated(self) -> set[Observation]:
        """The arm's own hits. And the other arms' misses, so that those are tried again."""
        arm = self.centre.arm
        return {seen for seen in self.earlier if (seen.arm == arm) == (seen.reward > self.bar)}


class Changes:
    """It goes through the log in order, so it finds the same after reopening."""

    def __init__(self, log: list[Observation]) -> None:
        self.log = log
        self.by_arm: dict[int, list[Observation]] = defaultdict(list)
        self.drops: dict[int, list[Drop]] = defaultdict(list)  # by arm
        self.outages: dict[Observation, Observation] = {}  # a false reward: the one that showed it
        # These two only save `review` from repeating searches whose result cannot have changed.
        self._suspects: set[Observation] = set()  # the misses at which a drop looked likely
        self._earlier: dict[tuple[Observation, float, int], set[Observation]] = {}

    def watch(self, seen: Observation) -> bool:
        """Take in the next reward. Returns whether `outdated` may have changed."""
        ages = (seen.time - drop.centre.time for drop in chain(*self.drops.values()))
        is_news = LONGEST_PROBATION in ages
        return is_news | self._find_outage(seen) | self._follow_drops(seen) | self._find_drops(seen)

    def review(self, changed: Observation) -> None:
        """Go through the log again from a reward that has been changed in it, or taken out."""
        time = changed.time
        had_outages = self.outages
        self.outages = {seen: shown for seen, shown in had_outages.items() if shown.time < time}
        arm = changed.arm
        self.by_arm[arm] = [seen for seen in self.by_arm[arm] if seen.time < time]
        self.drops[arm] = [drop for drop in self.drops[arm] if drop.centre.time < time]
        for drop in self.drops[arm]:
            drop.later[:] = [seen for seen in drop.later if seen.time < time]
        last_to_read_it = len(self.by_arm[arm]) + LATEST
        for seen in self.log[time:]:
            self._find_outage(seen)
            if seen.arm == arm:
                self._follow_drops(seen)
                if len(self.by_arm[arm]) <= last_to_read_it or seen in self._suspects:
                    self._find_drops(seen)
        if self.outages != had_outages:  # which concern every arm
            Changes.__init__(self, self.log)
            for seen in self.log:
                self.watch(seen)

    def forget(self, seen: Observation) -> None:
        self._suspects.discard(seen)
        for key, earlier in list(self._earlier.items()):
            earlier.discard(seen)  # a drop holds this very set
            if key[0] is seen:
                del self._earlier[key]

    def outdated(self, after_probation: bool) -> set[Observation]:
        believed = filter(Drop.stands, chain(*self.drops.values()))
        if after_probation:
            believed = filter(self._is_past_probation, believed)
        return set(self.outages).union(*(drop.outdated() for drop in believed))

    def without_outages(self, observations: list[Observation], time: int) -> list[Observation]:
        """Those that had not been shown to be false before this time."""
        false = {seen for seen, shown_by in self.outages.items() if shown_by.time < time}
        return [seen for seen in observations if seen not in false]

    def _is_past_probation(self, drop: Drop) -> bool:
        age = self.log[-1].time - drop.centre.time
        return len(drop.later) >= PROBATION or age >= LONGEST_PROBATION

    def _follow_drops(self, seen: Observation) -> bool:
        """Let the arm's next reward count for or against the drops that it has had."""
        self.by_arm[seen.arm].append(seen)
        is_news = False
        for drop in self.drops[seen.arm]:
            if drop.is_open_to(seen):
                drop.later.append(seen)
                is_news |= not drop.stands() or len(drop.later) == PROBATION
        return is_news

    def _find_drops(self, seen: Observation) -> bool:
        latest = self.without_outages(self.by_arm[seen.arm][-LATEST:], seen.time)[::-1]
        rewards = np.array([each.reward for each in latest])
        is_miss = rewards < rewards.mean()
        if not is_miss[0]:
            return False
        nearest = sorted(latest, key=lambda each: _distance(each, seen))
        found = [self._find_drop(nearest[:count], is_miss.mean()) for count in NEIGHBOURS]
        return any(found)

    def _find_drop(self, nearest: list[Observation], miss_share: float) -> bool:
        """Look for one among an arm's rewards, sorted by their distance from its latest text."""
        # In the order of the decisions, or misses that are reported together would look like one.
        near = sorted(nearest, key=lambda seen: (seen.turn, seen.time))
        rewards = np.array([seen.reward for seen in near])
        lowest = rewards.min()
        span = np.ptp(rewards)
        if not span:
            return False
        evidence, before, after = _splits((rewards - lowest) / span)
        evidence[after >= DROP_TO * before] = 0
        evidence[np.diff([seen.turn for seen in near]) == 0] = 0
        last_before = evidence.argmax()
        # Noisy rewards take long to learn again, and more rewards give chance more places to cut.
        needed = DROP_EVIDENCE + (miss_share / NOISY) ** 6
        needed += max(math.log(len(near) / NEIGHBOURS[0]), 0)
        if evidence[last_before] < needed:
            return False

        centre = nearest[0]
        bar = lowest + span * DROP_TO * before[last_before]
        later = near[last_before + 1 :]
        hits = [seen for seen in nearest if seen.turn < later[0].turn and seen.reward > bar]
        # A miss on a new kind of text says nothing against the hits on other kinds.
        usual_distance = np.median([_distance(seen, hits[0]) for seen in hits])
        if _distance(centre, hits[0]) > usual_distance:
            return False
        # It reaches as far as the misses do, so one text that fails again and again undoes little.
        reached = [*nearest[: NEIGHBOURS[0]], *(seen for seen in later if seen.reward < bar)]
        radius = max(_distance(seen, centre) for seen in reached)
        self._suspects.add(centre)
        drops = self.drops[centre.arm]
        contradicted = {seen for seen in hits if _distance(seen, centre) <= radius}
        if not contradicted.difference(*(drop.earlier for drop in drops if drop.stands())):
            return False
        earlier = self._earlier_within(centre, radius, later[0].turn)
        # An arm that always earns a middling reward would keep the texts, even after a false alarm.
        others = {seen.reward for seen in earlier if seen.arm != centre.arm}
        has_safe_rival = len(others) == 1 and lowest < min(others) < lowest + span
        if has_safe_rival and evidence[last_before] < 2 * needed:
            return False
        drops.append(Drop(centre, radius, bar, earlier, later))
        return True

    def _earlier_within(self, centre: Observation, radius: float, turn: int) -> set[Observation]:
        """All arms' rewards around a text, for decisions before this turn."""
        key = centre, radius, turn
        if key not in self._earlier:
            older = (seen for seen in self.log[: centre.time] if seen.turn < turn)
            self._earlier[key] = {seen for seen in older if _distance(seen, centre) <= radius}
        return self._earlier[key]

    def _find_outage(self, latest: Observation) -> bool:
        """A long run in which every arm earned the same, too low for what has followed it."""
        log = self.log
        for n_since in OUTAGE_CHECKS:
            end = latest.time + 1 - n_since
            if end < SHORTEST_OUTAGE or log[end].reward <= log[end - 1].reward:
                continue
            low = log[end - 1].reward
            start = end
            while start and log[start - 1].reward == low:
                start -= 1
            if end - start < SHORTEST_OUTAGE or log[start] in self.outages:
                continue
            if _came_out_of_turn(log[start:end], log[: latest.time]):
                continue
            are_higher = np.array([seen.reward > low for seen in log[start : latest.time + 1]])
            evidence, _, _ = _splits(are_higher)
            if evidence[-n_since] >= OUTAGE_EVIDENCE:
                self.outages |= dict.fromkeys(log[start:end], latest)
                for drops in self.drops.values():  # those since its start rest on false rewards
                    drops[:] = [d for d in drops if not start <= d.centre.time < latest.time]
                return True
        return False


def _came_out_of_turn(run: list[Observation], log: list[Observation]) -> bool:
    """Whether equal rewards were only reported in a row, with better decisions between them."""
    early, late = np.quantile([seen.turn for seen in run], [0.25, 0.75])
    better = (seen for seen in log if seen.reward > run[0].reward)
    return any(
        seen.turn >= early if seen.time < run[0].time else seen.turn <= late for seen in better
    )


def _distance(seen: Observation, other: Observation) -> float:
    """Squared."""
    difference = seen.z - other.z
    return difference.dot(difference)


def _splits(shares: np.ndarray) -> tuple[Floats, Floats, Floats]:
    """Three numbers for each way to cut rewards from 0 to 1 into earlier and later ones.

    They are the log likelihood ratio of two means against one, and those two means.
    """
    n_before = np.arange(1, len(shares))
    n_after = n_before[::-1]
    before = shares.cumsum()[:-1] / n_before
    after = shares[::-1].cumsum()[-2::-1] / n_after
    apart = n_before * _entropy(before) + n_after * _entropy(after)
    return len(shares) * _entropy(shares.mean()) - apart, before, after


def _entropy(chance: Floats) -> Floats:
    return entr(chance) + entr(1 - chance)
