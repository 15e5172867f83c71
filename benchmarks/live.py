"""What one live decision costs, and whether that grows with the agent's age.

python -m benchmarks.live        needs Banking77 and an idle machine
"""

import pickle
from collections.abc import Callable, Iterator
from itertools import cycle, islice

import torch

from benchmarks.measure import side_by_side
from nlbandit import Config, NeuralLinear, load_stream
from nlbandit.encoder import TransformerEncoder
from nlbandit.parts.building import build
from nlbandit.protocols import Floats

Tickets = Iterator[tuple[str, str]]
REPEATS = 200


def aged(config: Config, encoder: TransformerEncoder, known: "Known", n: int) -> NeuralLinear:
    """An agent that has made `n` decisions and had their rewards, in batches to save time."""
    agent = NeuralLinear(sorted({label for _, label in known.tickets}), config, encoder=encoder)
    tickets = cycle(known.tickets)
    # Behind the agent's back, or it would embed its samples again.
    agent.bandit.parts.encoder.part = known
    for _ in range(n // 500):
        texts, labels = zip(*islice(tickets, 500), strict=True)
        decisions = agent.act(texts)
        rewards = [d.arm == label for d, label in zip(decisions, labels, strict=True)]
        agent.observe([d.id for d in decisions], rewards)
    agent.bandit.parts.encoder.part = encoder
    return agent


class Known:
    """Embeds the tickets once. Each repeat is jittered, so that a kernel head takes it as new."""

    def __init__(self, encoder: TransformerEncoder, tickets: list[tuple[str, str]]) -> None:
        self.encoder = encoder
        self.tickets = tickets
        texts = [text for text, _ in tickets]
        self.rows = dict(zip(texts, encoder.embed(texts), strict=True))
        self.rng = torch.Generator().manual_seed(0)

    def embed(self, texts: list[str]) -> Floats:
        if not all(text in self.rows for text in texts):
            return self.encoder.embed(texts)
        rows = torch.stack([torch.from_numpy(self.rows[text]) for text in texts])
        return (rows + 0.005 * torch.randn(rows.shape, generator=self.rng)).float().numpy()


def decide(agent: NeuralLinear, tickets: Tickets) -> Callable[[], None]:
    def once() -> None:
        text, label = next(tickets)
        decision = agent.act(text)
        agent.observe(decision.id, decision.arm == label)

    return once


def plain_call(encoder: TransformerEncoder, tickets: Tickets) -> Callable[[], None]:
    def once() -> None:
        with torch.inference_mode():
            encoder.model(**encoder.tokenizer(next(tickets)[0], return_tensors="pt"))

    return once


def main() -> None:
    stream = load_stream(Config(dataset="banking77", n_samples=5000 + REPEATS))
    for preset, n_arms, changes in [
        ("router", 2, {}),
        ("router", 77, {}),
        ("router", 77, {"policy": "thompson"}),
        ("no_initial", 2, {}),
    ]:
        config = Config.load(preset, device="cpu", **changes)
        encoder = build("encoder", config)
        arms = [stream.arms[stream.arms.index(label) % n_arms] for label in stream.labels]
        tickets = list(zip(stream.texts, arms, strict=True))
        known = Known(encoder, tickets[:5000])
        fresh = tickets[5000:]
        ages = [5000] if changes else [5000, 50_000]
        agents = [aged(config, encoder, known, age) for age in ages]
        works = [
            plain_call(encoder, iter(fresh)),
            *(decide(agent, iter(fresh)) for agent in agents),
        ]
        plain, young, *old = side_by_side(*works, repeats=REPEATS)
        line = f"{preset} ({config.policy}), {n_arms} arms: plain call {plain * 1e3:.1f} ms; "
        line += f"act + observe at 5,000 decisions {young / plain:.2f}x that"
        if old:
            megabytes = len(pickle.dumps(agents[1].head)) / 1e6
            line += f", at 50,000 {old[0] / plain:.2f}x ({old[0] / young:.2f}x the time at 5,000)"
            line += f", head {megabytes:.1f} MB"
        print(line, flush=True)


if __name__ == "__main__":
    main()
