"""A bandit as the simulator plays it: its texts are embedded in bulk, and its choices noted."""

from collections.abc import Sequence

from nlbandit.bandit import Bandit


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
        n_ahead = bandit.parts.schedule.horizon(len(bandit.samples), bandit.last_phase)
        if bandit.config.strip_boilerplate:  # the first texts decide how the later ones are cleaned
            n_ahead = min(n_ahead, row + 1)
        self._embedded = row + n_ahead
        self._n_phases = len(bandit.phases)
        coming = texts[row : self._embedded]
        if bandit.config.trains:
            bandit.parts.encoder.keep(coming)
        bandit.embed(coming, hold=True)
