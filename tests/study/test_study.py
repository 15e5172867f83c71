"""The command line, papermill and Dask, as real processes on a very small model."""

import logging
import os
import re
import shutil
import signal
import threading
import time
from concurrent.futures import Future
from logging.handlers import BufferingHandler
from types import SimpleNamespace

import joblib
import pandas as pd
import psutil
import pytest
import torch
import yaml
from helpers import ROOT, finish, run_seeds, untimed_phases
from test_sweep import RULES

from nlbandit import Config, load_runs
from nlbandit.data import load_dataset
from nlbandit.data.readers import limits
from nlbandit.study import jobs
from nlbandit.study import strategies as planner
from nlbandit.study.pools import Cluster, on_dask
from nlbandit.study.report import write_report
from nlbandit.study.sweep import Sweep
from nlbandit.support.files import lock

N_SEEDS = 8


@pytest.fixture(scope="module")
def strategies(frozen, training, tmp_path_factory):
    """A folder of parameter files, and the results of running them undisturbed in this process."""
    folder, threads = tmp_path_factory.mktemp("strategies"), torch.get_num_threads()
    torch.set_num_threads(1)
    (folder / "rules.py").write_text(RULES)  # an own part, to go every way that a run can
    still = frozen.replace(policy=f"{folder / 'rules.py'}:Fixed", policy_options={"arm": 2})
    for name, config in {"still": still, "moving": training}.items():
        config = config.replace(name=name, n_seeds=N_SEEDS)
        values = config.model_dump(mode="json", exclude_defaults=True)
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(values))
        run_seeds(config.replace(out=folder / "expected"))
    torch.set_num_threads(threads)
    write_report(folder / "expected")
    return folder


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def assert_undisturbed(out, strategies):
    expected = strategies / "expected"
    for found, run in zip(load_runs(out), load_runs(expected), strict=True):
        assert found.steps.equals(run.steps) and untimed_phases(found) == untimed_phases(run)
        assert found.parts == run.parts and bool(run.parts) == (run.name == "still")
    assert (out / "differences.csv").read_text() == (expected / "differences.csv").read_text()
    summaries = [
        pd.read_csv(f / "summary.csv").drop(columns=["seconds", "cpu_seconds"])
        for f in (out, expected)
    ]
    assert summaries[0].equals(summaries[1])


def alive(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if running(process)]


def test_a_sweep_survives_ctrl_c_a_killed_kernel_and_a_killed_command(start, strategies, tmp_path):
    out = tmp_path / "my {results}"
    study = ["nlbandit", "study", "--out", out]

    def once_a_run_more_is_done():
        done = len(list(out.glob("moving/*.json")))
        # So many seeds that the command cannot end by itself, however fast the machine is.
        process = start(*study, strategies / "moving.yaml", "--set", "n_seeds=10000")
        wait_for(lambda: len(list(out.glob("moving/*.json"))) > done)
        children = process.children(recursive=True)
        return process, [c for c in children if "ipykernel_launcher" in c.cmdline()]

    process, started = once_a_run_more_is_done()
    os.killpg(process.pid, signal.SIGINT)
    code, _, stderr = finish(process)
    assert code == 130 and "Traceback" not in stderr
    assert started and not alive(started)
    first = out / "moving" / "seed-0.json"
    written = first.stat().st_mtime_ns

    process, started = once_a_run_more_is_done()
    for kernel in alive(started):
        kernel.kill()
    code, _, stderr = finish(process)
    assert code == 1 and "moving failed. Its kernel died" in stderr
    assert not (out / "moving.ipynb").exists()

    process, started = once_a_run_more_is_done()
    process.kill()
    wait_for(lambda: not alive(started))

    finished = len(list(out.glob("moving/*.json")))
    assert all(len(run.steps) == 120 for run in load_runs(out)) and finished >= 3
    for path in out.glob("moving/seed-*"):
        if int(path.stem.removeprefix("seed-")) >= N_SEEDS:
            path.unlink()
    code, stdout, stderr = finish(start(*study, strategies, "--jobs", 2))
    assert code == 0 and "avg_regret" in stdout and "still, seed 7: 120 of 120 texts" in stderr
    assert first.stat().st_mtime_ns == written
    assert_undisturbed(out, strategies)
    assert sorted(path.name for path in out.glob("[!.]*.*")) == [
        "average_regret.png",
        "cost.png",
        "cumulative_regret.png",
        "differences.csv",
        "differences.png",
        "loss.png",
        "moving.ipynb",
        "recent_regret.png",
        "still.ipynb",
        "summary.csv",
        "summary.tex",
    ]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl_c", "kill"])
def test_stopping_single_seeds_leaves_no_worker_behind(start, strategies, tmp_path, stop):
    options = ["--out", "out", "--jobs", 2, "--set", "n_seeds=200"]
    process = start("nlbandit", "study", strategies / "moving.yaml", *options)
    wait_for(lambda: list(tmp_path.glob("out/*/*.json")))
    children = process.children(recursive=True)
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
    process.wait()
    wait_for(lambda: not alive(children))
    assert len(children) >= 2 and "Traceback" not in finish(process)[2]
    assert 1 <= len(load_runs(tmp_path / "out")) < 200


@pytest.mark.parametrize(("device", "jobs", "threads"), [("cpu", 2, "4"), ("cuda", 1, "8")])
def test_a_resumed_sweep_has_the_threads_of_an_unbroken_one(
    strategies, tmp_path, monkeypatch, device, jobs, threads
):
    calls, machine = [], SimpleNamespace(total=16e9, available=16e9)

    def execute_all(sweeps, jobs, environment):
        calls.append((sum(len(sweep.missing()) for sweep in sweeps), jobs, environment))
        return []

    def devices(configs):
        return {device if config.name == "still" else "cpu" for config in configs}

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda **_: 8)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    monkeypatch.setattr(limits, "OWN_GROUPS", tmp_path / "none")
    monkeypatch.setattr(planner, "try_encoders", devices)
    monkeypatch.setattr(planner, "execute_all", execute_all)
    configs = [Config.load(path, out=tmp_path) for path in strategies.glob("*.yaml")]
    planner.run_study(configs, jobs=None, scheduler=None)
    shutil.copytree(strategies / "expected" / "still", tmp_path / "still")
    machine.available = 1e9
    planner.run_study(configs, jobs=None, scheduler=None)
    environment = {"OMP_NUM_THREADS": threads, "RAYON_NUM_THREADS": threads}
    assert calls == [(2 * N_SEEDS, jobs, environment), (N_SEEDS, jobs, environment)]


@pytest.mark.parametrize(
    ("own_groups", "caps", "n_jobs"),
    [
        ("0::/", {"memory.max": "max"}, 5),
        ("0::/", {"memory.max": 7 * 10**9}, 2),
        ("0::/job/step", {"job/memory.max": 10**9, "job/step/memory.max": "max"}, 1),
        ("0::/job", {"other/memory.max": 10**9}, 5),
        ("5:cpu:/\n4:memory:/docker/id", {"memory/memory.limit_in_bytes": 10**10}, 3),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63}, 5),
    ],
)
def test_the_default_jobs_fit_a_containers_memory(tmp_path, monkeypatch, own_groups, caps, n_jobs):
    for file, content in {"own": own_groups, **caps}.items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(f"{content}\n")
    monkeypatch.setattr(limits, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "ALL_GROUPS", tmp_path)
    monkeypatch.setattr(joblib, "cpu_count", lambda **_: 8)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16e9))
    assert planner._share_out([Config()] * 8, jobs=None, on_gpu=False)[0] == n_jobs


def test_a_second_command_on_a_folder_is_refused(start, strategies):
    out = strategies / "expected"
    with lock(out / ".study"):
        code, _, stderr = finish(start("nlbandit", "study", strategies, "--out", out))
    assert code == 1 and "Another nlbandit study is running" in stderr


def test_one_strategy_fails_and_the_other_finishes_on_single_seeds(start, strategies, tmp_path):
    out = shutil.copytree(strategies / "expected", tmp_path / "out")
    settings = ["--set", "learning_rate=10", "--set", "n_seeds=2", "--set", "out=out"]
    command = ["nlbandit", "study", strategies, *settings, "--overwrite", "--jobs", 3]
    (out / "moving.unfinished.ipynb").write_text("my notes")
    # None of these may reach a worker or a kernel.
    for library in ("seaborn", "joblib"):
        (tmp_path / f"{library}.py").write_text("raise RuntimeError")
    (long := tmp_path / ("long" * 40)).mkdir()
    variables = {"TMPDIR": long, "MPLBACKEND": "none_such", "OMP_NUM_THREADS": None}
    code, stdout, stderr = finish(start(*command, **variables))
    assert code == 1 and "Traceback" not in stderr
    assert not re.search(r"still(, seed \d,)? failed", stderr)
    assert "image/png" in (out / "still.ipynb").read_text()
    share = max(1, joblib.cpu_count(only_physical_cores=True) // 3)
    assert load_runs(out)[-1].info["hardware"]["threads"] == share
    assert "moving failed. Training diverged" in stderr and "moving.unfinished.ipynb" in stderr
    assert next(out.glob("moving.unfinished.kept-*")).read_text() == "my notes"
    # What `moving` was to overwrite is still there, and does not pass for the new result.
    for run, same in zip(
        load_runs(out), load_runs(strategies / "expected")[: N_SEEDS + 2], strict=True
    ):
        assert run.steps.equals(same.steps)
    assert "still" in stdout and "moving" not in stdout + (out / "summary.csv").read_text()


def test_dask_gives_the_local_results_though_a_worker_is_killed(start, strategies, tmp_path):
    distributed = pytest.importorskip("distributed", reason="Dask is an optional extra")
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with distributed.LocalCluster(n_workers=0, **local) as cluster:
        address = cluster.scheduler_address
        options = ["--nthreads", 2, "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        machines = [start("dask", "worker", address, *options) for _ in range(2)]
        wait_for(lambda: len(cluster.scheduler.workers) == 2)
        machines[0].suspend()  # so that it still has its jobs when it is killed
        process = start("nlbandit", "study", strategies, "--out", "out", "--scheduler", address)
        wait_for(lambda: list(tmp_path.glob("out/*/*.json")))
        machines[0].kill()
        assert len(list(tmp_path.glob("out/*/*.json"))) < 2 * N_SEEDS
        code, _, stderr = finish(process)
    assert code == 0 and "failed on a worker" not in stderr
    assert_undisturbed(tmp_path / "out", strategies)


def test_a_killed_dask_scheduler_leaves_its_seeds_to_the_notebooks(start, frozen, tmp_path):
    pytest.importorskip("distributed", reason="Dask is an optional extra")
    local = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1"]
    file = tmp_path / "scheduler.json"
    scheduler = start("dask", "scheduler", *local, "--port", 0, "--scheduler-file", file)
    address = wait_for(lambda: file.exists() and re.search(r'(tcp://.+?)"', file.read_text()))[1]
    start("dask", "worker", address, *local, "--nthreads", 1, "--no-nanny")
    sweep = Sweep(frozen.replace(out=tmp_path, n_seeds=50), load_dataset(frozen))
    logged = BufferingHandler(capacity=100)
    logging.getLogger("distributed").addHandler(logged)
    with pytest.warns(UserWarning, match="scheduler was lost"), on_dask(address) as pool:
        threading.Timer(0.5, scheduler.kill).start()
        jobs.hand_out(pool, [(sweep, seed) for seed in sweep.seeds])
    logging.getLogger("distributed").removeHandler(logged)
    assert not [record for record in logged.buffer if record.levelno >= logging.ERROR]


@pytest.mark.parametrize("jobs_are", ["refused", "cancelled", "never done"])
def test_a_lost_scheduler_is_one_warning_however_it_shows(frozen, tmp_path, jobs_are):
    def submit(job):
        if jobs_are == "refused":
            raise RuntimeError("The client is closed.")
        future = Future()
        if jobs_are == "cancelled":
            future.cancel()
            future.set_running_or_notify_cancel()
        return future

    executor = SimpleNamespace(submit=submit)
    client = SimpleNamespace(status="connecting", get_executor=lambda **_: executor)
    sweep = Sweep(frozen.replace(out=tmp_path), load_dataset(frozen))
    with pytest.warns(UserWarning, match="scheduler was lost. The rest runs") as caught:
        jobs.hand_out(Cluster(client), [(sweep, 0), (sweep, 1)])
    assert len(caught) == 1


def test_plain_papermill_reuses_refuses_and_catches_a_misspelt_key(start, strategies, tmp_path):
    notebook, still = ROOT / "notebooks" / "run.ipynb", strategies / "still.yaml"
    (tmp_path / "seaborn.py").write_text("raise RuntimeError")
    command = ["papermill", notebook, "done.ipynb", "-f", still, "-p", "window_size", "1024"]
    code, _, stderr = finish(start(*command, "-p", "out", "out", "-p", "epz", 2))
    assert code == 1 and stderr.strip().endswith("Did you mean 'eps'?")
    assert not (tmp_path / "out").exists()
    command += ["-p", "out", strategies / "expected"]
    code, _, stderr = finish(start(*command, "-p", "eps", 2))
    assert code == 1 and "-p overwrite true" in stderr
    assert finish(start(*command, "-p", "overwrite", "false", MPLBACKEND="none_such"))[0] == 0


def test_a_worker_needs_no_file_of_an_own_part(frozen, tmp_path):
    distributed = pytest.importorskip("distributed", reason="Dask is an optional extra")
    (rules := tmp_path / "rules.py").write_text(RULES)
    config = frozen.replace(policy=f"{rules}:Fixed", policy_options={"arm": 1}, out=tmp_path)
    sweep = Sweep(config, load_dataset(config))
    rules.unlink()
    local = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    with (
        distributed.LocalCluster(n_workers=1, processes=False, **local) as cluster,
        on_dask(cluster.scheduler_address) as pool,
    ):
        jobs.hand_out(pool, [(sweep, 0)])
    assert set(sweep.finished(0).steps.arm) == {"delivery"}
