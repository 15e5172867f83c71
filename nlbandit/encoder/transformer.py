"""From texts to embeddings, with any Hugging Face text encoder."""

import math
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
from nlbandit.encoder.folder import content
from nlbandit.encoder.int8 import Int8Model, Runner
from nlbandit.encoder.pretrained import first_line, load_pretrained, pick_device, quiet
from nlbandit.encoder.tokens import Ids, Tokens
from nlbandit.errors import BanditError
from nlbandit.protocols import Floats

# The most tokens in a forward pass. A CPU is fastest while each thread's share fits its cache.
CPU_TOKENS = 2048  # per thread
GPU_TOKENS = 32768
# The most states (tokens × layers × width) in a pass that trains. Each needs about 80 bytes.
CPU_STATES = 5_000_000
GPU_STATES = 40_000_000
# Lengths are rounded up to this so that shapes repeat: oneDNN compiles a kernel for each.
LENGTH_STEP = 8
# Texts on which a model is tried as it loads. They begin alike, to catch one that reads no further.
PROBES = ["a", "a film that was far too long, and late", "a card was lost, so send my refund"]
MIN_COSINE = 0.97  # of int8's embeddings of the probes with float32's


class TransformerEncoder:
    """A pretrained transformer and its tokenizer, pooled to one vector per text."""

    def __init__(self, config: Config) -> None:
        self.config = config.model_copy(update={"extra_encoders": {}})  # it is this one alone
        self.device = pick_device("cpu" if config.dtype == "int8" else config.device)
        model, tokenizer = load_pretrained(config)
        # The caches' key is taken at once, since the files may change while the model is in use.
        is_cached = config.cache_embeddings or config.dtype == "int8"
        self.content = content(config) if is_cached else ""
        self.model = model.to(self.device)
        self.tokens = Tokens(tokenizer, config, pretrained.longest_input(model, tokenizer))
        if config.trainable_layers:
            pretrained.freeze_all_but_last(model, config.trainable_layers)
        self._int8: Int8Model | None = None
        exact = self._probe()
        if config.dtype == "int8":
            self._int8 = Int8Model(model, self.content, first_only=config.pooling == "cls")
            self._check_rounding(exact)

    def embed(self, texts: Sequence[str]) -> Floats:
        if self._int8:
            return self._embed_int8(self._int8, texts)
        embeddings = np.empty((len(texts), self.model.config.hidden_size))
        with torch.inference_mode():
            for rows, batch in self.batches(texts):
                embeddings[rows] = batch.cpu().numpy()
        return embeddings

    def batches(self, texts: Sequence[str]) -> Iterator[tuple[list[int], Tensor]]:
        """Positions in `texts` and their embeddings, in batches of like length."""
        if self._int8:
            raise BanditError("An int8 encoder cannot be trained. Use dtype float32.")
        chunks = [self.tokens.chunks(ids) for ids in self.tokens(texts)]
        for rows, length in self._plan_batches(chunks):
            pooled = self._forward([chunks[row] for row in rows], length)
            if self.config.normalize:
                pooled = F.normalize(pooled)
            yield rows, pooled

    def keep(self, texts: Sequence[str]) -> None:
        """Remember what can be reused of texts that training will read again."""
        self.tokens.keep(texts)

    def forget(self, texts: Sequence[str]) -> None:
        """Drop all that was kept of these texts."""
        self.tokens.forget(texts)

    def save(self, folder: Path) -> None:
        with quiet():
            self.model.save_pretrained(folder)
            self.tokens.tokenizer.save_pretrained(folder)
        # safetensors ignores the umask, and writes files that only their owner can read.
        for weights in Path(folder).glob("*.safetensors"):
            shutil.copymode(Path(folder, "config.json"), weights)

    def _probe(self) -> Tensor:
        """Embed texts that begin alike, and refuse a model that cannot tell them apart."""
        name = self.config.encoder
        try:
            embeddings = torch.from_numpy(self.embed(PROBES))
        except Exception as error:  # a model of images, say, fails in a way of its own
            raise BanditError(f"'{name}' cannot embed text: {first_line(error)}") from error
        all_alike = (embeddings - embeddings[0]).norm() <= 1e-5 * embeddings.norm()
        # If max_length leaves room for the first word alone, the model is not to blame.
        cut_short = len(self.tokens(PROBES)[0]) == self.config.max_length
        if all_alike and not cut_short:
            causal = " A causal model needs pooling: mean." if self.config.pooling == "cls" else ""
            raise BanditError(f"'{name}' gives texts that begin alike the same embedding.{causal}")
        return embeddings

    def _check_rounding(self, exact: Tensor) -> None:
        """Refuse an int8 model whose embeddings of the probes are far from float32's."""
        cosine = float(F.cosine_similarity(exact, self._probe()).mean())
        if not cosine >= MIN_COSINE:  # written so that NaN is refused too
            raise BanditError(
                f"dtype int8 cannot serve '{self.config.encoder}': its embeddings have a cosine of "
                f"only {cosine:.2f} with float32's. Use float32."
            )

    def _embed_int8(self, model: Int8Model, texts: Sequence[str]) -> Floats:
        embeddings = np.empty((len(texts), self.model.config.hidden_size))
        threads = torch.get_num_threads()
        encoded = self.tokens(texts)
        if len(texts) < 2 * threads:
            for row, ids in enumerate(encoded):
                embeddings[row] = self._embed_one_int8(model.runner(threads), ids)
        else:  # a text to each thread is faster than all threads on each text, and rounds alike
            with ThreadPoolExecutor(threads) as pool:
                embed_one = partial(self._embed_one_int8, model.runner(1))
                embeddings[:] = list(pool.map(embed_one, encoded))
        return embeddings

    def _embed_one_int8(self, run: Runner, ids: Ids) -> np.ndarray:
        chunks = self.tokens.chunks(ids)
        if self.config.pooling == "cls":
            pooled = [run(chunk)[0] for chunk in chunks]
        else:
            pairs = zip(self.tokens.weights(chunks), chunks, strict=True)
            pooled = [weights @ run(chunk) / len(chunk) for weights, chunk in pairs]
        embedding = np.add.reduce(pooled) / len(chunks)
        if self.config.normalize:
            return embedding / max(np.linalg.norm(embedding), 1e-12)
        return embedding

    def _plan_batches(self, chunks: list[list[Ids]]) -> Iterator[tuple[list[int], int]]:
        """Each batch's positions in `chunks`, and the length to which it is padded.

        A batch's texts have the same number of chunks, and like lengths, to waste little padding.
        """
        n_chunks = [len(parts) for parts in chunks]
        lengths = [len(parts[0]) for parts in chunks]  # a text's first chunk is its longest
        longest_first = sorted(range(len(chunks)), key=lambda row: (-n_chunks[row], -lengths[row]))
        most_tokens = self._most_tokens()
        for chunks_per_text, group in groupby(longest_first, key=lambda row: n_chunks[row]):
            waiting = deque(group)
            while waiting:
                length = lengths[waiting[0]]
                if len(chunks) > 1:  # a lone text is never padded
                    rounded_up = math.ceil(length / LENGTH_STEP) * LENGTH_STEP
                    length = min(rounded_up, self.tokens.longest)
                texts_that_fit = max(1, most_tokens // (length * chunks_per_text))
                size = min(len(waiting), texts_that_fit)
                yield [waiting.popleft() for _ in range(size)], length

    def _most_tokens(self) -> int:
        """The most tokens in a forward pass."""
        on_cpu = self.device.type == "cpu"
        tokens = CPU_TOKENS * torch.get_num_threads() if on_cpu else GPU_TOKENS
        if not torch.is_grad_enabled():
            return tokens
        layout = self.model.config
        n_layers = self.config.trainable_layers or layout.num_hidden_layers
        states_per_token = n_layers * layout.hidden_size
        most_states = CPU_STATES if on_cpu else GPU_STATES
        return min(tokens, most_states // states_per_token)

    def _forward(self, chunks: list[list[Ids]], length: int) -> Tensor:
        """One embedding a text, which is the mean of its chunks' embeddings."""
        all_chunks = [ids for parts in chunks for ids in parts]
        lengths = np.array([len(ids) for ids in all_chunks])
        is_token = np.arange(length) < lengths[:, None]  # (chunks, length), false at padding
        padded = np.full(is_token.shape, self.tokens.tokenizer.pad_token_id or 0)
        padded[is_token] = np.concatenate(all_chunks)
        ids = torch.as_tensor(padded, device=self.device)
        mask = torch.as_tensor(is_token, device=self.device)

        in_bfloat16 = self.config.dtype == "bfloat16"
        with torch.autocast(self.device.type, torch.bfloat16, enabled=in_bfloat16):
            states = self._states(ids, mask).float()

        if self.config.pooling == "cls":
            pooled = states[:, 0]
        else:
            weights = self._padded_weights(chunks, is_token)
            pooled = (states * weights[..., None]).sum(1) / mask.sum(1, keepdim=True)
        by_text = pooled.unflatten(0, (len(chunks), -1))  # (texts, chunks, width)
        return by_text.mean(1)

    def _padded_weights(self, chunks: list[list[Ids]], is_token: np.ndarray) -> Tensor:
        """How much each token counts in its chunk's mean, with 0 for padding."""
        by_chunk = [weights for parts in chunks for weights in self.tokens.weights(parts)]
        padded = np.zeros(is_token.shape, np.float32)
        padded[is_token] = np.concatenate(by_chunk)
        return torch.as_tensor(padded, device=self.device)

    def _states(self, ids: Tensor, mask: Tensor) -> Tensor:
        """The last hidden states, (chunks, tokens, width)."""
        if not bert.has_shortcut(self.model):
            return pretrained.plain_states(self.model, ids, mask)
        x = bert.inputs(self.model, ids)
        first_only = self.config.pooling == "cls"
        return bert.through(self.model.encoder.layer, x, mask, first_only)
