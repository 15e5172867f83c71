"""Does the study's answer survive other readings of what the original leaves open?

Each reading changes one thing, and runs `once_network` and `often_network`.

    make readings
"""

import argparse
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from nlbandit import Bandit, Config, load_stream, simulate
from nlbandit.encoder import TransformerEncoder
from nlbandit.results import Run, record_path
from nlbandit.trainer import Trainer

STRATEGIES = ["once_network", "often_network"]
READINGS: dict[str, dict[str, Any]] = {
    "fixed_noise": {"noise_a0": 1e9, "noise_b0": 1e9},  # a prior that no rewards can move
    "output_from_head": {"output_from_head": True},
    "every_32": {"initial_train_every": 32},
    "kept_adam": {},
    "dropout": {},
}
TEXTS_PER_PASS = 10


class KeptAdam(Trainer):
    """Adam's step count and moments carry over from one phase to the next."""

    last: torch.optim.Optimizer | None = None

    def make_optimizer(self, output: Tensor) -> torch.optim.Optimizer:
        optimizer = super().make_optimizer(output)
        if self.last:
            optimizer.load_state_dict(self.last.state_dict())
        self.last = optimizer
        return optimizer


class WithDropout(TransformerEncoder):
    """BERT's own dropout is on in gradient steps. The embeddings that the head gets have none."""

    def batches(self, texts: Sequence[str]) -> Iterator[tuple[list[int], Tensor]]:
        if not torch.is_grad_enabled():
            yield from super().batches(texts)
            return
        ids = [torch.tensor(text) for text in self.tokens(texts)]
        by_length = sorted(range(len(texts)), key=lambda row: len(ids[row]))
        for start in range(0, len(texts), TEXTS_PER_PASS):
            rows = by_length[start : start + TEXTS_PER_PASS]
            self.model.train()
            embeddings = self.first_state(pad_sequence([ids[r] for r in rows], batch_first=True))
            self.model.eval()
            yield rows, embeddings

    def first_state(self, ids: Tensor) -> Tensor:
        """As `transformers` computes it, but for `[CLS]` alone in the last layer, to save time."""
        is_word = (ids != 0)[:, None, None, :]
        x = self.model.embeddings(ids)
        for layer in self.model.encoder.layer:
            attention = layer.attention.self
            asking = x[:, :1] if layer is self.model.encoder.layer[-1] else x
            projected = [attention.query(asking), attention.key(x), attention.value(x)]
            by_head = (attention.num_attention_heads, -1)
            query, key, value = (each.unflatten(-1, by_head).transpose(1, 2) for each in projected)
            dropout = attention.dropout.p if self.model.training else 0
            context = F.scaled_dot_product_attention(query, key, value, is_word, dropout)
            mixed = layer.attention.output(context.transpose(1, 2).flatten(2), asking)
            x = layer.feed_forward_chunk(mixed)
        return x[:, 0]


def play(strategy: str, reading: str, seed: int, **overrides: Any) -> Run:
    name = f"{strategy}_{reading}"
    config = Config.load(strategy, name=name, seed=seed, **READINGS[reading], **overrides)
    stream = load_stream(config)
    torch.manual_seed(seed)  # dropout draws from torch's global generator
    encoder = WithDropout(config) if reading == "dropout" else None
    trainer = KeptAdam if reading == "kept_adam" else None
    return simulate(Bandit(stream.arms, config, encoder=encoder, trainer=trainer), stream)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("figures/local/readings"))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--readings", nargs="+", choices=list(READINGS), default=list(READINGS))
    args = parser.parse_args()
    for reading, seed, strategy in product(args.readings, range(args.seeds), STRATEGIES):
        if not record_path(args.out, f"{strategy}_{reading}", seed).exists():
            run = play(strategy, reading, seed)
            run.save(args.out)
            print(run, flush=True)


if __name__ == "__main__":
    main()
