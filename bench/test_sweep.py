"""What the sweep costs: how it scales over cores and over runs, and what it adds to each run."""

import itertools
import os
import subprocess
import sys
import time

import joblib
import pytest

import fastrl
from bench.timing import note, side_by_side
from fastrl import sweep

PLANT = {"max_episode_steps": 100}  # so that a run's time is its training, whatever it learns


def by_hand(seeds, steps):
    """The work of a sweep's runs, as a plain loop."""
    task = fastrl.make("SinglePole-v0", **PLANT)
    for seed in range(seeds):
        agent = fastrl.NMSarsa(task, seed)
        agent.learn(steps)
        fastrl.evaluate(agent, 1, seed)


@pytest.fixture
def swept(tmp_path):
    """A function that sweeps into a new folder: the store and the CSV files, without the report's fixed cost."""
    folders = (tmp_path / str(number) for number in itertools.count())

    def run(seeds, steps, jobs):
        study = {"algo": "nm-sarsa", "env": "SinglePole-v0", "env_set": PLANT, "eval_episodes": 1}
        sweep.run(study, seeds=seeds, steps=steps, jobs=jobs, out=next(folders), report=False, progress=False)

    run(5, 100, 1)
    return run


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="it needs two cores")
def test_two_jobs_against_one_on_runs_of_10_ms(benchmark, swept):
    (seconds,) = side_by_side(lambda: by_hand(10, 25_000))
    steps = round(25_000 * 0.1 / seconds)
    one, two = benchmark.pedantic(
        side_by_side, (lambda: swept(800, steps, 1), lambda: swept(800, steps, 2)), {"rounds": 3}
    )
    note(benchmark, milliseconds_a_run=one / 800 * 1e3, speedup=one / two)
    assert one / two >= 1.8


def test_time_added_to_a_run(benchmark, swept):
    loop, whole = benchmark.pedantic(
        side_by_side, (lambda: by_hand(3000, 200), lambda: swept(3000, 200, 1)), {"rounds": 3}
    )
    added = (whole - loop) / 3000
    note(benchmark, milliseconds_added=added * 1e3, ratio_to_plain_loop=whole / loop)
    assert added <= 0.5e-3


def command(seeds, out):
    """The seconds and the peak bytes of the whole command, report included."""
    words = f"--algo nm-sarsa cacla --env SinglePole-v0 --steps 200 --eval-episodes 1 --seeds {seeds // 2}".split()
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "fastrl.sweep", *words, "--out", out]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def test_100_000_runs_against_10_000(benchmark, tmp_path):
    command(10, tmp_path / "warm")
    small, _ = command(10_000, tmp_path / "small")
    large, peak = benchmark.pedantic(command, (100_000, tmp_path / "large"))
    note(benchmark, ratio=large / small, peak_megabytes=peak / 1e6)
    assert large <= 11 * small
    assert peak < 1e9
