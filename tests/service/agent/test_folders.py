"""Files that are not ours to destroy, and folders that are damaged or read-only."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from enum import Enum
from pathlib import Path, PureWindowsPath
from urllib.parse import urlsplit

import pytest
from helpers import ARMS, ROOT, Words, play, tickets

from nlbandit import BanditError, Config, NeuralLinear
from nlbandit_service.store import database

TEXTS, LABELS = tickets(20)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def sql(folder, script):
    with closing(sqlite3.connect(folder / "log.sqlite")) as connection:
        connection.executescript(script)


def saved(folder):
    agent = NeuralLinear(ARMS, Config(), encoder=Words())
    play(agent, TEXTS, LABELS)
    agent.save(folder)
    return agent


def spoil(folder, how):
    path = folder / "log.sqlite"
    if how == "table":
        return sql(folder, "DROP TABLE phases")
    content = path.read_bytes()
    changed = content.replace(TEXTS[0].encode(), TEXTS[0].upper().encode())
    path.write_bytes({"cut": content[:-3], "header": b"x" + content[1:], "row": changed}[how])


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: sql(folder, "CREATE TABLE entries (note); INSERT INTO entries VALUES (1)"),
        lambda folder: sql(folder, "PRAGMA journal_mode=WAL; CREATE TABLE visits (note)"),
        lambda folder: (folder / "log.sqlite").write_text("my notes " * 100),
        lambda folder: (folder / "agent.json").write_text('{"name": "my chat agent"}'),
        lambda folder: (folder / "agent.json").write_text('{"format": 2, "name": "mine"}'),
        lambda folder: (folder / "agent.json").write_text("// not even JSON"),
        lambda folder: (folder / "agent.json").write_text('{"format": 6}'),
    ],
)
def test_someone_elses_file_is_refused_and_nothing_changes(tmp_path, write):
    write(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(BanditError, match="not an agent's"):
        NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())
    with pytest.raises(BanditError, match="not an agent's"):
        NeuralLinear(ARMS, Config(), encoder=Words()).save(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("how", ["cut", "header", "row", "table"])
def test_saving_over_a_damaged_log_is_refused(tmp_path, how):
    agent = saved(tmp_path)
    spoil(tmp_path, how)
    before = contents(tmp_path)
    with pytest.raises(BanditError, match=r"log\.sqlite is damaged"):
        agent.save(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("how", ["cut", "header", "row", "table"])
def test_a_damaged_log_without_its_manifest_is_not_replaced_by_a_new_agent(tmp_path, how):
    saved(tmp_path)
    spoil(tmp_path, how)
    (tmp_path / "agent.json").unlink()
    before = contents(tmp_path)
    with pytest.raises(BanditError, match="damaged"):
        NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())
    assert contents(tmp_path) == before


@pytest.mark.parametrize("spoilt", ["agent.json", "state-*/arrays.safetensors"])
def test_saving_over_a_damaged_agent_of_format_1_keeps_its_history(tmp_path, spoilt):
    folder = shutil.copytree(ROOT / "tests/fixtures/agent-format-1", tmp_path / "agent")
    history = next(folder.glob("state-*/state.json")).read_bytes()
    next(folder.glob(spoilt)).write_text("{")
    with pytest.raises(BanditError, match="damaged"):
        saved(folder)
    assert next(folder.glob("state-*/state.json")).read_bytes() == history


def test_an_error_of_sqlites_that_is_no_damage_is_not_called_that(tmp_path):
    agent = NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())
    sql(tmp_path, "CREATE TRIGGER mine AFTER INSERT ON entries BEGIN SELECT no_such(1); END")
    with pytest.raises(BanditError, match=r"^Cannot use .*no_such"):
        agent.act("a")


def test_nothing_is_written_that_cannot_be_read_back(tmp_path, monkeypatch):
    agent = NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())
    member = Enum("Canned", {"LATE": "late parcel"}, type=str).LATE  # prints as Canned.LATE
    agent.observe(agent.act(member, id=member).id, -0.0)
    monkeypatch.setattr(
        "nlbandit.parts.policy_adapter.PolicyAdapter.probability", lambda *_: float("nan")
    )
    with pytest.raises(BanditError, match="Cannot store NaN"):
        agent.act("a")
    history = NeuralLinear.load(tmp_path, encoder=Words()).history()
    assert history[["id", "text"]].values.tolist() == [["late parcel"] * 2]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("mode", ["DELETE", "WAL"])  # earlier releases wrote ahead
def test_an_agent_that_was_not_closed_loads_from_a_read_only_copy(tmp_path, mode):
    agent = NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())
    agent._log.database.run(f"PRAGMA journal_mode = {mode}")
    play(agent, TEXTS, LABELS)
    with tempfile.TemporaryDirectory() as scratch:  # unlike `tmp_path`, others may enter it
        Path(scratch).chmod(0o755)
        ignore = shutil.ignore_patterns("*-shm")
        copy = shutil.copytree(tmp_path, Path(scratch, "copy"), ignore=ignore)
        for path in [*copy.iterdir(), copy]:
            path.chmod(0o555)
        child = os.fork()
        if child == 0:
            try:
                if os.geteuid() == 0:  # root may write anywhere
                    os.setuid(65534)
                os._exit(len(NeuralLinear.load(copy, encoder=Words()).history()))
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 20


def test_a_windows_share_has_no_host_in_its_uri():
    share = urlsplit(database.uri(PureWindowsPath(r"\\server\share\my agent\log.sqlite")))
    assert (share.netloc, share.path) == ("", "//server/share/my%20agent/log.sqlite")
    assert database.uri(PureWindowsPath(r"C:\a\log.sqlite")) == "file:///C:/a/log.sqlite"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_does_not_free_its_parents_folder(tmp_path):
    agent = NeuralLinear.open(tmp_path, ARMS, Config(), encoder=Words())
    child = os.fork()
    if child == 0:
        try:
            agent.close()  # as the end of its process would
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    with pytest.raises(BanditError, match="open already"):
        NeuralLinear.open(tmp_path, encoder=Words())
