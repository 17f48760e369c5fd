"""Learning curves: thinned to a bounded size for the store, and put on one axis for averaging."""

from typing import Any

import numpy as np

from fastrl.sweep.metrics import COSTS

COLUMNS = (*COSTS, "return", "length")
"""A point stands for one or more episodes: the totals spent when the last ended, then their means."""
MAX_POINTS = 256


def thin(history: Any) -> bytes:
    """A `History` as at most MAX_POINTS rows of COLUMNS, in little-endian float32."""
    count = len(history.returns)
    ends: Any = slice(None)
    episodes, returns, lengths = np.arange(1, count + 1), history.returns, history.lengths
    if count > MAX_POINTS:
        # Evenly in episodes and in steps, so that neither axis is starved; the last episode stands alone.
        shares = np.linspace(0.0, 1.0, MAX_POINTS // 2)[1:]
        by_steps = np.searchsorted(history.steps, shares * history.steps[-1])
        ends = np.unique(np.concatenate([(shares * (count - 1)).astype(int), by_steps, [count - 2]]))
        starts = np.concatenate([[0], ends[:-1] + 1])
        returns, lengths = (np.add.reduceat(values, starts) / (ends + 1 - starts) for values in (returns, lengths))
    steps = history.steps[ends]
    points = np.empty((len(steps), len(COLUMNS)), "<f4")
    points[:, 0], points[:, 1], points[:, 3] = episodes[ends], steps, history.seconds[ends]
    # An episode belongs to the update that its last step fed.
    points[:, 2] = history.diagnostics["steps"].searchsorted(steps) + 1 if "steps" in history.diagnostics else 0
    points[:, 4], points[:, 5] = returns, lengths
    return points.tobytes()


def unpack(blob: bytes) -> np.ndarray:
    return np.frombuffer(blob, "<f4").reshape(-1, len(COLUMNS)).astype(np.float64)


def resample(points: np.ndarray, axis: str, quantity: str, edges: np.ndarray) -> np.ndarray:
    """The mean of `quantity` over the episodes between each two edges. Past its end a run keeps its last value."""
    position, values = points[:, COLUMNS.index(axis)], points[:, COLUMNS.index(quantity)]
    episodes = np.concatenate([[0.0], points[:, 0]])
    totals = np.concatenate([[0.0], np.cumsum(values * np.diff(episodes))])
    position = np.concatenate([[0.0], position])
    counts, sums = (np.diff(np.interp(edges, position, series)) for series in (episodes, totals))
    return np.divide(sums, counts, out=np.full(len(counts), values[-1]), where=counts > 0)
