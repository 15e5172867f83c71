"""Does the loss matter more than the schedule? The twins with the squared error are `run.py`'s."""

from experiments import cases
from experiments.transfer import agents
from nlbandit.results import Run


def play(task: str, encoder: str, schedule: str, seed: int, split: str) -> Run:
    return agents.play(agents.with_softmax(task, encoder, schedule), task, seed, split)


if __name__ == "__main__":
    axes = {"task": agents.SOFTMAX_TASKS, "encoder": [*agents.ENCODERS], "schedule": agents.TRAINED}
    cases.main(play, axes, "transfer/softmax/runs.csv")
