"""How a trained agent fares on plants that it was not trained on."""

import itertools
import math
import threading
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.agents import Agent
from fastrl.envs import make
from fastrl.evaluation import evaluate, task_for

MAX_CELLS = 100_000


class Robustness:
    """Scores over a grid. `print` shows the table, and `fastrl.plot.robustness` draws it.

    Attributes:
        grid: The values of each setting.
        returns, lengths, survived: As in `Scores`, with an axis per setting before that of the episodes.
        env: The task that the settings change.
    """

    def __init__(self, env: Any, grid: dict[str, list[Any]], scores: list[Any]) -> None:
        self.env, self.grid = env, grid
        shape = (*map(len, grid.values()), -1)
        self.returns, self.lengths, self.survived = (np.reshape(part, shape) for part in zip(*scores))

    def records(self) -> list[dict[str, Any]]:
        """A row per cell, as `pandas.DataFrame` and `csv.DictWriter` take them."""
        return [
            {
                **{name: values[i] for (name, values), i in zip(self.grid.items(), cell)},
                "mean_return": float(self.returns[cell].mean()),
                "worst_return": float(self.returns[cell].min()),
                "mean_length": float(self.lengths[cell].mean()),
                "survived": float(self.survived[cell].mean()),
            }
            for cell in np.ndindex(self.returns.shape[:-1])
        ]

    def __repr__(self) -> str:
        records = self.records()
        rows = [list(records[0])] + [
            [f"{v:.5g}" if isinstance(v, float) else str(v) for v in r.values()] for r in records
        ]
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join("  ".join(text.rjust(width) for text, width in zip(row, widths)) for row in rows)


def robustness(
    agent: Agent, grid: dict[str, Any], episodes: int = 20, seed: int = 0, *, env: Any = None, jobs: int = -1
) -> Robustness:
    """Evaluate the agent on every combination of the values in `grid`.

    Args:
        grid: Lists of values for any keywords of `make`: plant parameters and noise levels.
        episodes, seed, env: As for `evaluate`. Every cell gets the same random numbers.
        jobs: Threads to use on a compiled plant; -1 is one per core.
    """
    import joblib

    base = task_for(agent, env)
    if not isinstance(grid, dict) or not grid:
        raise ValueError(f'grid must be a dict of lists, such as {{"mass": [0.5, 1, 2]}}, not {grid!r}')
    axes = {name: checks.several(values, MAX_CELLS) for name, values in grid.items()}
    if not 0 < (cells := math.prod(map(len, axes.values()))) <= MAX_CELLS:
        raise ValueError(f"the grid must have 1 to {MAX_CELLS:,} cells, not {cells:,}")
    checks.fits_in_memory("these scores", 40 * cells * checks.integer("episodes", episodes, 1))
    tasks = [make(base, **dict(zip(axes, values))) for values in itertools.product(*axes.values())]
    over = threading.Event()

    def stop_if_over() -> None:  # Ctrl-C reaches only this thread
        if over.is_set():
            raise InterruptedError

    calls = (joblib.delayed(evaluate)(agent, episodes, seed, env=task, callback=stop_if_over) for task in tasks)
    try:
        return Robustness(base, axes, joblib.Parallel(jobs if base.compiled else 1, backend="threading")(calls))
    finally:
        over.set()
