"""The study's speed against plain `transformers` and calvera, in float32 with equal threads.

make speed                                    every row, on an idle machine with no GPU
python benchmarks/speed.py embed step         only these rows
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from calvera_study import CALVERA_PYTHON, run_calvera
from measure import show, side_by_side, study
from plain import PlainEncoder

from nlbandit import Config, NeuralLinear, load_stream, simulate
from nlbandit.encoder import TransformerEncoder
from nlbandit.trainer import Trainer

CONFIG = Config.load("often_network", device="cpu")


def embed() -> None:
    texts, plain, ours = load_stream(CONFIG).texts, PlainEncoder(CONFIG), TransformerEncoder(CONFIG)
    unseen = texts[:1000]  # `embed` keeps nothing, so every repeat tokenises them again
    gap = np.abs(plain.embed(unseen) - ours.embed(unseen)).max()
    slow, fast = side_by_side(lambda: plain.embed(unseen), lambda: ours.embed(unseen), repeats=3)

    # The first layer's matrix products. The second, for [CLS] alone, adds under 1%.
    tokens = np.array([len(ids) for ids in ours.tokens(unseen)], dtype=float)
    rate = (24 * 128**2 * tokens + 4 * 128 * tokens**2).sum() / fast
    peak = matmul_peak()
    share = f"{rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of the peak of {peak / 1e9:.0f}"
    show("Embedding 1,000 reviews", slow, fast, f"Largest difference {gap:.1e}. {share}.")


def matmul_peak(size: int = 2048) -> float:
    """The best of PyTorch's default, oneDNN and NumPy on one large product, in FLOP/s."""
    a, b = torch.rand(size, size), torch.rand(size, size)
    products = [lambda: a @ b, lambda: a.numpy() @ b.numpy()]
    if torch.backends.mkldnn.is_available():
        products.insert(0, partial(torch.nn.functional.linear, a.to_mkldnn(), b.to_mkldnn()))
    return 2 * size**3 / min(side_by_side(work, repeats=7)[0] for work in products)


def step() -> None:
    texts, rng = load_stream(CONFIG).texts[:100], np.random.default_rng(0)
    targets = np.where(rng.random((100, 1)) < 0.5, [np.nan, 1], [0, np.nan])
    weights = rng.uniform(-1, 1, (2, 129)) / 128**0.5
    works, gradients = [], []
    for encoder in (PlainEncoder(CONFIG), TransformerEncoder(CONFIG)):
        trainer = Trainer(encoder, CONFIG.replace(max_steps=1), np.random.default_rng(0))
        trainer.outputs = dict(zip("ab", weights, strict=True))
        works.append(partial(trainer.fit, texts, targets, ["a", "b"], n_new=100))
        works[-1]()
        found = [
            torch.zeros_like(p) if p.grad is None else p.grad for p in encoder.model.parameters()
        ]
        gradients.append(torch.cat([gradient.flatten() for gradient in found]))
    gap = (gradients[0] - gradients[1]).norm() / gradients[0].norm()
    show("A training step", *side_by_side(*works, repeats=5), f"Gradients differ by {gap:.1e}.")


def calvera(python: str, n_samples: int) -> None:
    theirs = run_calvera(python, "no_initial", per_round=1, lazy=False, n_samples=n_samples)
    stream = load_stream(Config.load("no_initial", n_samples=n_samples, device="cpu"))
    ours = simulate(NeuralLinear(stream.arms, stream.config), stream)
    regrets = f"Average regret {theirs.avg_regret:.3f} and {ours.avg_regret:.3f}."
    work = f"no_initial, {n_samples:,} reviews one at a time, against calvera"
    show(work, theirs.info["seconds"], ours.info["seconds"], regrets)


def often(n_samples: int) -> None:
    stream = load_stream(CONFIG.replace(n_samples=n_samples))
    plain, ours = (
        simulate(NeuralLinear(stream.arms, CONFIG, encoder=kind(CONFIG)), stream)
        for kind in (PlainEncoder, TransformerEncoder)
    )
    note = f"{(plain.steps.arm == ours.steps.arm).mean():.1%} of the choices are the same."
    work = f"An often_network run of {n_samples:,} reviews"
    show(work, plain.info["seconds"], ours.info["seconds"], note)


def jobs(out: Path) -> None:
    threads = torch.get_num_threads()
    one, job, total = study("--jobs", "1", "--out", str(out / "one"), threads=threads)
    print(f"Peak memory: {job:.2f} GB for the job, {total:.2f} GB with the command.", flush=True)
    two, *_ = study("--jobs", "2", "--out", str(out / "two"), threads=max(1, threads // 2))
    show("The five strategies, one job against two", one, two)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="any of: embed step often calvera jobs")
    parser.add_argument("--python", default=CALVERA_PYTHON, help="a Python that has calvera")
    parser.add_argument("--samples", type=int, default=5000, help="for often and calvera")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = {
            "embed": embed,
            "step": step,
            "calvera": partial(calvera, args.python, args.samples),
            "often": partial(often, args.samples),
            "jobs": partial(jobs, Path(scratch)),
        }
        if unknown := set(args.rows) - set(rows):
            parser.error(f"unknown rows: {', '.join(unknown)}")
        print(f"{torch.get_num_threads()} threads. Each row is reference / ours.")
        for row in args.rows or rows:
            rows[row]()


if __name__ == "__main__":
    main()
