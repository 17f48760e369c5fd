"""A sweep from start to end: plan it, run what the store lacks, score the winners again, and report."""

import contextlib
import functools
import importlib.metadata
import os
import platform
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import threadpoolctl
from numba.core import event

from fastrl import checks
from fastrl.kernels.cache import engine_hash
from fastrl.sweep import cluster, store, trial, worker
from fastrl.sweep.errors import within
from fastrl.sweep.fanout import BACKENDS, Workers
from fastrl.sweep.grid import expand
from fastrl.sweep.plan import Plan
from fastrl.sweep.progress import Display
from fastrl.sweep.recipe import Recipe, differences
from fastrl.sweep.results import Results, write_files
from fastrl.sweep.study import read_study
from fastrl.sweep.wording import counted
from fastrl.version import __version__

MAX_JOBS = 1024


def run(
    study: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    out: str | os.PathLike[str],
    jobs: int | None = None,
    backend: str = "auto",
    scheduler: str | None = None,
    retry_errors: bool = False,
    report: bool = True,
    progress: bool = True,
    **values: Any,
) -> Results:
    """Run whatever of a study the folder `out` does not hold yet, and write its tables and report there.

    Args:
        study: A built-in study's name, a TOML file, or a dict in a file's form.
        jobs: Runs at a time; by default one for each core.
        backend: "threads", "processes", or "auto": threads for compiled plants and processes for the rest.
        scheduler: The address of a Dask scheduler, whose workers then do the runs.
        retry_errors: Run again the stored runs that raised.
        report: Write report.html and its figures. Without it, an earlier report.html is removed.
        progress: Draw a bar, and say what is going on.
        **values: Keys of a study, such as algo, env, seeds, steps, set and env_set. They override those of
            `study`. Here `env` may hold anything that `fastrl.make` takes.

    Raises:
        SweepError: The store or the workers failed. A run that raises does not: see `Results.errors`.
    """
    jobs = joblib.cpu_count() if jobs is None or jobs == -1 else checks.integer("jobs", jobs, 1, MAX_JOBS)
    backend, folder = checks.choice("backend", backend, BACKENDS), Path(out).expanduser().absolute()
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{out} is a file; the results need a folder")
    plan, recipes = expand(read_study(study, values))
    display = Display(progress)
    with contextlib.ExitStack() as stack:
        stack.enter_context(event.install_listener("numba:compile", display))
        stack.enter_context(threadpoolctl.threadpool_limits(1))
        _warm_up(plan, recipes.values(), display)
        dask = stack.enter_context(cluster.connect(scheduler, display.say)) if scheduler else None
        workers = Workers(recipes, jobs, backend, dask, display.say)
        waiting = functools.partial(display.say, f"Waiting for another sweep to finish with {out}")
        stack.enter_context(store.lock(folder, waiting))
        target = stack.enter_context(store.writing(folder))
        sweep = target.begin(plan, {key: recipe.identity for key, recipe in recipes.items()}, _versions())
        _mention_others(target, recipes, sweep, display)
        complete = functools.partial(_complete, target, workers, display, retry_errors)
        complete("Running", _planned(plan))
        results = Results(folder, target)
        fresh = [(entry.cell.key, entry.seeds) for panel in results.panels for entry in panel.fresh]
        if complete("Scoring the best on fresh seeds", fresh):
            results = Results(folder, target)
        display.say("Writing the report" if report else "Writing the tables")
        write_files(results, target, report)
    results.recipes = recipes
    return results


def _planned(plan: Plan) -> list[tuple[str, range]]:
    return [(cell.key, cell.seed_range) for cell in plan.cells]


def _warm_up(plan: Plan, recipes: Iterable[Recipe], display: Display) -> None:
    """Compile here, once, what workers would each compile; and refuse a plant that does not compile."""
    names = {cell.key: cell.env for cell in plan.cells}
    for recipe in {worker.family(recipe): recipe for recipe in recipes}.values():
        display.subject = f"{recipe.identity['algo']} for {names[recipe.key]}"
        with within(display.subject):
            trial.warm_up(recipe)
    display.subject = "more kernels"


def _complete(
    target: store.Store,
    workers: Workers,
    display: Display,
    retry_errors: bool,
    description: str,
    wanted: list[tuple[str, range]],
) -> int:
    """Run those of `wanted` that the store lacks. Returns how many they were."""
    missing: dict[str, np.ndarray] = {}
    stored = 0
    for key, seeds in dict.fromkeys(wanted):
        lacking = target.missing(key, seeds, retry_errors)
        stored += len(seeds) - len(lacking)
        if len(lacking):  # two grids may share a cell
            missing[key] = np.union1d(missing[key], lacking) if key in missing else lacking
    total = sum(map(len, missing.values()))
    if stored:
        display.say(f"{description}: {counted(stored, 'run')} in the store already, {total:,} to do")

    def receive(outcomes: list[tuple[str, store.Outcome]]) -> None:
        target.add(outcomes)
        display.advance(len(outcomes))

    if total:
        with display.stage(description, total):
            workers.run(missing, receive)
    return total


def _mention_others(target: store.Store, recipes: dict[str, Recipe], sweep: int, display: Display) -> None:
    """Say so if the store has runs that this sweep cannot use, and how the newest of them differ."""
    others = {key: count for key, count in target.counts().items() if key not in recipes}
    if not others:
        return
    newest = target.identity(next(iter(others)))
    akin = [
        differences(newest, recipe.identity)
        for recipe in recipes.values()
        if (recipe.identity["algo"], recipe.task.name) == (newest["algo"], newest["task"]["name"])
    ]
    nearest = min(akin, key=len, default=[])
    reason = f" (the latest differ in {', '.join(nearest)})" if nearest else ""
    display.say(
        f"The store has {counted(sum(others.values()), 'run')} of other settings or code{reason}. "
        f"They are kept, and left out of this sweep, which is number {sweep}."
    )


@functools.cache
def _versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in ("numba", "numpy", "scipy", "gymnasium")}
    system = f"{platform.system()} {platform.machine()}"
    return {
        "fastrl": __version__,
        "engine": engine_hash(),
        "python": platform.python_version(),
        **libraries,
        "system": system,
    }
