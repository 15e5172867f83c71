"""The encoder's adapter. It also spares the encoder the texts that it has just embedded."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nlbandit.parts.answers import finite_table, has, has_gradient, wrong_answer
from nlbandit.protocols import Floats

MOST_TEXTS = 20_000  # that the encoder gets at once, which bounds the tokenizer's memory
MOST_HELD = 2000

Batches = Iterator[tuple[list[int], Any]]  # positions among some texts, and their embeddings


class EncoderAdapter:
    def __init__(self, part: Any) -> None:
        self.part = part
        self.width: int | None = None  # until its first answer
        self.held: dict[str, Floats] = {}  # embeddings that are about to be needed again

    @property
    def model(self) -> Any:
        return self.part.model

    @property
    def device(self) -> Any:
        return next(self.model.parameters()).device

    def embed(self, texts: Sequence[str], hold: bool = False) -> Floats:
        """(texts, width). With `hold`, the rows are kept for their next use."""
        embedded = {text: self.held[text] for text in texts if text in self.held}
        new = [text for text in dict.fromkeys(texts) if text not in embedded]
        for start in range(0, len(new), MOST_TEXTS):
            piece = new[start : start + MOST_TEXTS]
            answer = self.part.embed(piece)
            shape = {"texts": len(piece), "width": self.width}
            rows = finite_table(answer, "encoder", self.part, "embed", **shape)
            self.width = rows.shape[1]
            embedded.update(zip(piece, rows, strict=True))
        if hold:
            self.held |= embedded
            while len(self.held) > MOST_HELD:
                del self.held[next(iter(self.held))]  # the oldest
        return np.reshape([embedded[text] for text in texts], (len(texts), self.width or 0))

    def keep(self, texts: Sequence[str]) -> None:
        """Say that training will read these texts again, so that each is tokenised only once."""
        if has(self.part, "keep"):
            self.part.keep(texts)

    def batches(self, texts: Sequence[str]) -> Batches:
        """The texts' embeddings with their gradients, a few texts at a time."""
        expected = f"each position once, with tensors of width {self.width} that have a gradient,"
        covered: list[int] = []
        for batch in self.part.batches(texts):
            match batch:
                case (rows, z) if has_gradient(z, shape=(len(rows), self.width or 0)):
                    covered += map(int, rows)
                    yield rows, z
                case _:
                    raise wrong_answer("encoder", self.part, "batches", expected, batch)
        if sorted(covered) != list(range(len(texts))):
            raise wrong_answer("encoder", self.part, "batches", expected, covered)

    def whole_batch(self, texts: Sequence[str]) -> Batches:
        """The same in one piece, for a loss that compares texts.

        That needs no more memory. The loss's gradient stops at the embeddings, and is then passed
        through the encoder a few texts at a time (gradient caching, Gao et al., 2021).
        """
        import torch  # a frozen encoder may have to run without it

        whole: Any = torch.tensor(self.embed(texts), dtype=torch.float32, device=self.device)
        yield list(range(len(texts))), whole.requires_grad_()
        for rows, piece in self.batches(texts):
            piece.backward(whole.grad[rows])
