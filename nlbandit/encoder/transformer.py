"""From texts to embeddings, with any Hugging Face text encoder."""

import shutil
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from nlbandit.config import Config
from nlbandit.encoder import bert, pretrained
from nlbandit.encoder.frozen import FrozenLayers
from nlbandit.encoder.int8 import Int8Model, Runner
from nlbandit.encoder.pretrained import first_line, load_pretrained, pick_device, quiet
from nlbandit.encoder.tokens import Ids, Tokens
from nlbandit.errors import BanditError
from nlbandit.protocols import Floats

# Tokens per forward pass, and per thread on a CPU, which is fastest while they fit its cache.
CPU_TOKENS, GPU_TOKENS = 2048, 32768
# Tokens × layers × width in a pass that trains. Its gradient needs about 80 bytes for each.
CPU_STATES, GPU_STATES = 5_000_000, 40_000_000
# Lengths are rounded up to this so that shapes repeat: oneDNN compiles a kernel for each.
LENGTH_STEP = 8
PROBES = ["a", "a film that was far too long, and late", "a card was lost, so send my refund"]
MIN_COSINE = 0.97  # of int8's embeddings of the probes with float32's


class TransformerEncoder:
    """A pretrained transformer and its tokenizer, pooled to one vector per text."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.device = pick_device("cpu" if config.dtype == "int8" else config.device)
        model, tokenizer = load_pretrained(config)
        self.model = model.to(self.device)
        self.tokens = Tokens(tokenizer, config, pretrained.longest_input(model, tokenizer))
        n_trainable = config.trainable_layers
        self._frozen = FrozenLayers(model, n_trainable) if n_trainable else None
        self._int8: Int8Model | None = None
        exact = self._probe()
        if config.dtype == "int8":
            self._int8 = Int8Model(model, first_only=config.pooling == "cls")
            cosine = float(F.cosine_similarity(exact, self._probe()).mean())
            if not cosine >= MIN_COSINE:
                raise BanditError(
                    f"dtype int8 cannot serve '{config.encoder}': its embeddings have a cosine of "
                    f"only {cosine:.2f} with float32's. Use float32."
                )

    def embed(self, texts: Sequence[str]) -> Floats:
        embeddings = np.empty((len(texts), self.model.config.hidden_size))
        if self._int8:
            threads, ids = torch.get_num_threads(), self.tokens(texts)
            if len(texts) < 2 * threads:
                for row, text in enumerate(ids):
                    embeddings[row] = self._embed_int8(self._int8.runner(threads), text)
            else:  # a text to each thread is faster than all threads on each text, and rounds alike
                with ThreadPoolExecutor(threads) as pool:
                    embed = partial(self._embed_int8, self._int8.runner(1))
                    embeddings[:] = list(pool.map(embed, ids))
            return embeddings
        with torch.inference_mode():
            for rows, batch in self.batches(texts):
                embeddings[rows] = batch.cpu().numpy()
        return embeddings

    def batches(self, texts: Sequence[str]) -> Iterator[tuple[list[int], Tensor]]:
        """Positions in `texts` and their embeddings, in batches of like length."""
        if self._int8:
            raise BanditError("An int8 encoder cannot be trained. Use dtype float32.")
        chunks = [self.tokens.chunks(ids) for ids in self.tokens(texts)]
        order = sorted(range(len(texts)), key=lambda row: (-len(chunks[row]), -len(chunks[row][0])))
        budget = self._budget()
        for n_chunks, group in groupby(order, key=lambda row: len(chunks[row])):
            waiting = deque(group)
            while waiting:
                length = len(chunks[waiting[0]][0])
                if len(texts) > 1:
                    length = min(length + -length % LENGTH_STEP, self.tokens.longest)
                size = min(len(waiting), max(1, budget // (length * n_chunks)))
                rows = [waiting.popleft() for _ in range(size)]
                pooled = self._forward([texts[r] for r in rows], [chunks[r] for r in rows], length)
                yield rows, F.normalize(pooled) if self.config.normalize else pooled

    def keep(self, texts: Sequence[str]) -> None:
        """Remember what can be reused of texts that training will read again."""
        self.tokens.keep(texts)

    def forget(self, texts: Sequence[str]) -> None:
        """Drop all that was kept of these texts."""
        self.tokens.forget(texts)
        if self._frozen:
            self._frozen.forget(texts)

    def save(self, folder: Path) -> None:
        with quiet():
            self.model.save_pretrained(folder)
            self.tokens.tokenizer.save_pretrained(folder)
        for weights in Path(folder).glob("*.safetensors"):  # written for their owner alone
            shutil.copymode(Path(folder, "config.json"), weights)

    def _probe(self) -> Tensor:
        """Embed texts that begin alike, and refuse a model that cannot tell them apart."""
        name = self.config.encoder
        try:
            z = torch.from_numpy(self.embed(PROBES))
        except Exception as error:  # a model of images, say, fails in a way of its own
            raise BanditError(f"'{name}' cannot embed text: {first_line(error)}") from error
        cut_short = len(self.tokens(PROBES)[0]) == self.config.max_length
        if (z - z[0]).norm() <= 1e-5 * z.norm() and not cut_short:
            causal = " A causal model needs pooling: mean." if self.config.pooling == "cls" else ""
            raise BanditError(f"'{name}' gives texts that begin alike the same embedding.{causal}")
        return z

    def _budget(self) -> int:
        """The most tokens in a pass."""
        on_cpu, layout = self.device.type == "cpu", self.model.config
        tokens = CPU_TOKENS * torch.get_num_threads() if on_cpu else GPU_TOKENS
        if not torch.is_grad_enabled():
            return tokens
        layers = self.config.trainable_layers or layout.num_hidden_layers
        return min(tokens, (CPU_STATES if on_cpu else GPU_STATES) // (layers * layout.hidden_size))

    def _embed_int8(self, model: Runner, text: Ids) -> np.ndarray:
        chunks = self.tokens.chunks(text)
        if self.config.pooling == "cls":
            pooled = [model(ids)[0] for ids in chunks]
        else:
            pairs = zip(self.tokens.weights(chunks), chunks, strict=True)
            pooled = [weights @ model(ids) / len(ids) for weights, ids in pairs]
        z = np.add.reduce(pooled) / len(chunks)
        return z / max(np.linalg.norm(z), 1e-12) if self.config.normalize else z

    def _forward(self, texts: list[str], chunks: list[list[Ids]], length: int) -> Tensor:
        batch = [ids for parts in chunks for ids in parts]
        real = np.arange(length) < np.array([len(ids) for ids in batch])[:, None]
        padded = np.full(real.shape, self.tokens.tokenizer.pad_token_id or 0)
        padded[real] = np.concatenate(batch)
        ids, mask = (torch.as_tensor(array, device=self.device) for array in (padded, real))
        with torch.autocast(self.device.type, torch.bfloat16, self.config.dtype == "bfloat16"):
            states = self._states(texts, ids, mask).float()
        if self.config.pooling == "cls":
            pooled = states[:, 0]
        else:
            weights = np.zeros(real.shape, np.float32)
            weights[real] = np.concatenate([w for c in chunks for w in self.tokens.weights(c)])
            weighted = states * torch.as_tensor(weights, device=self.device)[..., None]
            pooled = weighted.sum(1) / mask.sum(1, keepdim=True)
        return pooled.unflatten(0, (len(texts), -1)).mean(1)

    def _states(self, texts: list[str], ids: Tensor, mask: Tensor) -> Tensor:
        model, frozen = self.model, self._frozen
        if not bert.has_shortcut(model):
            return pretrained.plain_states(model, ids, mask)
        x = frozen.states(texts, ids, mask, self.tokens) if frozen else bert.inputs(model, ids)
        layers = list(model.encoder.layer)[frozen.depth if frozen else 0 :]
        return bert.through(layers, x, mask, first_only=self.config.pooling == "cls")
