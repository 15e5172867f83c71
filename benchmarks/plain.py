"""What speed is measured against: `transformers` as it comes, and ONNX Runtime."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from huggingface_hub import hf_hub_download

from nlbandit import Config
from nlbandit.encoder.pretrained import load_pretrained
from nlbandit.protocols import Floats

BATCH = 100


class PlainEncoder:
    """Every text padded to `max_length` or the `longest`, 100 at a time, through every layer."""

    def __init__(self, config: Config, padding: str = "max_length") -> None:
        self.model, self.tokenizer = load_pretrained(config)
        self.config = config
        self.padding = padding

    def embed(self, texts: Sequence[str]) -> Floats:
        with torch.inference_mode():
            return np.concatenate([batch.numpy() for _, batch in self.batches(texts)], dtype=float)

    def batches(self, texts: Sequence[str]) -> Iterator[tuple[list[int], torch.Tensor]]:
        for start in range(0, len(texts), BATCH):
            rows = list(range(start, min(start + BATCH, len(texts))))
            inputs = self.tokenizer(
                [texts[row] for row in rows],
                max_length=self.config.max_length,
                padding=self.padding,
                truncation=True,
                return_tensors="pt",
            )
            states = self.model(**inputs).last_hidden_state
            mask = inputs.attention_mask[..., None]
            first = self.config.pooling in ("cls", None)
            yield rows, states[:, 0] if first else (states * mask).sum(1) / mask.sum(1)


class OnnxMiniLM:
    """MiniLM as a practitioner deploys it: a published int8 file, and the bare tokenizer."""

    def __init__(self, config: Config) -> None:
        import onnxruntime  # after nlbandit.encoder, which turns its telemetry off

        self.tokenizer = load_pretrained(config)[1].backend_tokenizer
        self.tokenizer.enable_truncation(config.max_length)
        self.tokenizer.enable_padding()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # Or its idle threads would spin through the next contender's turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
        self.session = onnxruntime.InferenceSession(path, options)

    def embed(self, texts: Sequence[str]) -> Floats:
        encoded = self.tokenizer.encode_batch_fast(texts)
        ids = np.array([e.ids for e in encoded])
        mask = np.array([e.attention_mask for e in encoded])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        (states,) = self.session.run(None, inputs)
        return (mask[:, None].astype(np.float32) @ states)[:, 0] / mask.sum(1, keepdims=True)
