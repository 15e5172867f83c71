"""Does retraining help with another encoder or task? `make transfer`."""

from itertools import product

from experiments import cases
from experiments.transfer import agents
from nlbandit.results import Run

AGENTS = [*map("_".join, product(agents.ENCODERS, agents.SCHEDULES)), "auto"]


def play(task: str, agent: str, seed: int, split: str) -> Run:
    config = agents.auto(task) if agent == "auto" else agents.tuned(task, *agent.split("_"))
    return agents.play(config, task, seed, split)


if __name__ == "__main__":
    cases.main(play, {"task": agents.TASKS, "agent": AGENTS}, "transfer/runs.csv")
