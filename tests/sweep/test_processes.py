"""Threads, processes and a real Dask cluster; and sweeps that are killed, stopped, starved or doubled."""

import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
import threading

import gymnasium
import psutil
import pytest
import threadpoolctl

from fastrl import sweep
from fastrl.sweep import store, worker
from tests.sweep import plants
from tests.sweep.support import (
    DRIFT,
    ENVIRONMENT,
    PATIENCE,
    PLANTS,
    outcomes,
    query,
    run,
    started,
    stored,
    wait_until,
)


def command(out, values, *more):
    settings = [f"{name}={json.dumps(value)}" for name, value in values.get("env_set", {}).items()]
    flags = [word for name in ("env", "seeds", "episodes") for word in (f"--{name}", values[name])]
    return (
        "--algo",
        "cacla",
        "--eval-episodes",
        2,
        *flags,
        *(["--env-set", *settings] if settings else []),
        "--out",
        out,
        *more,
    )


def logged(path):
    return [int(line) for line in path.read_text().split()] if path.exists() else []


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@contextlib.contextmanager
def cluster(folder, workers):
    """A scheduler and workers on loopback, in a folder of their own. They can import fastrl, and no test."""
    (folder / "library").mkdir(parents=True)
    (folder / "library" / "fastrl").symlink_to(os.path.dirname(sweep.__path__[0]))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    options = {"module": "dask", "cwd": folder, "env": ENVIRONMENT | {"PYTHONPATH": str(folder / "library")}, **quiet}
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    card = folder / "scheduler.json"
    with contextlib.ExitStack() as stack:
        scheduler = stack.enter_context(started("scheduler", *local, "--port", 0, "--scheduler-file", card, **options))
        wait_until(lambda: card.exists() and card.read_text().rstrip().endswith("}"))
        address = json.loads(card.read_text())["address"]
        words = "worker", address, *local, "--nthreads", 1, "--no-nanny"
        yield address, scheduler, [stack.enter_context(started(*words, **options)) for _ in range(workers)]


def test_the_same_results_on_any_workers_even_if_one_is_killed(tmp_path):
    (tmp_path / "mine").mkdir()
    shutil.copy(PLANTS, tmp_path / "mine" / "bench_parts.py")
    (tmp_path / "mine" / "rig.py").write_text("from bench_parts import Drift, slider\n")
    gymnasium.register("SweepDrift-v0", "tests.sweep.plants:Drift")
    envs = [
        "SinglePole-v0",
        f"{tmp_path}/mine/rig.py:slider",
        f"{tmp_path}/mine/rig.py:Drift",
        "SweepDrift-v0",
        plants.Drift(),
    ]
    mixed = {"env": envs, "seeds": 6, "set": {"gamma": [0.5, 0.9]}}
    run(tmp_path / "one", **mixed)
    expected = outcomes(tmp_path / "one")
    assert [row["status"] for row in expected[0]] == ["ok"] * 60
    for backend in ("threads", "processes"):
        run(tmp_path / backend, jobs=2, backend=backend, **mixed)
        assert outcomes(tmp_path / backend) == expected

    log = tmp_path / "log"
    slow = {"env": DRIFT, "seeds": 40, "episodes": 1, "env_set": {"pause": 0.004, "log": str(log)}}
    with cluster(tmp_path / "cluster", 2) as (address, scheduler, workers):
        run(tmp_path / "dask", scheduler=address, **mixed)
        assert outcomes(tmp_path / "dask") == expected

        def kill():
            wait_until(lambda: logged(log).count(workers[0].pid) > 4)
            workers[0].kill()

        killer = threading.Thread(target=kill)
        killer.start()
        run(tmp_path / "wounded", scheduler=address, **slow)
        killer.join()
        assert workers[0].wait(PATIENCE) == -signal.SIGKILL and workers[1].pid in logged(log)

        # A sweep that is stopped must not leave its run to occupy the last worker.
        endless = {"env": DRIFT, "seeds": 1, "episodes": 10**9, "env_set": {"pause": 0.01, "log": str(tmp_path / "b")}}
        with started(*command(tmp_path / "stopped", endless, "--scheduler", address)) as driver:
            wait_until(lambda: workers[1].pid in logged(tmp_path / "b"))
            driver.send_signal(signal.SIGINT)
            assert driver.wait(PATIENCE) == 130

        with started(*command(tmp_path / "orphaned", endless, "--scheduler", address)) as driver:
            wait_until(lambda: logged(tmp_path / "b").count(workers[1].pid) > 1)
            scheduler.kill()
            _, errors = driver.communicate(timeout=PATIENCE)
        assert driver.returncode == 1 and "the workers failed" in errors
    run(tmp_path / "unbroken", jobs=2, **slow)
    assert outcomes(tmp_path / "wounded") == outcomes(tmp_path / "unbroken")


def test_a_worker_with_another_engine_stops_the_sweep(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "engine_hash", lambda: "another")
    with pytest.raises(sweep.SweepError, match="another version of fastrl"):
        run(tmp_path, jobs=2, backend="processes")
    assert stored(tmp_path) == 0


def test_an_environment_that_cannot_be_pickled_runs_here(tmp_path, capsys):
    lock = threading.Lock()

    def rig():
        with lock:
            return plants.Drift()

    assert [record["status"] for record in run(tmp_path, env=rig, jobs=2, progress=True).runs] == ["ok"] * 3
    assert "so it runs in this one" in capsys.readouterr().err
    with pytest.raises(ValueError, match="Drift cannot be sent to other processes"):
        run(tmp_path, env=rig, jobs=2, backend="processes")


def test_each_run_has_one_thread(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "16")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "16")
    with threadpoolctl.threadpool_limits(2):
        for jobs in (1, 2):
            results = run(tmp_path / str(jobs), env=plants.ThreadCounter, jobs=jobs, episodes=1)
            assert [record["eval_return"] for record in results.runs] == [1, 1, 1]
        assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {2}


def test_a_killed_sweep_leaves_no_worker_and_goes_on(tmp_path):
    log, out = tmp_path / "log", tmp_path / "killed"
    values = {"env": DRIFT, "seeds": 80, "episodes": 1, "env_set": {"pause": 0.004, "log": str(log)}}
    with started(*command(out, values, "--jobs", 2)) as process:
        wait_until(lambda: stored(out) >= 20)
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        assert set(logged(log)) - {process.pid} <= {child.pid for child in children} != set()
        wait_until(lambda: not any(map(alive, children)))
    kept = query(out, "SELECT * FROM runs")
    assert 20 <= len(kept) < 80
    run(out, jobs=2, **values)
    assert query(out, "SELECT * FROM runs")[: len(kept)] == kept
    run(tmp_path / "unbroken", jobs=2, **values)
    assert outcomes(out) == outcomes(tmp_path / "unbroken")


@pytest.mark.parametrize("options", ["--jobs 1", "--jobs 2", "--jobs 2 --backend processes"])
def test_ctrl_c_stops_endless_runs_and_keeps_the_finished(tmp_path, options):
    (tmp_path / "study.toml").write_text(
        'algo = ["quick", "endless"]\nenv = "SinglePole-v0"\nseeds = 2\n'
        'variants = { quick = { algo = "cacla", steps = 9 }, endless = { algo = "cacla", steps = 1e15 } }'
    )
    with started(tmp_path / "study.toml", "--out", tmp_path, *options.split()) as process:
        wait_until(lambda: stored(tmp_path))
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(PATIENCE) == 130
        wait_until(lambda: not any(map(alive, children)))
        assert "the same command goes on" in process.stderr.read()
    quick, endless = sweep.load(tmp_path).summary
    assert quick["runs"] >= 1 and (endless["runs"], endless["missing"]) == (0, 2)


def test_a_full_disk_loses_nothing(tmp_path):
    values, out = {"env": "SinglePole-v0", "seeds": 400, "episodes": 15}, tmp_path / "full"
    run(tmp_path / "unbroken", **values)

    def limit():  # writes past it fail, as they do on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    with started(*command(out, values), preexec_fn=limit) as process:
        _, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 1 and "Is the disk full?" in errors and "Traceback" not in errors
    assert "Compiling" not in errors
    assert 0 < stored(out) < 400
    run(out, **values)
    assert outcomes(out) == outcomes(tmp_path / "unbroken")


def test_two_sweeps_on_one_folder_take_turns(tmp_path):
    values, out = {"env": "SinglePole-v0", "seeds": 40, "episodes": 5}, tmp_path / "shared"
    with contextlib.ExitStack() as stack:
        with store.lock(out, lambda: None):
            processes = [stack.enter_context(started(*command(out, values))) for _ in range(2)]
            for process in processes:
                assert any("Waiting for another sweep" in line for line in process.stderr)
            assert stored(out) == 0
        said = [process.communicate(timeout=PATIENCE)[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    assert sum("40 runs in the store already, 0 to do" in text for text in said) == 1
    assert query(out, "PRAGMA integrity_check") == [("ok",)]
    run(tmp_path / "alone", **values)
    assert outcomes(out) == outcomes(tmp_path / "alone")
