import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch
from helpers import ARMS, FILLER, TOPICS, tickets
from hypothesis import settings
from transformers import BertConfig, BertModel, BertTokenizer

from nlbandit import Config

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def small_bert(tmp_path_factory):
    """A folder with a random BERT of 16 dimensions that knows the words of `tickets`."""
    folder = tmp_path_factory.mktemp("bert")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLER, *ARMS]
    words += [word for topic in TOPICS.values() for word in topic]
    BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "max_position_embeddings": 32}
    layout = {"num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.2}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        BertModel(BertConfig(vocab_size=len(words), **sizes, **layout)).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tickets_csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "tickets.csv"
    texts, labels = tickets(120)
    pd.DataFrame({"text": texts, "label": labels}).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def frozen(small_bert, tickets_csv):
    return Config(encoder=small_bert, max_length=24, dataset=tickets_csv, device="cpu")


@pytest.fixture(scope="session")
def training(frozen):
    """A phase of 3 steps after every 20 samples."""
    return frozen.replace(
        min_samples_required_for_training=20, max_steps=3, batch_size=8, learning_rate=0.003
    )


@pytest.fixture
def start(tmp_path):
    """Start a command in `tmp_path`, with one thread. A variable set to None is removed."""
    started, path = [], f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def start(*command, **variables):
        wanted = os.environ | {"OMP_NUM_THREADS": "1", "PATH": path} | variables
        process = psutil.Popen(
            list(map(str, command)),
            env={key: str(value) for key, value in wanted.items() if value is not None},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # a group of its own, as a terminal gives it
        )
        started.append(process)
        return process

    yield start
    for process in started:
        if process.poll() is None:
            for each in [*process.children(recursive=True), process]:
                each.kill()


@pytest.fixture
def serve():
    """Serve a folder over HTTP on this machine. Returns its address."""
    with ExitStack() as servers:

        def serve(folder):
            handler = partial(SimpleHTTPRequestHandler, directory=folder)
            server = servers.enter_context(HTTPServer(("127.0.0.1", 0), handler))
            threading.Thread(target=server.serve_forever, daemon=True).start()
            servers.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_port}"

        yield serve


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "start" in getattr(item, "fixturenames", ()):
            item.add_marker("command")
    # The longest file starts first, so that two workers finish together.
    items.sort(key=lambda item: item.path.name != "test_study.py")
