"""Scaling of observations and rewards, so that learners see numbers near 1 whatever a plant's units."""

import math
from typing import NamedTuple

import numpy as np

from fastrl.kernels.jit import helper

CLIP = 10.0
"""Observations are clipped to this many standard deviations."""


class Scaler(NamedTuple):
    """input = clip((observation - mean) * gain, +-limit)."""

    mean: np.ndarray
    gain: np.ndarray
    moments: np.ndarray  # (3, size): the running count, mean and sum of squared deviations
    limit: float
    adaptive: bool

    def arrays(self) -> dict[str, np.ndarray]:
        return {"scaler.mean": self.mean, "scaler.gain": self.gain, "scaler.moments": self.moments}


def new_scaler(size: int, adaptive: bool, scale: tuple[float, ...] | None = None) -> Scaler:
    """A scaler that divides by `scale` if there is one, or else follows the data if `adaptive`."""
    adaptive = adaptive and scale is None
    gain = np.full(size, 0.0 if adaptive else 1.0) if scale is None else 1.0 / np.array(scale)
    return Scaler(np.zeros(size), gain, np.zeros((3, size)), CLIP if adaptive else 1e30, adaptive)


@helper
def track(scaler: Scaler, observation: np.ndarray) -> None:
    """Count one observation, by Welford's update. The scaling itself changes at the next `refresh`."""
    if scaler.adaptive:
        moments = scaler.moments
        count = moments[0, 0] + 1.0
        share = 1.0 / count
        for i in range(len(observation)):
            deviation = observation[i] - moments[1, i]
            moments[0, i] = count
            moments[1, i] += deviation * share
            moments[2, i] += deviation * (observation[i] - moments[1, i])


@helper
def refresh(scaler: Scaler) -> None:
    """Standardise by all observations tracked so far. An entry that has never varied becomes 0."""
    widen(scaler, 0.0)


@helper
def widen(scaler: Scaler, slack: float) -> None:
    """Refresh only the entries whose deviation has grown to `slack` times the one in use."""
    if scaler.adaptive:
        for i in range(len(scaler.mean)):
            mean, deviation = scaler.moments[1, i], math.sqrt(scaler.moments[2, i] / max(scaler.moments[0, i], 1.0))
            if scaler.gain[i] == 0.0 or deviation * scaler.gain[i] >= slack:
                # No absolute floor: a plant may work in nanometres. The relative one is rounding error.
                scaler.mean[i], scaler.gain[i] = mean, 1.0 / deviation if deviation > 1e-12 * abs(mean) + 1e-30 else 0.0


@helper
def standardize(scaler: Scaler, observation: np.ndarray, inputs: np.ndarray) -> None:
    for i in range(len(observation)):
        inputs[i] = max(min((observation[i] - scaler.mean[i]) * scaler.gain[i], scaler.limit), -scaler.limit)
