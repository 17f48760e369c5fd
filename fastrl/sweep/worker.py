"""The workers' side: running a batch, and how a recipe travels to another process or machine."""

import contextlib
import dataclasses
import functools
import gc
import os
import pickle
import signal
import site
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

import cloudpickle
import gymnasium
import threadpoolctl

from fastrl.kernels.cache import engine_hash
from fastrl.sweep import trial
from fastrl.sweep.errors import SweepError
from fastrl.sweep.recipe import Recipe
from fastrl.sweep.store import Outcome

DEADLINE_SECONDS = 0.75
"""A batch starts no run after this long. It bounds the finished work that a kill can cost."""

Parcel = tuple[str, bytes]
"""The sender's engine hash, and a pickled recipe."""

_warmed: set[tuple[str, str]] = set()


def run_batch(runs: list[tuple[Any, int]], check: Callable[..., None]) -> tuple[list[Outcome], float]:
    """The outcomes of the first of `runs`, each a recipe or a parcel and a seed, and the time that they took."""
    outcomes, start = [], time.perf_counter()
    for recipe, seed in runs:
        check()
        outcomes.append(trial.perform(recipe if isinstance(recipe, Recipe) else _unpack(recipe), seed, check))
        if time.perf_counter() - start > DEADLINE_SECONDS:
            break
    return outcomes, time.perf_counter() - start


def family(recipe: Recipe) -> tuple[str, str]:
    """Recipes of one family share their compiled code."""
    return recipe.identity["algo"], recipe.identity["task"]["code"]


def pack(recipes: Iterable[Recipe], stuck: Callable[[str], None]) -> dict[str, Parcel]:
    """Parcels by key. `stuck` is told why, of each recipe that cannot be packed.

    They hold the user's own code: a worker may lack the files, or have imported them before an edit.
    """
    parcels = {}
    modules = _users_modules()
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        for recipe in recipes:
            try:
                parcels[recipe.key] = engine_hash(), _pickle(recipe)
            except Exception as error:  # pickling runs the user's code
                stuck(f"{recipe.task.name} cannot be sent to other processes ({error})")
        return parcels
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _users_modules() -> list[Any]:
    """The modules that were imported from outside Python's own folders and its installed packages."""
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    by_value = cloudpickle.list_registry_pickle_by_value()
    found = []
    for name, module in list(sys.modules.items()):
        file = str(getattr(module, "__dict__", {}).get("__file__"))
        ours = name.partition(".")[0] == "fastrl" or name in by_value
        if file.endswith(".py") and not file.startswith(installed) and not ours and module.__name__ == name:
            found.append(module)
    return found


def _pickle(recipe: Recipe) -> bytes:
    # A Gymnasium id may have been registered in this process alone.
    spec = gymnasium.registry.get(recipe.task.name) if isinstance(getattr(recipe.task, "source", 0), str) else None
    if spec and isinstance(spec.entry_point, str):
        creator: Any = gymnasium.envs.registration.load_env_creator(spec.entry_point)
        spec = dataclasses.replace(spec, entry_point=creator)
    return bytes(cloudpickle.dumps((recipe, spec)))


@functools.lru_cache(maxsize=1024)
def _unpack(parcel: Parcel) -> Recipe:
    engine, data = parcel
    if engine != engine_hash():
        raise SweepError("a worker has another version of fastrl than this process; install the same one on both")
    recipe: Recipe
    recipe, spec = pickle.loads(data)
    if spec:
        gymnasium.registry[spec.id] = spec
        recipe.task.source = spec.id
    if family(recipe) not in _warmed:
        with contextlib.suppress(Exception):  # each run will record the fault
            trial.warm_up(recipe)
        threadpoolctl.threadpool_limits(1)
        _warmed.add(family(recipe))
    return recipe


def start_process(parent: int) -> None:
    """Make this process a local worker, which leaves Ctrl-C to its parent and does not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    gc.freeze()  # loky collects garbage between tasks, which is slow over all that Numba imports


def carry_on(*_: Any) -> None:
    """The check of a local process, which is stopped by being killed."""
