"""Policy distributions, for the eight samples in columns k .. k + 7 of a network's outputs `y`.

A categorical policy has a row of y per action: its logit, which `normalize` turns into its log
probability. A diagonal Gaussian has a row per mean, and then a row per log sigma. `actions` has a row
per dimension, and holds the index of a discrete action.
"""

import math

import numpy as np

from fastrl.kernels.functions import exp, log
from fastrl.kernels.jit import helper, large_helper
from fastrl.kernels.simd import LANES, Vector, fma, load, splat, store, where

LOG_ROOT_TWO_PI = 0.5 * math.log(2.0 * math.pi)


@helper
def normalize(y: np.ndarray, k: int) -> None:
    """Logits to log probabilities, in place: y - log(sum exp y)."""
    top, mass = load(y, (0, k), LANES), splat(0.0, LANES)
    for i in range(1, len(y)):
        top = max(top, load(y, (i, k), LANES))
    for i in range(len(y)):
        mass = mass + exp(load(y, (i, k), LANES) - top)
    shift = top + log(mass)
    for i in range(len(y)):
        store(y, (i, k), load(y, (i, k), LANES) - shift)


@helper
def sample(discrete: bool, y: np.ndarray, actions: np.ndarray, k: int) -> None:
    """Turn the noise in `actions` into actions: a uniform number by the inverse CDF, normal ones by mu + sigma e."""
    if discrete:
        left, index = load(actions, (0, k), LANES), splat(0.0, LANES)
        for i in range(len(y) - 1):
            left = left - exp(load(y, (i, k), LANES))
            index = where(left >= 0.0, index + 1.0, index)
        store(actions, (0, k), index)
    else:
        size = len(y) // 2
        for i in range(size):
            sigma = exp(load(y, (size + i, k), LANES))
            store(actions, (i, k), fma(sigma, load(actions, (i, k), LANES), load(y, (i, k), LANES)))


@helper
def _deviation(y: np.ndarray, actions: np.ndarray, i: int, k: int) -> tuple[Vector, Vector]:
    """(a - mu) / sigma, and 1 / sigma."""
    precision = exp(-load(y, (len(y) // 2 + i, k), LANES))
    return (load(actions, (i, k), LANES) - load(y, (i, k), LANES)) * precision, precision


@helper
def log_probability(discrete: bool, y: np.ndarray, actions: np.ndarray, k: int) -> Vector:
    result = splat(0.0, LANES)
    if discrete:
        for i in range(len(y)):
            result = where(load(actions, (0, k), LANES) == i, load(y, (i, k), LANES), result)
    else:
        for i in range(len(y) // 2):
            z = _deviation(y, actions, i, k)[0]
            result = result - fma(0.5 * z, z, load(y, (len(y) // 2 + i, k), LANES) + LOG_ROOT_TWO_PI)
    return result


@helper
def entropy(discrete: bool, y: np.ndarray, k: int) -> Vector:
    result = splat(0.0, LANES)
    for i in range(0 if discrete else len(y) // 2, len(y)):
        row = load(y, (i, k), LANES)
        result = result - exp(row) * row if discrete else result + row + (0.5 + LOG_ROOT_TWO_PI)
    return result


@helper
def score(
    discrete: bool, y: np.ndarray, actions: np.ndarray, k: int, weight: Vector, bonus: Vector, deltas: np.ndarray
) -> None:
    """The derivative of `weight` log pi(a) + `bonus` entropy by each output of the network."""
    if discrete:
        spread = entropy(discrete, y, k)
        for i in range(len(y)):
            row = load(y, (i, k), LANES)
            taken = where(load(actions, (0, k), LANES) == i, weight, 0.0)
            store(deltas, (i, k), taken - exp(row) * fma(bonus, row + spread, weight))
    else:
        for i in range(len(y) // 2):
            z, precision = _deviation(y, actions, i, k)
            store(deltas, (i, k), weight * z * precision)
            store(deltas, (len(y) // 2 + i, k), fma(weight, fma(z, z, -1.0), bonus))


@helper
def divergence(discrete: bool, old: np.ndarray, y: np.ndarray, k: int) -> Vector:
    """KL(old || y)."""
    result, size = splat(0.0, LANES), len(y) // 2
    if discrete:
        for i in range(len(y)):
            row = load(old, (i, k), LANES)
            result = fma(exp(row), row - load(y, (i, k), LANES), result)
    else:
        for i in range(size):
            z = _deviation(y, old, i, k)[0]
            shrink = load(old, (size + i, k), LANES) - load(y, (size + i, k), LANES)
            result = result + 0.5 * (fma(z, z, exp(2.0 * shrink)) - 1.0) - shrink
    return result


@large_helper
def fisher(discrete: bool, y: np.ndarray, k: int, weight: Vector, tangents: np.ndarray) -> None:
    """Multiply `tangents` by `weight` times the Fisher matrix of the outputs.

    That is diag(p) - p p' for logits; 1 / sigma^2 for a mean, and 2 for a log sigma.
    """
    if discrete:
        mean = splat(0.0, LANES)
        for i in range(len(y)):
            mean = fma(exp(load(y, (i, k), LANES)), load(tangents, (i, k), LANES), mean)
        for i in range(len(y)):
            store(tangents, (i, k), weight * exp(load(y, (i, k), LANES)) * (load(tangents, (i, k), LANES) - mean))
    else:
        size = len(y) // 2
        for i in range(size):
            precision = exp(-2.0 * load(y, (size + i, k), LANES))
            store(tangents, (i, k), weight * precision * load(tangents, (i, k), LANES))
            store(tangents, (size + i, k), weight * 2.0 * load(tangents, (size + i, k), LANES))
