"""BERT-tiny on Teams, with twice the texts and steps, on seeds that `run.py` does not use."""

from experiments import cases
from experiments.transfer import agents
from nlbandit.results import Run


def play(schedule: str, seed: int, split: str) -> Run:
    config = agents.scaled(agents.tuned("teams", "tiny", schedule), 2)
    return agents.play(config.replace(name=f"{config.name}_longer"), "teams", seed, split)


if __name__ == "__main__":
    axes = {"schedule": ["never", "rarely"]}
    cases.main(play, axes, "transfer/teams_longer/runs.csv", first_seed=5)
