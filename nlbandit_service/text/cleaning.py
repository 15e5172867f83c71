"""An encoder's adapter that cleans each text first, so that deciding and training read the same."""

from collections.abc import Sequence
from typing import Any

from nlbandit.parts.assembly import Parts
from nlbandit.parts.encoder_adapter import Batches, EncoderAdapter
from nlbandit.protocols import Floats
from nlbandit_service.text import boilerplate
from nlbandit_service.text.mail import without_html

RECENT = 40  # the latest texts, in which boilerplate is looked for


class CleaningEncoder(EncoderAdapter):
    def __init__(self, part: Any, parts: Parts) -> None:
        super().__init__(part)
        self.parts = parts
        self.kept: set[str] = set()
        self.coming: Sequence[str] = ()  # texts that count as later than the head's samples

    def clean(self, texts: Sequence[str]) -> Sequence[str]:
        """A text is cleaned by the recent texts alone, and never by the others in its batch."""
        config = self.parts.config
        learned = [sample.text for sample in self.parts.head.samples[-RECENT:]]
        recent = [*learned, *self.coming][-RECENT:] if texts and config.strip_boilerplate else []
        if config.strip_html:
            texts = list(map(without_html, texts))
            recent = list(map(without_html, recent))
        return boilerplate.strip(texts, recent)

    def embed(self, texts: Sequence[str], hold: bool = False) -> Floats:
        return super().embed(self.clean(texts), hold)

    def keep(self, texts: Sequence[str]) -> None:
        cleaned = self.clean(texts)
        self.kept.update(cleaned)
        super().keep(cleaned)

    def batches(self, texts: Sequence[str]) -> Batches:
        return super().batches(self.clean(texts))
