"""Any encoder: it may have views, and may keep texts. Its texts may be cleaned first."""

from collections.abc import Sequence
from typing import Any

from nlbandit.config import Config
from nlbandit.parts.checked.answers import finite_table, has
from nlbandit.parts.wrappers import WrappedEncoder
from nlbandit.protocols import Floats, Sample

RECENT = 40  # the latest texts, in which boilerplate is looked for


class CheckedEncoder(WrappedEncoder):
    def __init__(self, part: Any, config: Config) -> None:
        super().__init__(part)
        self.config = config
        self.views = getattr(part, "views", None)
        self.width: int | None = None  # until its first answer

    def embed(self, texts: Sequence[str], earlier: Sequence[Sample], hold: bool = False) -> Floats:
        return self.embed_after(texts, [sample.text for sample in earlier[-RECENT:]], hold)

    def embed_after(self, texts: Sequence[str], recent: list[str], hold: bool = False) -> Floats:
        """A text is cleaned by the `recent` texts alone, and never by the others in its batch."""
        if self.config.strip_html:
            from nlbandit.auto.mail import without_html

            texts = list(map(without_html, texts))
            recent = list(map(without_html, recent))
        if self.config.strip_boilerplate:
            from nlbandit.auto import boilerplate

            texts = boilerplate.strip(texts, recent)
        embeddings = super().embed(texts, [], hold)
        return embeddings if len(texts) else embeddings.reshape(0, self.width or 0)

    def call(self, texts: Sequence[str]) -> Floats:
        shape = {"texts": len(texts), "width": self.width}
        embeddings = finite_table(self.part.embed(texts), "encoder", self.part, "embed", **shape)
        self.width = embeddings.shape[1]
        return embeddings

    def keep(self, texts: Sequence[str]) -> None:
        if has(self.part, "keep"):
            self.part.keep(texts)

    def forget(self, texts: Sequence[str]) -> None:
        self.held.clear()
        if has(self.part, "forget"):
            self.part.forget(texts)
