"""calvera 1.0.2 itself, with the real BERT-tiny, on this project's streams.

calvera needs an environment of its own, so this file is run twice: by you, and then by that
environment's Python, which reads the stream from standard input and prints the choices.

    make calvera
"""

import argparse
import json
import logging
import runpy
import subprocess
import sys
import time
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import torch

CALVERA_PYTHON = ".venv/calvera/bin/python"
ALSO_LAZY = ["with_initial", "once_network", "often_network"]


def name_of(strategy: str, lazy: bool) -> str:
    return f"calvera_{strategy}_lazy" if lazy else f"calvera_{strategy}"


def run_calvera(
    python: str, strategy: str, per_round: int, lazy: bool, shortcut: bool = False, **overrides: Any
) -> Any:
    """One of our strategies, played by calvera. Returns a `Run`.

    With `shortcut`, the network that calvera is given computes the same function in less time.
    """
    from experiments.recording import record
    from nlbandit import Config, load_stream

    stream = load_stream(Config.load(strategy, **overrides))
    job = {
        "config": stream.config.model_dump(mode="json"),
        "texts": stream.texts,
        "labels": [stream.arms.index(label) for label in stream.labels],
        "per_round": per_round,
        "lazy": lazy,
        "shortcut": shortcut,
        "threads": torch.get_num_threads(),
    }
    command = [python, __file__, "--play"]
    printed = subprocess.check_output(command, input=json.dumps(job), text=True)
    result = json.loads(printed.splitlines()[-1])
    name = name_of(strategy, lazy)
    settings = {"strategy": strategy, "per_round": per_round, "lazy_uncertainty_update": lazy}
    arms = [stream.arms[arm] for arm in result["arms"]]
    return record(name, stream, arms, settings, result["seconds"], result["cpu_seconds"])


def play(job: dict[str, Any]) -> dict[str, Any]:
    import lightning
    from calvera.bandits import NeuralLinearBandit
    from calvera.utils.data_storage import ListDataBuffer, SlidingWindowRetrievalStrategy
    from transformers import AutoModel, AutoTokenizer

    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    config = job["config"]
    size = job["per_round"]
    torch.set_num_threads(job["threads"])
    torch.manual_seed(config["seed"])
    tokenizer = AutoTokenizer.from_pretrained(config["tokenizer"])

    # By its path, since nlbandit is not installed beside calvera.
    through = runpy.run_path(str(Path(__file__).parents[2] / "nlbandit/encoder/bert.py"))["through"]

    class Cls(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.bert = AutoModel.from_pretrained(config["encoder"])

        def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            self.bert.eval()  # dropout off, as in our runs
            ids = ids.reshape(len(ids), -1)
            mask = mask.reshape(len(mask), -1)
            if not job["shortcut"]:
                return self.bert(input_ids=ids, attention_mask=mask).last_hidden_state[:, 0]
            inputs = self.bert.embeddings(ids)
            order = mask.sum(1).argsort()  # texts of like length go together, with less padding
            states = []
            for x, is_word in zip(inputs[order].split(8), mask[order].bool().split(8), strict=True):
                length = int(is_word.sum(1).max())
                layers = list(self.bert.encoder.layer)
                states.append(through(layers, x[:, :length], is_word[:, :length], first_only=True))
            return torch.cat(states)[order.argsort(), 0]

    bandit = NeuralLinearBandit(
        Cls(),
        ListDataBuffer(SlidingWindowRetrievalStrategy(config["window_size"])),
        n_embedding_size=128,
        contextualization_after_network=True,
        n_arms=2,
        min_samples_required_for_training=config["min_samples_required_for_training"],
        initial_train_steps=config["initial_train_steps"],
        train_batch_size=config["batch_size"],
        learning_rate=config["learning_rate"],
        weight_decay=config["weight_decay"],
        early_stop_threshold=config["early_stop_loss"],
        eps=config["eps"],
        lazy_uncertainty_update=job["lazy"],
    )
    started = time.perf_counter()
    cpu_started = time.process_time()
    arms = []
    for start in range(0, len(job["texts"]), size):
        tokens = tokenizer(
            job["texts"][start : start + size],
            max_length=config["max_length"],
            padding="max_length",
            truncation=True,
            return_tensors="pt",
        )
        inputs = tokens["input_ids"][:, None], tokens["attention_mask"][:, None]
        with torch.no_grad():
            chosen, _ = bandit(inputs)
            right = chosen.argmax(1) == torch.tensor(job["labels"][start : start + size])
            bandit.record_feedback(inputs, right.float()[:, None], chosen)
        arms += chosen.argmax(1).tolist()
        trains = bandit.should_train_network
        lightning.Trainer(
            max_epochs=1,
            max_steps=config["max_steps"] if trains else -1,
            gradient_clip_val=config["gradient_clip"] if trains else None,
            accelerator="cpu",
            barebones=True,
        ).fit(bandit)
    seconds = time.perf_counter() - started
    cpu_seconds = time.process_time() - cpu_started
    return {"arms": arms, "seconds": seconds, "cpu_seconds": cpu_seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=CALVERA_PYTHON, help="a Python that has calvera")
    parser.add_argument("--out", type=Path, default=Path("figures/local/calvera"))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--seed", type=int, help="this one alone")
    parser.add_argument("--play", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.play:
        return print(json.dumps(play(json.load(sys.stdin))))

    from nlbandit.config.paramfiles import STRATEGIES
    from nlbandit.results import record_path

    settings = [(strategy, False) for strategy in STRATEGIES]
    settings += [(strategy, True) for strategy in ALSO_LAZY]
    seeds = range(args.seeds) if args.seed is None else [args.seed]
    for seed, (strategy, lazy) in product(seeds, settings):
        if not record_path(args.out, name_of(strategy, lazy), seed).exists():
            run = run_calvera(
                args.python, strategy, per_round=100, lazy=lazy, shortcut=True, seed=seed
            )
            run.save(args.out)
            print(run, flush=True)


if __name__ == "__main__":
    main()
