"""Any encoder: it may have views, and may keep texts. Its texts may be cleaned first."""

from collections.abc import Sequence
from typing import Any

from nlbandit.config import Config
from nlbandit.parts.checked.answers import finite_table, has
from nlbandit.parts.wrappers import WrappedEncoder
from nlbandit.protocols import Floats


class CheckedEncoder(WrappedEncoder):
    def __init__(self, part: Any, config: Config) -> None:
        super().__init__(part)
        self.config = config
        self.views = getattr(part, "views", None)
        self.width: int | None = None  # until its first answer

    def embed(self, texts: Sequence[str], earlier: Sequence[Any], hold: bool = False) -> Floats:
        """`earlier` are samples or decisions, whose texts show what is boilerplate."""
        embeddings = super().embed(self.clean(texts, earlier), earlier, hold)
        return embeddings if len(texts) else embeddings.reshape(0, self.width or 0)

    def clean(self, texts: Sequence[str], earlier: Sequence[Any]) -> Sequence[str]:
        if not self.config.strip_boilerplate:
            return texts
        from nlbandit.auto import boilerplate

        recent = [each.text for each in earlier[-boilerplate.RECENT :]]
        return boilerplate.strip(texts, recent)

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
