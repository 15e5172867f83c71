"""Small models in folders, of several families and with settings of their own."""

import json

import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer

from nlbandit import Config

ODD = [
    " " * 400 + "late",
    "",
    " ",
    "Ünï çödé\tand\nbreaks",
    "你好世界 مرحبا 🙂",
    "a\x1cb\u00a0c \u0301d",
    "[SEP] [PAD] x",
]


FAMILIES = {
    "distilbert": "distilbert/distilbert-base-uncased",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "roberta": "FacebookAI/roberta-base",
    "gpt2": "distilbert/distilgpt2",
    "t5": "google-t5/t5-small",
}


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def declare(folder, pooling=None, last="Normalize", prompt=None):
    """Add the files that make a folder a sentence-transformers model."""
    flags = {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}
    modules = [
        {"type": f"sentence_transformers.models.{kind}"}
        for kind in ("Transformer", "Pooling", last)
        if kind
    ]
    prompts = {"prompts": {"query": "help ", "passage": "the "}, "default_prompt_name": prompt}
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling or flags))
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))


def family_config(name, folder):
    """The real architecture and tokenizer, with few and random weights to spare a download."""
    layout = AutoConfig.from_pretrained(FAMILIES[name])
    layout.update({"num_hidden_layers": 2, "hidden_size": 24, "num_decoder_layers": 1})
    with torch.random.fork_rng():
        torch.manual_seed(0)
        AutoModel.from_config(layout).save_pretrained(folder)
    AutoTokenizer.from_pretrained(FAMILIES[name], model_max_length=10**6).save_pretrained(folder)
    return Config(encoder=folder, max_length=12, pooling="mean", prefix="query: ", device="cpu")
