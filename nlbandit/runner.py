"""Run one strategy's seeds into its folder, reusing what is finished. `run.ipynb` calls this."""

import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from nlbandit.config import Config
from nlbandit.data import Stream, load_dataset, load_stream
from nlbandit.errors import BanditError
from nlbandit.results import Run, read_run, records

# `nlbandit study` names a file here, and draws its bar from the count that the kernel writes.
PROGRESS_FILE = "NLBANDIT_PROGRESS"


def seeds(config: Config) -> range:
    return range(config.seed, config.seed + config.n_seeds)


def run_seeds(config: Config) -> list[Run]:
    """The config's runs, each read from `config.out` or else simulated and saved there."""
    first = load_stream(config)
    runs = finished(first)
    if missing := [seed for seed in seeds(config) if seed not in runs]:
        play = player(first.config)
        for done, seed in enumerate(missing):
            # Another command may have finished this seed in the meantime.
            run = finished(first, seed).get(seed)
            if run is None:
                run = play(load_stream(config, seed), _reporter(done * len(first)))
                store(run, first)
            runs[seed] = run
    return [runs[seed] for seed in seeds(config)]


def finished(stream: Stream, only: int | None = None) -> dict[int, Run]:
    """The stored runs of this experiment, by seed. Another's are refused, unless `overwrite`."""
    config, runs = stream.config, {}
    for path in records(Path(config.out), config.name):
        if only is None or path.stem == f"seed-{only}":
            run = read_run(path)
            if run and not _superseded(run, stream):
                runs[run.seed] = run
    return runs


def store(run: Run, stream: Stream) -> None:
    """Save a run. Superseded ones go only now that there is something to replace them."""
    out = Path(stream.config.out)
    with FileLock(out / f".{run.name}.lock"):
        for path in records(out, run.name):
            old = read_run(path)
            if old and _superseded(old, stream):
                path.unlink()
                path.with_suffix(".csv").unlink(missing_ok=True)
        run.save(out)


def player(config: Config) -> Callable[[Stream, Callable[[int], None] | None], Run]:
    """A function that plays a stream to a new agent. Frozen agents share one encoder."""
    # Imported here so that a check of the folder, or a reuse of it, does not wait for torch.
    from nlbandit.agent import NeuralLinear
    from nlbandit.cache import CachedEncoder
    from nlbandit.encoder import TransformerEncoder
    from nlbandit.simulation import simulate

    frozen = None if config.trains else TransformerEncoder(config)
    cached = None
    if frozen and config.cache_embeddings:
        dataset = load_dataset(config)
        cached = CachedEncoder(frozen, [dataset.texts[i] for i in dataset.ids(config.split)])

    def play(stream: Stream, progress: Callable[[int], None] | None) -> Run:
        agent = NeuralLinear(stream.arms, config, stream.seed, encoder=cached or frozen)
        run = simulate(agent, stream, progress)
        if cached:
            for key in ("seconds", "cpu_seconds"):
                run.info[key] = round(run.info[key] + len(stream) * getattr(cached, key), 3)
        return run

    return play


def _superseded(run: Run, stream: Stream) -> bool:
    config = stream.config
    changes = config.differences(run.info["parameters"])
    if not changes and run.info["data"]["fingerprint"] != stream.fingerprint:
        changes = [f"the data in {config.dataset} has changed"]
    if changes and not config.overwrite:
        raise BanditError(
            f"{Path(config.out, config.name)} holds runs of another experiment "
            f"({'; '.join(changes)}). Choose another out or name, or set overwrite."
        )
    return bool(changes)


def _reporter(offset: int) -> Callable[[int], None] | None:
    path = os.environ.get(PROGRESS_FILE)

    def report(step: int) -> None:
        if path and step % 20 == 0:
            Path(path).write_text(str(offset + step))

    return report
