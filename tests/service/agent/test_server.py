"""The manual's recipe for a web server, started for real on the loopback address."""

import json
import re
import shutil
import socket
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import ARMS, ROOT, tickets

from nlbandit import NeuralLinear, load_history

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def post(port, route, **body):
    headers = {"Content-Type": "application/json"}
    address = f"http://127.0.0.1:{port}/{route}"
    request = urllib.request.Request(address, json.dumps(body).encode(), headers)
    try:
        with DIRECT.open(request, timeout=60) as reply:
            return reply.status, json.loads(reply.read() or "null")
    except urllib.error.HTTPError as reply:
        return reply.code, json.loads(reply.read())


@pytest.fixture
def serve(start, tmp_path, frozen):
    (recipe,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/service/README.md").read_text(), re.S)
    (tmp_path / "serve.py").write_text(recipe)
    NeuralLinear.open(tmp_path / "agent", ARMS, frozen).close()

    def serve():
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        server = start("uvicorn", "serve:app", "--port", port, "--no-access-log", AGENT="agent")
        while server.poll() is None:
            try:
                post(port, "reward")
            except OSError:
                time.sleep(0.2)
            else:
                return server, port
        pytest.fail(server.stderr.read())

    return serve


def test_it_serves_several_threads_and_loses_nothing_in_a_kill(serve, tmp_path):
    texts, labels = tickets(150)
    server, port = serve()
    answers = {}
    rewarded = {}

    def ticket(row):
        status, answer = post(port, "decide", id=f"t{row}", text=texts[row])
        assert status == 200
        assert answers.setdefault(f"t{row}", answer) == answer
        reward = float(answer["arm"] == labels[row])
        assert post(port, "reward", id=f"t{row}", reward=reward) == (204, None)
        rewarded[f"t{row}"] = reward
        if row == 60 and server.poll() is None:
            server.kill()  # while the other threads have requests in flight

    with ThreadPoolExecutor(6) as pool:
        errors = [job.exception() for job in [pool.submit(ticket, row) for row in range(150)]]
    assert any(errors)
    assert not any(isinstance(error, AssertionError) for error in errors)
    server.wait()
    stored = load_history(tmp_path / "agent").set_index("id")
    assert stored.reward[list(rewarded)].to_dict() == rewarded

    _, port = serve()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(ticket, range(150)))  # all again, as callers do that had no answer
    stored = load_history(tmp_path / "agent").set_index("id")
    assert stored.reward.to_dict() == rewarded
    assert len(stored) == 150

    assert post(port, "reward", id="no", reward=1) == (400, {"error": "Unknown decision id 'no'."})
    assert post(port, "decide", id="t1", text="another")[0] == 400
    assert post(port, "reward", id="t1", reward=0.5)[0] == 400
    assert post(port, "reward", id="t1", reward=0.5, revise=True)[0] == 204
    assert post(port, "correct", id="t1", arm="login") == (204, None)
    assert post(port, "forget", id="t2") == (204, None)
    stored = load_history(tmp_path / "agent").set_index("id")
    assert stored.right_arm["t1"] == "login" and "t2" not in stored.index

    for text in (float("nan"), "\ud800", None):
        assert post(port, "decide", id="odd", text=text)[0] in (400, 422)
    assert post(port, "reward", id="t3", reward=float("nan"))[0] == 400
    shutil.rmtree(tmp_path / "agent")
    assert post(port, "decide", id="new", text="a") == (500, {"error": "Internal error"})
