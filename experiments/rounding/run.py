"""What `dtype: int8` does to regret: published float32 runs, repeated in int8, paired by seed.

python -m experiments.rounding.run figures/many_arms router
"""

import argparse
from pathlib import Path

from nlbandit import Config, NeuralLinear, compare, load_runs, load_stream, simulate, summarize
from nlbandit.encoder import CachedEncoder
from nlbandit.parts.building import build


def main(folder: Path, name: str) -> None:
    runs = [run for run in load_runs(folder) if run.name == name]
    config = Config(**runs[0].info["parameters"]).replace(name=f"{name}_int8", dtype="int8")
    streams = [load_stream(config, run.seed) for run in runs]
    texts = sorted({text for stream in streams for text in stream.texts})
    encoder = CachedEncoder(build("encoder", config), texts)
    for stream in streams:
        agent = NeuralLinear(stream.arms, config, stream.seed, encoder=encoder)
        runs.append(simulate(agent, stream))
    for table in (summarize(runs), compare(runs)):
        print(table.round(4).to_string(index=False))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("name")
    main(**vars(parser.parse_args()))
