"""The gradient of 32 texts, beside plain `transformers` padded to the batch's longest text.

python -m benchmarks.training [ROW ...]        needs Banking77, peft and an idle machine
"""

import sys
from functools import partial
from itertools import cycle

import numpy as np
import torch
from peft import LoraConfig, inject_adapter_in_model

from benchmarks.measure import show, side_by_side
from benchmarks.plain import PlainEncoder
from nlbandit import Config, load_stream
from nlbandit.encoder import TransformerEncoder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
N_BATCHES = 7


def questions() -> list[str]:
    return load_stream(Config(dataset="banking77", n_samples=32 * N_BATCHES)).texts


def sentences(count: int) -> list[str]:
    """So many of each review's first sentences."""
    reviews = load_stream(Config(n_samples=32 * N_BATCHES)).texts
    return [". ".join(review.split(". ")[:count]) for review in reviews]


ROWS = {
    "minilm": (MINILM, questions, 128),
    "sentence": (MINILM, partial(sentences, 1), 128),
    "paragraph": (MINILM, partial(sentences, 4), 128),
    "equal": (MINILM, partial(sentences, 99), 32),
    "distilbert": ("distilbert/distilbert-base-uncased", questions, 128),
    "roberta": ("FacebookAI/roberta-base", questions, 128),
    "lora": (MINILM, questions, 128),
}


def gradient(encoder: PlainEncoder | TransformerEncoder, texts: list[str]) -> None:
    encoder.model.zero_grad(set_to_none=False)
    for _, embeddings in encoder.batches(texts):
        (embeddings @ torch.linspace(-1, 1, embeddings.shape[1])).square().sum().backward()


def measure(row: str) -> None:
    model, read_texts, max_length = ROWS[row]
    config = Config(encoder=model, max_length=max_length, pooling="mean", normalize=False)
    config = config.replace(device="cpu")
    batches = np.reshape(read_texts(), (-1, 32)).tolist()
    works = []
    gradients = []
    for encoder in (PlainEncoder(config, padding="longest"), TransformerEncoder(config)):
        if row == "lora":
            torch.manual_seed(0)
            inject_adapter_in_model(LoraConfig(target_modules=["query", "value"]), encoder.model)
        trained = [weights for weights in encoder.model.parameters() if weights.requires_grad]
        for weights in trained:
            weights.grad = torch.zeros_like(weights)
        gradient(encoder, batches[0])
        gradients.append(torch.cat([weights.grad.flatten() for weights in trained]).double())
        turns = cycle([partial(gradient, encoder, texts) for texts in batches[1:]])
        works.append(lambda turns=turns: next(turns)())
    gap = (gradients[0] - gradients[1]).norm() / gradients[0].norm()
    show(row, *side_by_side(*works, repeats=N_BATCHES - 1), f"Gradients differ by {gap:.0e}.")


if __name__ == "__main__":
    for name in sys.argv[1:] or ROWS:
        measure(name)
