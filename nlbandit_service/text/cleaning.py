"""An encoder's adapter that cleans each text first, so that deciding and training read the same."""

from collections.abc import Sequence
from typing import Any

from nlbandit.parts.assembly import Parts
from nlbandit.parts.encoder_adapter import Batches, EncoderAdapter
from nlbandit.protocols import Floats, Rewards
from nlbandit_service.text import boilerplate
from nlbandit_service.text.mail import without_html


class CleaningEncoder(EncoderAdapter):
    def __init__(self, part: Any, parts: Parts) -> None:
        super().__init__(part)
        self.parts = parts
        self._kept: set[str] = set()
        self.coming: Sequence[tuple[str, Rewards]] = ()  # these count as the latest samples
        self._examples: dict[str, str] = {}  # without their HTML, so that each is parsed once

    def clean(self, texts: Sequence[str]) -> Sequence[str]:
        """A text is cleaned by the rewarded texts alone, and never by the others in its batch."""
        visible = without_html if self.parts.config.strip_html else str
        texts = list(map(visible, texts))
        if not (texts and self.parts.config.strip_boilerplate):
            return texts
        samples = filter(_was_heard, self.parts.head.samples[-boilerplate.RECENT :])
        rewarded = [(sample.text, sample.rewards) for sample in samples]
        examples = boilerplate.examples([*rewarded, *self.coming[-boilerplate.RECENT :]])
        self._examples = {text: self._examples.get(text) or visible(text) for text in examples}
        return boilerplate.strip(texts, list(self._examples.values()))

    def release(self) -> list[str]:
        """Let go of all texts, and return those that the encoder was told to keep."""
        kept = list(self._kept)
        self._kept.clear()
        self._examples.clear()
        return kept

    def embed(self, texts: Sequence[str], hold: bool = False) -> Floats:
        return super().embed(self.clean(texts), hold)

    def keep(self, texts: Sequence[str]) -> None:
        cleaned = self.clean(texts)
        self._kept.update(cleaned)
        super().keep(cleaned)

    def batches(self, texts: Sequence[str]) -> Batches:
        return super().batches(self.clean(texts))


def _was_heard(sample: Any) -> bool:
    """False for a reward that a live agent has only guessed."""
    return bool(sample.rewards) and (getattr(sample, "heard", 0) is not None or sample.is_verdict)
