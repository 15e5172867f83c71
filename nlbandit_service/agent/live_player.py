"""A live agent as the simulator plays it. It also has a confidence, and hears corrections."""

from collections import deque
from typing import Any

from nlbandit.data import Stream
from nlbandit.study.player import Player


class LivePlayer(Player):
    def __init__(self, agent: Any, stream: Stream) -> None:
        super().__init__(agent.bandit)
        self._agent = agent
        self._stream = stream
        self._waiting: deque[tuple[Any, str | None]] = deque()  # ids, each with any correction
        known = [pair for pair in stream.labelled if pair[1] in agent.arms]
        if known:
            agent.learn_labels(*zip(*known, strict=True))

    def choose(self, text: str) -> str:
        decision = self._agent.act(text)
        right_arm = self._stream.correction(len(self.notes), decision.arm, among=decision.allowed)
        self._waiting.append((decision.id, right_arm))
        noted = ("probability", "mean", "confidence")
        self.notes.append({name: getattr(decision, name) for name in noted})
        return decision.arm

    def update(self, text: str, arm: str, reward: float, train: bool) -> None:
        """Rewards come in the order of their decisions."""
        id, right_arm = self._waiting.popleft()
        if right_arm is None:
            self._agent.observe(id, reward, train=train)
        else:  # a correction also says that the chosen arm was wrong
            self._agent.correct(id, right_arm, train=train)

    def tunings(self) -> list[dict[str, float]]:
        return self._agent.tunings
