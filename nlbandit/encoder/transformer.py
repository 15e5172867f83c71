"""From texts to embeddings, with any Hugging Face text encoder."""

import math
import shutil
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor
from torch.nn import functional as F

from nlbandit.config import Config
from nlbandit.encoder import bert, own_settings, pretrained
from nlbandit.encoder.model_files import content
from nlbandit.encoder.tokens import PROBES, Ids, Tokens, markers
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
LEAST_FILL = 0.6  # without the shortcut, a batch holds no text under this share of its longest


class TransformerEncoder:
    """A pretrained transformer and its tokenizer, pooled to one vector per text."""

    @torch.inference_mode(False)  # or weights that are loaded in that mode could never train
    def __init__(self, config: Config) -> None:
        if config.dtype == "int8":
            raise BanditError("A TransformerEncoder cannot run in int8. Let the bandit make it.")
        self.config = config.model_copy(update={"extra_encoders": {}})  # it is this one alone
        self.device = pretrained.pick_device(config.device)
        model, self.tokenizer = pretrained.load_pretrained(config)
        self.model = model.to(self.device)
        self._as_loaded = bert.outline(model)
        # A sparse gradient spares each small batch a write to the whole vocabulary's rows.
        model.get_input_embeddings().sparse = self.device.type == "cpu"
        self.width = model.config.hidden_size
        self.contents = [content(config)]
        self.facts = {  # all that is needed of the model besides its weights
            "content": self.contents[0],
            "width": self.width,
            "limit": pretrained.longest_input(model, self.tokenizer),
            "markers": markers(self.tokenizer),
            "own_settings": model.config.own_settings,
        }
        settings = own_settings.follow(model.config.own_settings, config)
        self.normalize = settings.normalize
        self.tokens = Tokens(self.tokenizer, self.facts, settings)
        if config.trainable_layers:
            pretrained.freeze_all_but_last(model, config.trainable_layers)
        self._probe()

    def embed(self, texts: Sequence[str]) -> Floats:
        embeddings = np.empty((len(texts), self.width))
        with torch.inference_mode():
            for rows, batch in self.batches(texts):
                embeddings[rows] = batch.cpu().numpy()
        return embeddings

    def batches(self, texts: Sequence[str]) -> Iterator[tuple[list[int], Tensor]]:
        """Positions in `texts` and their embeddings, in batches of like length."""
        chunks = [self.tokens.chunks(ids) for ids in self.tokens(texts)]
        has_shortcut = bert.has_shortcut(self.model) and bert.outline(self.model) == self._as_loaded
        for rows, length in self._plan_batches(chunks, has_shortcut):
            pooled = self._forward([chunks[row] for row in rows], length, has_shortcut)
            if self.normalize:
                pooled = F.normalize(pooled)
            yield rows, pooled

    def keep(self, texts: Sequence[str]) -> None:
        """Remember what can be reused of texts that training will read again."""
        self.tokens.keep(texts)

    def forget(self, texts: Sequence[str]) -> None:
        """Drop all that was kept of these texts."""
        self.tokens.forget(texts)

    def save(self, folder: Path) -> None:
        # peft moves a layer's weights into a `base_layer`. Its own are the trainer's to put back.
        weights = self.model.state_dict().items()
        named_as_loaded = {name.replace(".base_layer", ""): value for name, value in weights}
        try:
            with pretrained.quiet():
                self.model.save_pretrained(folder, state_dict=named_as_loaded)
                self.tokenizer.save_pretrained(folder)
        except SafetensorError as error:  # which is how it reports a full disk
            raise OSError(error) from None
        # safetensors ignores the umask, and writes files that only their owner can read.
        for file in folder.glob("*.safetensors"):
            shutil.copymode(folder / "config.json", file)

    def _probe(self) -> None:
        """Embed texts that begin alike, and refuse a model that cannot tell them apart."""
        name = self.config.encoder
        try:
            embeddings = torch.from_numpy(self.embed(PROBES))
        except Exception as error:  # a model of images, say, fails in a way of its own
            raise BanditError(
                f"'{name}' cannot embed text: {pretrained.first_line(error)}"
            ) from error
        spread = (embeddings - embeddings[0]).norm()
        if spread <= 1e-5 * embeddings.norm():
            raise BanditError(
                f"'{name}' gives the same embedding to texts that start with the same word. "
                "A model that reads from left to right, such as GPT-2, needs pooling: mean. "
                "With any model, max_length must leave room for more than one word."
            )

    def _plan_batches(
        self, chunks: list[list[Ids]], has_shortcut: bool
    ) -> Iterator[tuple[list[int], int]]:
        """Each batch's positions in `chunks`, and the length to which it is padded.

        A batch's texts have the same number of chunks, and like lengths, to waste little padding.
        """
        n_chunks = [len(parts) for parts in chunks]
        lengths = [len(parts[0]) for parts in chunks]  # a text's first chunk is its longest
        longest_first = sorted(range(len(chunks)), key=lambda row: (-n_chunks[row], -lengths[row]))
        most_tokens = self._most_tokens()
        for chunks_per_text, group in groupby(longest_first, key=lambda row: n_chunks[row]):
            waiting = list(group)
            while waiting:
                length = lengths[waiting[0]]
                if has_shortcut and len(chunks) > 1:  # a lone text is never padded
                    rounded_up = math.ceil(length / LENGTH_STEP) * LENGTH_STEP
                    length = min(rounded_up, self.tokens.longest)
                texts_that_fit = max(1, most_tokens // (length * chunks_per_text))
                rows = waiting[:texts_that_fit]
                if not has_shortcut and self.device.type == "cpu":  # it computes all padding too
                    rows = [row for row in rows if lengths[row] >= LEAST_FILL * length]
                yield rows, length
                del waiting[: len(rows)]

    def _most_tokens(self) -> int:
        """The most tokens in a forward pass."""
        on_cpu = self.device.type == "cpu"
        tokens = CPU_TOKENS * torch.get_num_threads() if on_cpu else GPU_TOKENS
        if not torch.is_grad_enabled():
            return tokens
        n_layers = self.config.trainable_layers or self.model.config.num_hidden_layers
        states_per_token = n_layers * self.width
        most_states = CPU_STATES if on_cpu else GPU_STATES
        return min(tokens, most_states // states_per_token)

    def _forward(self, chunks: list[list[Ids]], length: int, has_shortcut: bool) -> Tensor:
        """One embedding a text, which is the mean of its chunks' embeddings."""
        all_chunks = [ids for parts in chunks for ids in parts]
        lengths = [[len(ids)] for ids in all_chunks]
        is_token = np.arange(length) < lengths  # (chunks, length), false at padding
        mask = torch.as_tensor(is_token, device=self.device)

        def padded(rows: list[Any], filler: np.number) -> Tensor:
            table = np.full(is_token.shape, filler)
            table[is_token] = np.concatenate(rows)
            return torch.as_tensor(table, device=self.device)

        ids = padded(all_chunks, np.int64(self.tokenizer.pad_token_id or 0))
        in_bfloat16 = self.config.dtype == "bfloat16"
        with torch.autocast(self.device.type, torch.bfloat16, enabled=in_bfloat16):
            if has_shortcut:
                x = bert.inputs(self.model, ids)
                states = bert.through(self.model.encoder.layer, x, mask, self.tokens.first_only)
            else:
                states = pretrained.plain_states(self.model, mask, input_ids=ids)
        states = states.float()  # (chunks, tokens, width)

        if self.tokens.first_only:
            pooled = states[:, 0]
        else:
            by_chunk = [weights for parts in chunks for weights in self.tokens.weights(parts)]
            weights = padded(by_chunk, np.float32(0))
            pooled = (states * weights[..., None]).sum(1) / mask.sum(1, keepdim=True)
        by_text = pooled.unflatten(0, (len(chunks), -1))  # (texts, chunks, width)
        return by_text.mean(1)
