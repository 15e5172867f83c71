"""Agents with int8 encoders share them, and are served without torch."""

import os
import re
import shlex
import shutil
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from importlib.metadata import PackageNotFoundError, packages_distributions, requires

import pytest
from helpers import ARMS, ROOT, assert_same, finish, play, tickets
from numpy.testing import assert_array_equal
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from nlbandit import BanditError, Config, NeuralLinear

TEXTS, LABELS = tickets(30)
SERVE = """
import sys, threading

class OnlyInstalled:
    def find_spec(self, name, path=None, target=None):
        if name in {absent}:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, OnlyInstalled())
from nlbandit import NeuralLinear, evaluate, health

def serve():
    threading.main_thread().join()
    with NeuralLinear.open("agent") as agent:
        agent.learn_labels({texts}, {labels})
        agent.observe(agent.act("<p>late parcel</p>", precision=0.9).id, 1)
        agent.config = agent.config.replace(max_length=20)
        agent.save("backup")
        decided = agent.act({texts})
        agent.observe([d.id for d in decided], [d.id % 2 for d in decided])
        assert evaluate(agent, agent.history()).n_rows > 30
        print(health(agent.history()).trend, len(agent.predict("late")))

threading.Thread(target=serve).start()
"""


@pytest.fixture
def config(small_bert, tmp_path, monkeypatch):
    """`auto` with three small models."""
    monkeypatch.setenv("NLBANDIT_CACHE", str(tmp_path / "cache"))
    extras = {"e5": {"prefix": "help "}, "multilingual": {"pooling": "cls"}, "words": {}}
    model = shutil.copytree(small_bert, tmp_path / "model")
    return Config.load("auto", encoder=model, max_length=24, extra_encoders=extras)


def installed_with(names):
    """These distributions, and all that pip would bring along."""
    found = set()
    waiting = list(names)
    while waiting:
        name = canonicalize_name(waiting.pop())
        try:
            needs = map(Requirement, [] if name in found else requires(name) or [])
        except PackageNotFoundError:
            continue
        found.add(name)
        waiting += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    return found


def test_the_documented_libraries_serve_a_copied_folder_even_after_the_main_thread(
    config, start, tmp_path
):
    NeuralLinear.open(tmp_path / "first", ARMS, config).close()
    shutil.copytree(tmp_path / "first", tmp_path / "agent")
    for gone in ("first", "cache", "model"):
        shutil.rmtree(tmp_path / gone)
    (line,) = re.findall(
        r"^pip install (numpy .*)$", (ROOT / "docs/service/README.md").read_text(), re.M
    )
    listed = {each.name: each.specifier for each in map(Requirement, shlex.split(line))}
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for need in map(Requirement, declared):  # pip must not take a release that we have ruled out
        upper_bounds = {bound for bound in need.specifier if bound.operator == "<"}
        assert upper_bounds <= set(listed.get(need.name, upper_bounds))
    installed = installed_with(list(listed)) | {"nlbandit"}
    absent = [
        module
        for module, sources in packages_distributions().items()
        if installed.isdisjoint(map(canonicalize_name, sources))
    ]
    assert {"torch", "transformers", "matplotlib", "IPython"} <= set(absent)
    code = SERVE.format(absent=absent, texts=TEXTS, labels=LABELS)
    _, stdout, stderr = finish(start(sys.executable, "-c", code, HF_HUB_OFFLINE=1))
    assert stdout == "no clear change 3\n", stderr


def test_agents_share_their_models_in_memory_but_no_file(config, tmp_path):
    one, two = (NeuralLinear.open(tmp_path / name, ARMS, config) for name in ("one", "two"))
    for name, encoder in one.encoder.transformers.items():
        assert encoder.converted is two.encoder.transformers[name].converted
    graphs = [next((tmp_path / name).glob("*/model.onnx")) for name in ("one", "two")]
    assert [graph.stat().st_nlink for graph in graphs] == [1, 1]
    copied = deepcopy(one).encoder.transformers["main"]
    assert copied.tokens.tokenizer is two.encoder.transformers["main"].tokens.tokenizer

    before = two.embed(TEXTS)
    for folder in ("one", "cache"):  # as `cp -r` does when it restores a folder
        for words in (tmp_path / folder).rglob("words.bin"):
            words.write_bytes(bytes(words.stat().st_size))
    assert_array_equal(two.embed(TEXTS), before)
    one.close()
    shutil.rmtree(tmp_path / "one")
    shutil.rmtree(tmp_path / "cache")
    assert_array_equal(NeuralLinear.load(tmp_path / "two").embed(TEXTS), before)


def test_a_folder_with_links_stands_alone_once_it_is_opened(config, tmp_path):
    NeuralLinear(ARMS, config).save(tmp_path / "first")
    shutil.copytree(tmp_path / "first", tmp_path / "second", copy_function=os.link)
    NeuralLinear.open(tmp_path / "second").close()
    files = [path for path in (tmp_path / "second").glob("encoder-*/**/*") if path.is_file()]
    assert {path.stat().st_nlink for path in files} == {1}


def test_agents_that_share_models_can_work_at_the_same_time(config):
    agents = [NeuralLinear(ARMS, config) for _ in range(4)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda agent: play(agent, TEXTS, LABELS), agents[1:]))
    play(agents[0], TEXTS, LABELS)
    for agent in agents[1:]:
        assert_same(agent, agents[0])


@pytest.mark.parametrize("name", ["model.onnx", "words.bin", "tokenizer.json", "int8.json"])
def test_a_damaged_model_file_is_noticed_though_the_model_is_loaded(config, tmp_path, name):
    agent = NeuralLinear(ARMS, config)
    agent.save(tmp_path / "first")
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    path = next((tmp_path / "copy").glob(f"*/e5/{name}"))
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(BanditError, match=f"damaged.*{name} has changed"):
        NeuralLinear.load(tmp_path / "copy")


def test_a_missing_extra_encoder_is_named_with_its_key(config, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    missing = config.replace(extra_encoders={"e5": {"encoder": "nobody/nothing"}}, quote_readers=[])
    with pytest.raises(BanditError, match=r"nobody/nothing.*for 'e5' in extra_encoders"):
        NeuralLinear(ARMS, missing)


def test_a_refused_batch_and_a_key_that_the_head_does_not_read_need_no_refit(config, monkeypatch):
    agent = NeuralLinear(ARMS, config)
    play(agent, TEXTS, LABELS)
    waiting = [decision.id for decision in agent.act(TEXTS[:2])]
    for method in ("reset", "update", "revise"):
        monkeypatch.delattr(type(agent.head), method)
    with pytest.raises(BanditError, match="finite"):
        agent.observe([1, *waiting], [0.5, 1, float("nan")], revise=True)
    monkeypatch.undo()
    for method in ("reset", "update"):
        monkeypatch.setattr(agent.head, method, lambda *_, **__: pytest.fail("It was refitted."))
    agent.config = agent.config.replace(name="other", eps=3, policy="greedy")
    assert agent.config.name == "other" and agent.pending == waiting
