"""The command line, papermill and Dask, as real processes on a very small model."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch
import yaml
from helpers import ROOT

from nlbandit import load_runs
from nlbandit.report import write_report
from nlbandit.runner import run_seeds
from nlbandit.study import _sole_command

BIN = Path(sys.executable).parent
N_SEEDS = 8


@pytest.fixture(scope="module")
def strategies(frozen, training, tmp_path_factory):
    """A folder of parameter files, and the results of running them undisturbed in this process."""
    folder, threads = tmp_path_factory.mktemp("strategies"), torch.get_num_threads()
    torch.set_num_threads(1)
    for name, config in {"still": frozen, "moving": training}.items():
        config = config.replace(name=name, n_seeds=N_SEEDS)
        values = config.model_dump(mode="json", exclude_defaults=True)
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(values))
        run_seeds(config.replace(out=folder / "expected"))
    torch.set_num_threads(threads)
    write_report(folder / "expected")
    return folder


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*command):
        environment = os.environ | {"OMP_NUM_THREADS": "1", "PATH": f"{BIN}:{os.environ['PATH']}"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(
            psutil.Popen(list(map(str, command)), env=environment, cwd=tmp_path, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            for each in [*process.children(recursive=True), process]:
                each.kill()


def finish(process):
    stdout, stderr = process.communicate(timeout=240)
    return process.returncode, stdout, stderr


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def assert_undisturbed(out, strategies):
    expected = strategies / "expected"
    for found, run in zip(load_runs(out), load_runs(expected), strict=True):
        assert found.steps.equals(run.steps) and found.info["phases"] == run.info["phases"]
    assert (out / "differences.csv").read_text() == (expected / "differences.csv").read_text()
    summaries = [pd.read_csv(f / "summary.csv").drop(columns="seconds") for f in (out, expected)]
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
    command = ["nlbandit", "study", "--out", out]

    def once_a_run_more_is_done():
        done = len(list(out.glob("moving/*.json")))
        process = start(*command, strategies / "moving.yaml")
        wait_for(lambda: len(list(out.glob("moving/*.json"))) > done)
        return process, process.children(recursive=True)

    process, kernels = once_a_run_more_is_done()
    process.send_signal(signal.SIGINT)
    code, _, stderr = finish(process)
    assert code == 130 and "Traceback" not in stderr
    assert kernels and not alive(kernels)
    first = out / "moving" / "seed-0.json"
    written = first.stat().st_mtime_ns

    process, kernels = once_a_run_more_is_done()
    for kernel in alive(kernels):
        kernel.kill()
    code, _, stderr = finish(process)
    assert code == 1 and "moving failed. Its kernel died" in stderr
    assert not (out / "moving.ipynb").exists()

    process, kernels = once_a_run_more_is_done()
    process.kill()
    wait_for(lambda: not alive(kernels))

    finished = len(list(out.glob("moving/*.json")))
    assert all(len(run.steps) == 120 for run in load_runs(out)) and finished >= 3
    code, stdout, stderr = finish(start(*command, strategies, "--jobs", 2))
    assert code == 0 and "avg_regret" in stdout and "100%" in stderr
    assert first.stat().st_mtime_ns == written
    assert_undisturbed(out, strategies)
    assert sorted(path.name for path in out.glob("[!.]*.*")) == [
        "average_regret.png",
        "cumulative_regret.png",
        "differences.csv",
        "loss.png",
        "moving.ipynb",
        "still.ipynb",
        "summary.csv",
    ]


def test_a_second_command_on_a_folder_is_refused(start, strategies):
    out = strategies / "expected"
    with _sole_command(out):
        code, _, stderr = finish(start("nlbandit", "study", strategies, "--out", out))
    assert code == 1 and "Another nlbandit study is running" in stderr


def test_one_strategy_fails_and_the_other_finishes_on_single_seeds(start, strategies, tmp_path):
    settings = ["--set", "learning_rate=10", "--set", "n_seeds=2", "--set", "out=out"]
    code, stdout, stderr = finish(start("nlbandit", "study", strategies, *settings, "--jobs", 3))
    assert code == 1 and "still" in stdout and "Traceback" not in stderr
    assert "moving failed. Training diverged" in stderr and "moving.unfinished.ipynb" in stderr
    found, expected = load_runs(tmp_path / "out"), load_runs(strategies / "expected")[N_SEEDS:]
    assert [run.steps.equals(same.steps) for run, same in zip(found, expected, strict=False)] == [
        True
    ] * 2


def test_dask_gives_the_local_results_though_a_worker_is_killed(start, strategies, tmp_path):
    distributed = pytest.importorskip("distributed", reason="Dask is an optional extra")
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with distributed.LocalCluster(n_workers=0, **local) as cluster:
        address = cluster.scheduler_address
        options = ["--nthreads", 1, "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        workers = [start("dask", "worker", address, *options) for _ in range(2)]
        wait_for(lambda: len(cluster.scheduler.workers) == 2)
        process = start("nlbandit", "study", strategies, "--out", "out", "--scheduler", address)
        wait_for(lambda: list(tmp_path.glob("out/*/*.json")))
        workers[0].kill()
        assert len(list(tmp_path.glob("out/*/*.json"))) < 2 * N_SEEDS
        code, _, stderr = finish(process)
    assert code == 0 and "failed on a worker" not in stderr
    assert_undisturbed(tmp_path / "out", strategies)


def test_a_model_that_cannot_be_loaded_stops_the_command_before_any_work(
    start, strategies, tmp_path
):
    code, _, stderr = finish(start("nlbandit", "study", strategies, "--set", "encoder=/no/model"))
    assert code == 1 and stderr.startswith("Error: Cannot load encoder") and stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_plain_papermill_reuses_refuses_and_catches_a_misspelt_key(start, strategies, tmp_path):
    notebook, still = ROOT / "notebooks" / "run.ipynb", strategies / "still.yaml"
    command = ["papermill", notebook, "done.ipynb", "-f", still, "-p", "window_size", "1024"]
    code, _, stderr = finish(start(*command, "-p", "out", "out", "-p", "epz", 2))
    assert code == 1 and stderr.strip().endswith("Did you mean 'eps'?")
    assert not (tmp_path / "out").exists()
    command += ["-p", "out", strategies / "expected"]
    code, _, stderr = finish(start(*command, "-p", "eps", 2))
    assert code == 1 and stderr.strip().endswith("or set overwrite.")
    assert finish(start(*command, "-p", "overwrite", "false"))[0] == 0
