"""Follow a change: let the earlier rewards on some texts count for the arm that has them now.

Rewards are kept in *groups*, whose texts belong to one arm. At first each arm has one. Each new
reward of a group tests again whose texts they are, so a wrong alarm is undone by those that follow.
"""

import math
from collections import Counter, deque
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from nlbandit.protocols import Ints
from nlbandit_service.heads.changepoint import NOBODY, Verdict, likeliest_change
from nlbandit_service.heads.observations import Observation
from nlbandit_service.heads.outage import find_outage
from nlbandit_service.heads.wild import Fence

LATEST = 400  # a group's latest rewards, which are tested
NEIGHBOURS = (20, 60)  # a change may also concern only so many texts near the latest one
VOTERS = 2000  # the latest hits of any arm, whose nearest five say whose a text is
BURST = 4  # a miss says nothing new if its nearest text is a miss among the arm's latest so many
FAMILIAR = 30  # a text is like a hit if it is among so many of that one's nearest hits
SKETCH = 384  # a wider embedding is folded to this width, which nearly keeps its distances
CHECKPOINT_EVERY = 256  # rewards. After an edit, the log is read again from the last before it.
# A change is this unlikely beforehand, as a log. Where misses are common it is less likely still,
# since each of them is a chance of a false alarm, and the rewards take longer to undo one.
THRESHOLD = 4.5
THRESHOLD_PER_MISS_RATE = 7
PROVEN = 5.5  # the log likelihood ratio from which a successor has the texts for good
NO_GROUP = -1
NO_CHANGE = Verdict()
ROW = [("arm", int), ("group", int), ("reward", float), ("turn", int)]


@dataclass
class Group:
    arm: int
    verdict: Verdict = NO_CHANGE  # of its latest test

    @property
    def is_in_doubt(self) -> bool:
        return self.verdict.log_odds > 0


class Changes:
    """All that it finds follows from the log alone, so it finds the same after reopening."""

    rows: np.ndarray  # a ROW for each reward that has been read, and spare ones
    n_read: int
    groups: list[Group]

    def __init__(self, log: list[Observation], n_arms: int) -> None:
        self.log = log
        self.n_arms = n_arms
        self.sketches = np.zeros((1, SKETCH), np.float32)  # one for each reward, and spare ones
        self.outages: dict[int, tuple[int, int]] = {}  # by start: the end, and when it was found
        self.checkpoints: deque[tuple[np.ndarray, list[Group]]] = deque(maxlen=8)
        self._go_back_to(0)

    def follow(self, start: int) -> bool:
        """Read the log from this time on. Returns whether an earlier reward may have moved."""
        if len(self.log) > len(self.sketches):
            self.sketches = np.resize(self.sketches, (2 * len(self.log), SKETCH))
        for seen in self.log[start:]:
            padded = np.append(seen.z, np.zeros(-len(seen.z) % SKETCH, np.float32))
            self.sketches[seen.time] = padded.reshape(-1, SKETCH).sum(axis=0)
        start = self._find_outages(start)
        has_moved = start < self.n_read
        if has_moved:
            self._go_back_to(start)
        if len(self.log) > len(self.rows):
            self.rows = np.resize(self.rows, 2 * len(self.log))
        for seen in self.log[self.n_read :]:
            if seen.time % CHECKPOINT_EVERY == 0:
                self.checkpoints.append((self.rows[: seen.time].copy(), deepcopy(self.groups)))
            self.n_read += 1
            has_moved |= self._read(seen)
        return has_moved

    def owners(self) -> Ints:
        """The arm for which each reward counts, or NOBODY if it is set aside."""
        owners = self.rows["arm"][: self.n_read].copy()
        for number, group in enumerate(self.groups):
            if group.is_in_doubt:
                owners[self._before_change(number)] = group.verdict.successor
        return owners

    def was_false(self, time: int, known_by: int) -> bool:
        """Whether a reward is part of an outage that had been found by then."""
        spans = self.outages.items()
        return any(start <= time < end and found < known_by for start, (end, found) in spans)

    def _go_back_to(self, time: int) -> None:
        while self.checkpoints and len(self.checkpoints[-1][0]) > time:
            self.checkpoints.pop()
        beginning = np.zeros(0, ROW), [Group(arm) for arm in range(self.n_arms)]
        self.rows, self.groups = self.checkpoints.pop() if self.checkpoints else beginning
        self.n_read = len(self.rows)

    def _find_outages(self, start: int) -> int:
        """Returns the time from which the rewards must be read, since some may now be false."""
        earlier = self.outages
        self.outages = {first: span for first, span in earlier.items() if span[1] < start}
        for now in range(start, len(self.log)):
            outage = find_outage(self.log, now)
            if outage:
                self.outages.setdefault(outage.start, (outage.stop, now))
        return min([start, *(first for first, _ in earlier.items() ^ self.outages.items())])

    def _read(self, seen: Observation) -> bool:
        now = seen.time
        if self.was_false(now, known_by=len(self.log)):
            self.rows[now] = NOBODY, NO_GROUP, seen.reward, seen.turn
            return False
        self.rows[now] = seen.arm, NO_GROUP, seen.reward, seen.turn
        number = self._group_of(seen)
        self.rows["group"][now] = number
        is_doubted = self.groups[number].is_in_doubt
        is_best = seen.reward == self._latest(LATEST)["reward"].max()
        # Only a miss can show a change, and a warm start has no order in time.
        if (is_best and not is_doubted) or not seen.turn or self.n_arms == 1:
            return False
        if not is_doubted and self._says_nothing(seen):
            self.rows["group"][now] = NO_GROUP
            return False
        return self._test(number) or is_doubted

    def _group_of(self, seen: Observation) -> int:
        """One of its arm's groups. A group in doubt takes any arm's rewards on its texts."""
        doubted = [number for number, group in enumerate(self.groups) if group.is_in_doubt]
        own = [number for number, group in enumerate(self.groups) if group.arm == seen.arm]
        settled = [number for number in own if number not in doubted]
        if doubted or len(settled) > 1:
            votes = Counter(self._voters()["group"].tolist())
            for number, _ in votes.most_common(1):
                if number in own + doubted:
                    return number
        if not settled:
            self.groups.append(Group(seen.arm))
        return settled[0] if settled else len(self.groups) - 1

    def _voters(self) -> np.ndarray:
        """The five hits whose texts are nearest to the latest reward's."""
        rows = self._latest()
        hits = np.flatnonzero((rows["reward"] > self._bar()) & (rows["group"] != NO_GROUP))
        return rows[self._by_distance(hits[-VOTERS:])[:5]]

    def _says_nothing(self, miss: Observation) -> bool:
        """A miss says nothing against the group's hits if its text is a copy, or unlike theirs."""
        if np.sum(self._voters()["arm"] != miss.arm) > 1:  # it lies at the border to another arm
            return True
        rows = self._latest()
        times = np.flatnonzero(rows["group"] == rows["group"][-1])[-LATEST:-1]
        hits = times[rows["reward"][times] > miss.reward]
        if not len(hits):
            return False
        nearest = self._by_distance(times[::-1])[0]
        is_copy = nearest in times[-BURST:] and nearest not in hits
        # The nearest hit must have this text among its own nearest neighbours.
        around_hit = self._by_distance(np.append(hits, miss.time), self._by_distance(hits)[0])
        return is_copy or miss.time not in around_hit[:FAMILIAR]

    def _test(self, number: int) -> bool:
        """Judge a group anew. If only the texts near the latest have changed, split them off."""
        group = self.groups[number]
        bar = self._bar()
        members = np.flatnonzero(self._latest()["group"] == number)
        tested = members[self.rows["turn"][members] <= self._horizon(bar)][-LATEST:]
        if len(tested) < 2:
            return False
        nearest = self._by_distance(tested)
        sizes = [size for size in NEIGHBOURS if 2 * size < len(tested) and not group.is_in_doubt]
        verdicts = {size: self._judge(nearest[:size], group.arm, bar) for size in [None, *sizes]}
        size = max(verdicts, key=verdicts.__getitem__)
        group.verdict = verdicts[None]
        if size and verdicts[size].log_odds > 0:
            by_distance = self._by_distance(members).tolist()
            near = by_distance[: by_distance.index(nearest[size])]
            self.rows["group"][near] = len(self.groups)
            self.groups.append(Group(group.arm, verdicts[size]))
            group.verdict = NO_CHANGE
            return True
        if group.is_in_doubt and group.verdict.rise > PROVEN:
            self._settle(number)
            return True
        return group.is_in_doubt

    def _judge(self, times: Ints, arm: int, bar: float) -> Verdict:
        # In the order of the decisions, or misses that are reported together would look like one.
        rows = self.rows[times[np.lexsort([times, self.rows["turn"][times]])]]
        miss_rate = np.mean(self._latest(LATEST)["reward"] <= bar)
        threshold = THRESHOLD + THRESHOLD_PER_MISS_RATE * miss_rate
        log_priors = np.full(self.n_arms, -threshold - math.log(self.n_arms - 1))
        # An arm that is losing its own texts may well have swapped them for these.
        losing = [group.arm for group in self.groups if group.verdict.fall > threshold / 2]
        log_priors[losing] = -threshold
        return likeliest_change(rows, rows["reward"] > bar, arm, log_priors)

    def _settle(self, number: int) -> None:
        """The successor has proved itself, and is from now on the arm that the tests are about."""
        successor = self.groups[number].verdict.successor
        self.rows["arm"][self._before_change(number)] = successor
        rows = self._latest()
        rows["group"][(rows["group"] == number) & (rows["arm"] != successor)] = NO_GROUP
        self.groups[number] = Group(successor)

    def _before_change(self, number: int) -> Ints:
        group = self.groups[number]
        rows = self._latest()
        is_its_own = (rows["group"] == number) & (rows["arm"] == group.arm)
        return np.flatnonzero(is_its_own & (rows["turn"] < group.verdict.since))

    def _horizon(self, bar: float) -> int:
        """The last turn that counts. After it there may be hits that have yet to be reported."""
        rows = self._latest(LATEST)
        turn = rows["turn"][rows["reward"] > bar].max(initial=0)
        reported = set(rows["turn"].tolist())
        while turn + 1 in reported:
            turn += 1
        return int(turn)

    def _bar(self) -> float:
        """A reward above this counts as a hit."""
        rewards = self._latest(LATEST)["reward"]
        return float(Fence.around(rewards).tame(rewards).mean())

    def _latest(self, count: int | None = None) -> np.ndarray:
        """The rows so far, or only so many of the last."""
        return self.rows[: self.n_read][-(count or 0) :]

    def _by_distance(self, times: Ints, to: int | None = None) -> Ints:
        """These rewards, with the nearest text first: to that of a time, or else to the latest."""
        offsets = self.sketches[times] - self.sketches[self.n_read - 1 if to is None else to]
        return times[np.einsum("ij,ij->i", offsets, offsets).argsort(kind="stable")]
