"""NewtonQ's scales for observations and returns. They are renewed from the memory before each fit."""

import numpy as np

from fastrl.agents.replay import LIVE, TERMINAL, Replay, kind_of, share, value_range
from fastrl.kernels.jit import Record, helper
from fastrl.kernels.linalg import fill
from fastrl.kernels.scaling import Scaler, refresh, track
from fastrl.kernels.shallow import Network

UNITS = np.dtype([(name, "f8") for name in ("shift", "unit", "floor", "ceiling")])
"""A return is shift + unit * Q, and Q lies from floor to ceiling. unit is 0 until returns can differ."""

MAX_STRETCH = 4.0
"""The most that a weight grows when its input's scale does: a fit could not undo much more."""
OUTLIER = 3.0
"""In the scale of returns, a reward counts as at most so many mean shortfalls below the best."""


@helper
def rescale_observations(
    scaler: Scaler, network: Network, replay: Replay, picks: np.ndarray, ends: int, old: np.ndarray
) -> None:
    """Standardise by the picked transitions, and rewrite W and b to match. `old` is scratch."""
    hidden, observed = network.hidden, len(scaler.mean)
    for i in range(observed):
        old[i], old[observed + i] = scaler.mean[i], scaler.gain[i]
    fill(scaler.moments, 0.0)
    for n in range(len(picks)):
        track(scaler, replay.rows[kind_of(ends, n)][picks[n]][:observed])
    refresh(scaler)
    for i in range(observed):
        if old[observed + i] > 0.0 and scaler.gain[i] > 0.0:
            for j in range(network.units):
                hidden[i, j] *= min(old[observed + i] / scaler.gain[i], MAX_STRETCH)
                hidden[len(hidden) - 1, j] += hidden[i, j] * (scaler.mean[i] - old[i]) * scaler.gain[i]


@helper
def survival_scale(replay: Replay, gamma: float) -> tuple[float, float]:
    """The convex network's shift and unit: Q = 0 is the best reward for ever, and Q = -1 the worst return."""
    best = replay.extremes[LIVE, 1] / (1.0 - gamma)
    unit = best - value_range(replay, gamma)[0]
    return best, unit if unit > 0.0 or not replay.seen[TERMINAL] else 1.0


@helper
def _least_ordinary_reward(replay: Replay, picks: np.ndarray) -> float:
    """Of live transitions. One episode that ran away would otherwise set the scale for good."""
    least, best = replay.extremes[LIVE, 0], replay.extremes[LIVE, 1]
    for _ in range(2):
        shortfall = 0.0
        for row in picks:
            shortfall += (best - max(replay.rows[LIVE][row, -1], least)) / len(picks)
        if shortfall > 0.0:
            least = max(least, best - OUTLIER * shortfall)
    return float(least)


@helper
def _reward(replay: Replay, picks: np.ndarray, ends: int, n: int, least: float) -> float:
    reward = float(replay.rows[kind_of(ends, n)][picks[n], -1])
    return reward if n < ends else max(reward, least)


@helper
def return_scale(replay: Replay, gamma: float, picks: np.ndarray, ends: int) -> tuple[float, float]:
    """The shift is the one value that best fits all states, and the unit follows the TD errors that it leaves."""
    low, high = value_range(replay, gamma)
    if low == high:
        return high, 0.0
    horizon = 1.0 / (1.0 - gamma * replay.seen[LIVE] / (replay.seen[LIVE] + replay.seen[TERMINAL]))
    least = _least_ordinary_reward(replay, picks[ends:])
    low = low if ends else least * horizon
    shift = spread = 0.0
    for n in range(len(picks)):
        shift += share(replay, ends, len(picks), n) * horizon * _reward(replay, picks, ends, n, least)
    for n in range(len(picks)):
        error = _reward(replay, picks, ends, n, least) - (1.0 if n < ends else 1.0 - gamma) * shift
        spread += share(replay, ends, len(picks), n) * abs(error)
    return shift, max(0.18 * horizon * spread, 0.003 * (high - low))  # the picks may miss a rare reward


@helper
def rescale_returns(units: Record, network: Network, shift: float, unit: float) -> None:
    """Rewrite v and c so that the network gives the same returns under the new shift and unit."""
    for j in range(network.units):
        network.output[0, j] *= units.unit / unit
    network.offset[0] = (units.shift + units.unit * network.offset[0] - shift) / unit
