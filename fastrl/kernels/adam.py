"""Adam (Kingma and Ba 2015), after clipping the gradient's norm."""

import math
from typing import NamedTuple

import numpy as np

from fastrl.kernels.jit import large_helper
from fastrl.kernels.linalg import dot
from fastrl.kernels.simd import LANES, aligned_zeros, fma, load, padded, splat, sqrt, store, where

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-5


class Adam(NamedTuple):
    gradient: np.ndarray  # the caller adds to it, and a step clears it
    mean: np.ndarray
    square: np.ndarray
    decay: np.ndarray  # BETA1 and BETA2 to the power of the number of steps taken

    def arrays(self, size: int) -> dict[str, np.ndarray]:
        return {"adam.mean": self.mean[:size], "adam.square": self.square[:size], "adam.decay": self.decay}


def new_adam(size: int) -> Adam:
    gradient, mean, square = aligned_zeros(3, padded(size))
    return Adam(gradient, mean, square, np.ones(2))


@large_helper
def descend(adam: Adam, weights: np.ndarray, rate: float, max_norm: float) -> bool:
    """One step on padded `weights`; a `max_norm` of 0 clips nothing. False if the gradient is not finite."""
    norm = math.sqrt(dot(adam.gradient, adam.gradient, len(weights)))
    clip = max_norm / norm if 0.0 < max_norm < norm else 1.0
    adam.decay[0] *= BETA1
    adam.decay[1] *= BETA2
    step, unbias = -rate / (1.0 - adam.decay[0]), 1.0 / (1.0 - adam.decay[1])
    for i in range(0, len(weights), LANES):
        g = load(adam.gradient, i, LANES) * clip
        mean = fma(load(adam.mean, i, LANES), BETA1, g * (1.0 - BETA1))
        mean = where(abs(mean) < 1e-30, 0.0, mean)  # this and the 1e-30 below keep out slow denormal numbers
        square = fma(load(adam.square, i, LANES), BETA2, fma(g * (1.0 - BETA2), g, 1e-30))
        store(weights, i, fma(mean / (sqrt(square * unbias) + EPSILON), step, load(weights, i, LANES)))
        store(adam.mean, i, mean)
        store(adam.square, i, square)
        store(adam.gradient, i, splat(0.0, LANES))
    return math.isfinite(norm)
