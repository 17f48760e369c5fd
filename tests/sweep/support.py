"""What the sweep's tests share."""

import contextlib
import csv
import os
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import fastrl
from fastrl import sweep

PLANTS = Path(__file__).with_name("plants.py")
SLIDER, DRIFT = f"{PLANTS}:slider", f"{PLANTS}:Drift"
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(fastrl.__file__).parent.parent)}
PATIENCE = 120
"""Seconds after which a test takes a process to be stuck."""

SMALL = {"algo": "cacla", "env": "SinglePole-v0", "seeds": 3, "episodes": 5, "eval_episodes": 2}


def run(out, study=None, **changes):
    """A sweep in this process; unless told otherwise, a small one with no report."""
    options = {"jobs": 1, "report": False, "progress": False} | (SMALL if study is None else {}) | changes
    return sweep.run(study, out=out, **options)


def read_csv(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def outcomes(folder):
    """runs.csv and the stored curves, less the times."""
    curves = sweep.load(folder).curves()
    rows = [{name: value for name, value in row.items() if name != "seconds"} for row in read_csv(folder / "runs.csv")]
    return rows, {name: values.tolist() for name, values in curves.items() if name != "seconds"}


def query(folder, statement):
    with contextlib.closing(sqlite3.connect(folder / "results.sqlite")) as database, database:
        return database.execute(statement).fetchall()


def stored(folder):
    """The number of runs in a store that may not be there yet."""
    try:
        return query(folder, "SELECT count(*) FROM runs")[0][0] if (folder / "results.sqlite").exists() else 0
    except sqlite3.OperationalError:
        return 0


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


@contextlib.contextmanager
def started(*words, module="fastrl.sweep", **options):
    """A command in a process group of its own, which is gone when the context ends."""
    options = {"env": ENVIRONMENT, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen(
        [sys.executable, "-m", module, *map(str, words)], start_new_session=True, **options
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
