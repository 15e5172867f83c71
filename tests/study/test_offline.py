"""No network: the hub is a local server that counts each call and drops it."""

import socketserver
import sys
import threading

import pytest
from helpers import finish

from nlbandit import Config, load_runs, load_stream
from nlbandit.encoder import TransformerEncoder

STUDY = ["nlbandit", "study", "no_initial", "--set", "n_samples=20", "--out", "out"]


@pytest.fixture
def no_network():
    """The variables that send every request to the server, and the list of its callers."""
    calls = []
    with socketserver.TCPServer(("127.0.0.1", 0), lambda *call: calls.append(call)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_address[1]}"
        proxies = dict.fromkeys(["http_proxy", "https_proxy"], address) | {"no_proxy": ""}
        # The hub's library makes one call for its own statistics, which it gives up after 3 s.
        hub = {"HF_ENDPOINT": address, "HF_HUB_OFFLINE": None, "HF_HUB_DISABLE_TELEMETRY": 1}
        yield proxies | hub, calls
        server.shutdown()


@pytest.fixture(scope="module")
def downloaded():
    """The caches as a first run leaves them."""
    config = Config.load("no_initial")
    load_stream(config)
    return TransformerEncoder(config)


def test_after_the_first_run_nothing_asks_the_network(start, no_network, downloaded, tmp_path):
    variables, calls = no_network
    assert finish(start(*STUDY, **variables))[0] == 0
    assert len(load_runs(tmp_path / "out")) == 1 and not calls


def test_a_first_run_says_what_to_download_and_that_advice_works(
    start, no_network, downloaded, tmp_path
):
    variables, calls = no_network
    variables |= dict.fromkeys(["HF_HOME", "HF_HUB_CACHE"], tmp_path / "empty")
    # The hub's library would pause for 23 seconds between its tries.
    hurried = "import time; time.sleep = lambda _: 0; from nlbandit.study.cli import main; main()"
    code, _, stderr = finish(start(sys.executable, "-c", hurried, *STUDY[1:], **variables))
    assert code == 1 and calls and stderr.count("\n") == 1
    assert f"`hf download {Config().encoder} --local-dir FOLDER`" in stderr
    assert stderr.endswith("set encoder=FOLDER and tokenizer=null.\n")
    assert not (tmp_path / "out").exists()

    downloaded.save(tmp_path / "model")
    advised = TransformerEncoder(
        Config.load("no_initial", encoder=tmp_path / "model", tokenizer="null")
    )
    assert (advised.embed(["A fine film."]) == downloaded.embed(["A fine film."])).all()
