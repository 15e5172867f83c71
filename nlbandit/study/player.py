"""A bandit as the simulator plays it: its texts are embedded in bulk, and its choices noted."""

from collections.abc import Sequence

from nlbandit.bandit import Bandit

LOOKAHEAD = 1000  # the most texts that are embedded ahead of their turn
BLIND_LOOKAHEAD = 64  # the same, if a phase may come at any time


class Player:
    def __init__(self, bandit: Bandit) -> None:
        self.bandit = bandit
        self.notes: list[dict[str, float | None]] = []  # further columns of the run's steps
        self._embedded = 0  # the row up to which the texts are embedded
        self._n_phases = 0  # when they were

    def choose(self, text: str) -> str:
        bandit = self.bandit
        arm = bandit.choose(text)
        choice = bandit.choice
        probability = bandit.parts.policy.probability(choice, len(bandit.samples))
        self.notes.append({"probability": probability, "mean": choice.belief.mean[choice.arm]})
        return arm

    def update(self, text: str, arm: str, reward: float, train: bool) -> None:
        self.bandit.update(text, arm, reward, train)

    def tunings(self) -> list[dict[str, float]]:
        return self.bandit.parts.head.tunings

    def look_ahead(self, texts: Sequence[str], row: int) -> None:
        """Embed the coming texts up to the next phase. That is faster, and changes no choice."""
        bandit = self.bandit
        if row < self._embedded and len(bandit.phases) == self._n_phases:
            return
        n_ahead = self._horizon()
        if bandit.config.strip_boilerplate:  # the first texts decide how the later ones are cleaned
            n_ahead = min(n_ahead, row + 1)
        self._embedded = row + n_ahead
        self._n_phases = len(bandit.phases)
        coming = texts[row : self._embedded]
        if bandit.config.trains:
            bandit.parts.encoder.keep(coming)
        bandit.parts.encoder.embed(coming, hold=True)

    def _horizon(self) -> int:
        """For how many more samples the encoder will stay as it is."""
        bandit = self.bandit
        schedule = bandit.parts.schedule
        if schedule.watches:  # it must not be asked about the future
            return BLIND_LOOKAHEAD
        for count in range(1, LOOKAHEAD):
            if schedule.due(len(bandit.samples) + count, bandit.last_phase):
                return count
        return LOOKAHEAD
