"""Speed against plain `transformers`, ONNX Runtime and calvera, with equal threads.

make speed                                    every row, on an idle machine with no GPU
python -m benchmarks.speed embed step         only these rows
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import show, side_by_side, study
from benchmarks.plain import OnnxMiniLM, PlainEncoder
from experiments.calvera.run import CALVERA_PYTHON, run_calvera
from nlbandit import Bandit, Config, NeuralLinear, load_stream, simulate
from nlbandit.encoder import TransformerEncoder
from nlbandit.parts.building import build
from nlbandit.protocols import Encoder

CONFIG = Config.load("often_network", device="cpu")


def embed() -> None:
    texts = load_stream(CONFIG).texts
    plain = PlainEncoder(CONFIG)
    ours = TransformerEncoder(CONFIG)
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
    a = torch.rand(size, size)
    b = torch.rand(size, size)
    products = [lambda: a @ b, lambda: a.numpy() @ b.numpy()]
    if torch.backends.mkldnn.is_available():
        products.insert(0, partial(torch.nn.functional.linear, a.to_mkldnn(), b.to_mkldnn()))
    return 2 * size**3 / min(side_by_side(work, repeats=7)[0] for work in products)


def step() -> None:
    texts = load_stream(CONFIG).texts[:100]
    rng = np.random.default_rng(0)
    targets = np.where(rng.random((100, 1)) < 0.5, [np.nan, 1], [0, np.nan])
    weights = rng.uniform(-1, 1, (2, 129)) / 128**0.5
    works = []
    gradients = []
    for encoder in (PlainEncoder(CONFIG), TransformerEncoder(CONFIG)):
        trainer = Bandit(["a", "b"], CONFIG.replace(max_steps=1), encoder=encoder).trainer
        trainer.outputs = dict(zip("ab", weights, strict=True))
        works.append(partial(trainer.fit, texts, targets, ["a", "b"], n_new=100))
        works[-1]()
        found = [
            torch.zeros_like(p) if p.grad is None else p.grad for p in encoder.model.parameters()
        ]
        gradients.append(torch.cat([gradient.flatten() for gradient in found]))
    gap = (gradients[0] - gradients[1]).norm() / gradients[0].norm()
    show("A training step", *side_by_side(*works, repeats=5), f"Gradients differ by {gap:.1e}.")


def int8() -> None:
    config = Config.load("router", max_length=256, device="cpu")
    questions = load_stream(config).texts
    reviews = load_stream(CONFIG).texts
    encoders = {
        "plain": PlainEncoder(config, padding="longest"),
        "ONNX Runtime's int8": OnnxMiniLM(config),
        "our float32": TransformerEncoder(config),
        "ours": build("encoder", config.replace(dtype="int8")),
    }
    works = {
        "MiniLM in int8, 100 short texts one by one": [[text] for text in questions[:100]],
        "MiniLM in int8, 24 reviews 8 a call": [reviews[i : i + 8] for i in range(0, 24, 8)],
    }

    def embed_all(encoder: Encoder, calls: list[list[str]]) -> np.ndarray:
        z = np.concatenate([encoder.embed(texts) for texts in calls])
        return z / np.linalg.norm(z, axis=1, keepdims=True)

    for work, calls in works.items():
        turns = [partial(embed_all, encoder, calls) for encoder in encoders.values()]
        found = [turn() for turn in turns]
        *others, ours = side_by_side(*turns, repeats=5)
        for name, seconds, z in zip(encoders, others, found, strict=False):
            cosine = (z * found[-1]).sum(1).mean()
            show(f"{work}, against {name}", seconds, ours, f"Mean cosine {cosine:.3f}.")


def decide(n_samples: int) -> None:
    """The last 300 decisions of a stream, each in turn with the encoder alone on the same text."""
    stream = load_stream(Config.load("adaptive", dataset="banking77", dtype="int8"))
    agent = NeuralLinear(stream.arms, stream.config)
    seconds = []

    def play(text: str, label: str) -> None:
        decision = agent.act(text)
        agent.observe(decision.id, float(decision.arm == label))

    for text, label in list(zip(stream.texts, stream.labels, strict=True))[:n_samples]:
        turns = partial(agent.encoder.embed, [text]), partial(play, text, label)
        seconds.append(side_by_side(*turns, repeats=1))
    alone, whole = np.median(seconds[-300:], axis=0)
    show("act plus observe with adaptive on 77 arms, against its int8 encoder", whole, alone)


def layers() -> None:
    """A phase and its rebuild, with every layer of MiniLM training and with the last alone."""
    stream = load_stream(Config.load("router", n_samples=600))
    seconds = []
    for n_trainable in (None, 1):
        changes = {"train_at": [300, 600], "passes": 1, "batch_size": 32}
        config = stream.config.replace(trainable_layers=n_trainable, **changes)
        agent = NeuralLinear(stream.arms, config)
        agent.learn(stream.texts[:300], stream.labels[:300], [1] * 300)
        agent.learn(stream.texts[300:599], stream.labels[300:599], [1] * 299)
        last = partial(agent.learn, stream.texts[-1:], stream.labels[-1:], [1])
        seconds += side_by_side(last, repeats=1)
    show("MiniLM's second phase, at 600 texts, all layers against the last", *seconds)


def calvera(python: str, n_samples: int) -> None:
    theirs = run_calvera(python, "no_initial", per_round=1, lazy=False, n_samples=n_samples)
    stream = load_stream(Config.load("no_initial", n_samples=n_samples, device="cpu"))
    ours = simulate(Bandit(stream.arms, stream.config), stream)
    regrets = f"Average regret {theirs.avg_regret:.3f} and {ours.avg_regret:.3f}."
    work = f"no_initial, {n_samples:,} reviews one at a time, against calvera"
    show(work, theirs.info["seconds"], ours.info["seconds"], regrets)


def often(n_samples: int) -> None:
    stream = load_stream(CONFIG.replace(n_samples=n_samples))
    plain, ours = (
        simulate(Bandit(stream.arms, CONFIG, encoder=kind(CONFIG)), stream)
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
    parser.add_argument(
        "rows", nargs="*", help="any of: embed step int8 decide layers often calvera jobs"
    )
    parser.add_argument("--python", default=CALVERA_PYTHON, help="a Python that has calvera")
    parser.add_argument("--samples", type=int, default=5000, help="for decide, often and calvera")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = {
            "embed": embed,
            "step": step,
            "int8": int8,
            "decide": partial(decide, args.samples),
            "layers": layers,
            "calvera": partial(calvera, args.python, args.samples),
            "often": partial(often, args.samples),
            "jobs": partial(jobs, Path(scratch)),
        }
        unknown = set(args.rows) - set(rows)
        if unknown:
            parser.error(f"unknown rows: {', '.join(unknown)}")
        features = np._core._multiarray_umath.__cpu_features__
        has = [name for name in ("AVX2", "AVX512F", "AVX512VNNI", "ASIMDDP") if features.get(name)]
        print(f"{torch.get_num_threads()} threads; {', '.join(has)}. Rows are reference / ours.")
        for row in args.rows or rows:
            rows[row]()


if __name__ == "__main__":
    main()
