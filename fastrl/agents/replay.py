"""A bounded memory of transitions, which stays a fair sample of the whole run however long that is.

Terminal transitions are kept apart: they are few, and on many plants they carry all of the reward.
"""

import math
from typing import NamedTuple

import numpy as np

from fastrl.kernels.jit import Record, helper, large_helper
from fastrl.kernels.random import below, random

LIVE, TERMINAL = 0, 1


class Replay(NamedTuple):
    """A row is the observation, the action in [-1, 1], the next observation and the reward."""

    rows: tuple[np.ndarray, np.ndarray]  # LIVE and TERMINAL
    seen: np.ndarray  # (2,): how many of each kind there have been
    extremes: np.ndarray  # (2, 2): the least and the greatest reward of each kind; 0 until there is one

    def arrays(self) -> dict[str, np.ndarray]:
        rows = {"replay.live": self.rows[LIVE], "replay.terminal": self.rows[TERMINAL]}
        return rows | {"replay.seen": self.seen, "replay.extremes": self.extremes}


def row_size(observed: int, actions: int) -> int:
    return 2 * observed + actions + 1


def new_replay(capacity: int, observed: int, actions: int) -> Replay:
    live, terminal = (np.zeros((rows, row_size(observed, actions))) for rows in (capacity, -(-capacity // 8)))
    return Replay((live, terminal), np.zeros(2, np.int64), np.zeros((2, 2)))


@helper
def remember(replay: Replay, stream: Record, kind: int, row: np.ndarray) -> None:
    """Reservoir sampling: once the memory is full, the nth transition replaces another with chance capacity / n."""
    rows, seen, reward = replay.rows[kind], replay.seen[kind], row[len(row) - 1]
    replay.extremes[kind, 0] = min(replay.extremes[kind, 0], reward) if seen else reward
    replay.extremes[kind, 1] = max(replay.extremes[kind, 1], reward) if seen else reward
    replay.seen[kind] += 1
    place = seen if seen < len(rows) else below(stream, seen + 1)
    if 0 <= place < len(rows):
        for i in range(len(row)):
            rows[place, i] = row[i]


@large_helper
def draw(replay: Replay, stream: Record, picks: np.ndarray) -> tuple[int, int]:
    """Fill `picks` with row numbers, terminal ones first. Returns how many are terminal, and how many in all.

    Terminal transitions get up to a quarter of the places, and any that the others leave. Each kind is cut
    into equal stretches with one pick in each, so that none repeats and all are taken if there is room.
    """
    live = max(min(replay.seen[LIVE], len(replay.rows[LIVE])), 0)
    terminal = max(min(replay.seen[TERMINAL], len(replay.rows[TERMINAL])), 0)
    ends = min(terminal, max(len(picks) // 4, len(picks) - live))
    count = min(ends + live, len(picks))
    for held, first, taken in ((terminal, 0, ends), (live, ends, count - ends)):
        stride, low = held / max(taken, 1), 0
        for n in range(taken):
            high = min(int((n + 1) * stride + 1e-6), held)
            picks[first + n] = low + int(random(stream) * (high - low))
            low = high
    return ends, count


@helper
def kind_of(ends: int, n: int) -> int:
    """Of the nth pick, when the first `ends` are terminal."""
    return TERMINAL if n < ends else LIVE


@helper
def share(replay: Replay, ends: int, count: int, n: int) -> float:
    """The share of the whole run that the nth of `count` picks stands for."""
    each = replay.seen[kind_of(ends, n)] / (ends if n < ends else count - ends)
    return float(each / (replay.seen[LIVE] + replay.seen[TERMINAL]))


@helper
def value_range(replay: Replay, gamma: float) -> tuple[float, float]:
    """The least and the greatest discounted return that the rewards seen so far allow."""
    low, high = math.inf, -math.inf
    for kind, horizon in ((LIVE, 1.0 / (1.0 - gamma)), (TERMINAL, 1.0)):
        if replay.seen[kind]:
            low, high = min(low, horizon * replay.extremes[kind, 0]), max(high, horizon * replay.extremes[kind, 1])
    return low, high
