"""Sharing out runs through joblib: threads for compiled plants, processes for Python ones, or a cluster."""

import collections
import contextlib
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import joblib
import numpy as np

from fastrl.sweep import cluster, worker
from fastrl.sweep.errors import SweepError
from fastrl.sweep.recipe import Recipe
from fastrl.sweep.store import Outcome
from fastrl.sweep.trial import Cancelled

BACKENDS = ("auto", "threads", "processes")
BATCH_SECONDS = 0.25
"""Short runs travel in batches of about this long, so that handing them out costs little."""

Run = tuple[str, int]
"""A cell's key, and a seed."""
Receiver = Callable[[list[tuple[str, Outcome]]], None]


class Backlog:
    """Runs still to hand out. Cells take turns, so that a partial sweep is balanced and its pace steady."""

    def __init__(self, seeds: dict[str, np.ndarray], workers: int) -> None:
        self._keys, self._workers = list(seeds), workers
        order = np.argsort(np.concatenate([np.arange(len(own)) / len(own) for own in seeds.values()]), kind="stable")
        self._cells = np.repeat(np.arange(len(seeds)), [len(own) for own in seeds.values()])[order]
        self._seeds = np.concatenate(list(seeds.values()))[order]
        self._position, self._size = 0, 1
        self._returned: collections.deque[Run] = collections.deque()

    def __len__(self) -> int:
        return len(self._seeds) - self._position + len(self._returned)

    def batches(self) -> Iterator[list[Run]]:
        """joblib draws on it from a thread of its own, a few batches ahead of the workers."""
        while len(self):
            size = max(1, min(self._size, len(self) // (4 * self._workers)))  # so that all finish together
            if self._returned:
                yield [self._returned.popleft() for _ in range(min(size, len(self._returned)))]
            else:
                part = slice(self._position, self._position + size)
                self._position += size
                yield [(self._keys[cell], seed) for cell, seed in zip(self._cells[part], self._seeds[part].tolist())]

    def settle(self, batch: list[Run], finished: int, seconds: float) -> None:
        """Take back what a batch had no time for, and size the next ones by its pace."""
        self._returned.extend(batch[finished:])
        self._size = max(1, min(4 * finished, int(BATCH_SECONDS * finished / max(seconds, 1e-6))))


class Workers:
    def __init__(
        self,
        recipes: dict[str, Recipe],
        jobs: int,
        backend: str,
        dask: cluster.DaskBackend | None,
        say: Callable[[str], None],
    ) -> None:
        """It raises if a recipe cannot travel as was asked."""
        self._recipes, self._jobs, self._dask = recipes, jobs, dask

        def travels(recipe: Recipe) -> bool:
            own_process = backend == "processes" or (backend == "auto" and not recipe.task.compiled)
            return dask is not None or (own_process and jobs > 1)

        def stuck(reason: str) -> None:
            if dask or backend == "processes":
                raise ValueError(f"{reason}; make that object in the environment's __init__")
            say(f"{reason}, so it runs in this one")

        self._parcels = worker.pack(filter(travels, recipes.values()), stuck)

    def run(self, seeds: dict[str, np.ndarray], receive: Receiver) -> None:
        """Run these seeds of each key. `receive` gets their outcomes in this thread, as they come."""
        stopping = threading.Event()

        def check(*_: Any) -> None:
            if stopping.is_set():
                raise Cancelled

        try:
            if here := {key: own for key, own in seeds.items() if key not in self._parcels}:
                _drain(here, self._recipes, check, receive, n_jobs=self._jobs, backend="threading")
        finally:
            stopping.set()
        if not (away := {key: own for key, own in seeds.items() if key in self._parcels}):
            return
        if self._dask:
            jobs = self._dask.effective_n_jobs(None)
            _drain(away, self._parcels, cluster.stop_if_cancelled, receive, n_jobs=jobs, backend=self._dask)
        else:
            start = {"initializer": worker.start_process, "initargs": (os.getpid(),)}
            _drain(
                away,
                self._parcels,
                worker.carry_on,
                receive,
                n_jobs=self._jobs,
                backend="loky",
                **start,
                inner_max_num_threads=1,
            )


def _drain(
    seeds: dict[str, np.ndarray], cargo: dict[str, Any], check: Callable[..., None], receive: Receiver, **config: Any
) -> None:
    backlog = Backlog(seeds, config["n_jobs"])
    while len(backlog):  # a batch may hand runs back after joblib has seen the end of them
        calls = (
            joblib.delayed(_serve)(batch, {key: cargo[key] for key, _ in batch}, check) for batch in backlog.batches()
        )
        with joblib.parallel_config(**config):
            results = joblib.Parallel(return_as="generator_unordered", batch_size=1)(calls)
        try:
            while reply := _next(results):
                batch, outcomes, seconds = reply
                backlog.settle(batch, len(outcomes), seconds)
                receive([(key, outcome) for (key, _), outcome in zip(batch, outcomes)])
        finally:
            with warnings.catch_warnings(action="ignore"):  # joblib warns of the results that nobody took
                results.close()


def _next(results: Iterator[Any]) -> Any:
    try:
        return next(results, None)
    except SweepError:
        raise
    except Exception as error:  # a run's own faults are outcomes, so this is the workers' or the network's
        raise SweepError(
            f"the workers failed: {type(error).__name__}: {error}\n"
            "The runs stored so far are safe, and the same command goes on from them."
        ) from error


def _serve(batch: list[Run], cargo: dict[str, Any], check: Callable[..., None]) -> Any:
    with contextlib.suppress(Cancelled):
        return batch, *worker.run_batch([(cargo[key], seed) for key, seed in batch], check)
    return batch, [], 0.0
