"""Weighted least squares on a shallow network, by damped Gauss-Newton steps.

    (J'KJ + L + damping I) d = J'K e - L w

Row n of J is the gradient of the prediction for sample n, K holds the samples' weights, e their errors,
and L the weight decay. The unknowns are W and b row by row, then c, then v unless it is fixed.
"""

import math
from typing import NamedTuple

import numpy as np

from fastrl.kernels.jit import helper, large_helper
from fastrl.kernels.linalg import add_outer, cholesky, cholesky_solve, data_matrix, dot, fill
from fastrl.kernels.pointers import matrix
from fastrl.kernels.shallow import Network
from fastrl.kernels.simd import PAD, aligned_zeros, f32, load, padded, sqrt, store

BLOCK = 128
"""Samples whose rows of J are held at once."""


class Regression(NamedTuple):
    """Samples lie in columns, and their count is a multiple of PAD."""

    inputs: np.ndarray  # (inputs + 1, samples): x, then 1
    back: np.ndarray  # (units, samples): the prediction's derivative by each unit's input
    features: np.ndarray  # (1 or 1 + units, samples): its derivative by c, and by each v that is free
    weights: np.ndarray
    errors: np.ndarray
    decay: np.ndarray  # (padded unknowns,): L, for each unit of `strength`
    jacobian: np.ndarray  # (unknowns, BLOCK)
    factor: np.ndarray  # (unknowns, padded unknowns)
    step: np.ndarray  # (padded unknowns,)


def count_unknowns(inputs: int, units: int, free_output: bool) -> int:
    return (inputs + 1 + free_output) * units + 1


def new_regression(inputs: int, units: int, free_output: bool, samples: int) -> Regression:
    size = count_unknowns(inputs, units, free_output)
    return Regression(
        inputs=data_matrix(inputs + 1, samples),
        back=data_matrix(units, samples),
        features=data_matrix(1 + free_output * units, samples),
        weights=aligned_zeros(padded(samples)),
        errors=aligned_zeros(padded(samples)),
        decay=aligned_zeros(padded(size)),
        jacobian=data_matrix(size, BLOCK),
        factor=aligned_zeros(size, padded(size)),
        step=aligned_zeros(padded(size)),
    )


@large_helper
def exchange(network: Network, flat: np.ndarray, write: bool) -> None:
    """Copy the network's unknowns to `flat`, or from it if `write`."""
    units = network.units
    inner = len(network.hidden) * units
    for i in range(len(network.hidden) + 1 + (len(flat) > inner + 1)):
        if i < len(network.hidden):
            own, part = network.hidden[i], flat[i * units : (i + 1) * units]
        elif i == len(network.hidden):
            own, part = network.offset, flat[inner : inner + 1]
        else:
            own, part = network.output[0], flat[inner + 1 :]
        target, source = (own, part) if write else (part, own)
        for j in range(len(part)):
            target[j] = source[j]


@helper
def factorize(problem: Regression, samples: int, strength: float, damping: float) -> bool:
    """Factor J'KJ + strength L + damping I. False if rounding has left it indefinite."""
    inputs, jacobian, factor, units = problem.inputs, problem.jacobian, problem.factor, len(problem.back)
    fill(factor, 0.0)
    for first in range(0, samples, BLOCK):
        count = min(BLOCK, samples - first)
        for column in range(0, count, PAD):
            root = sqrt(load(problem.weights, first + column, PAD))
            for i in range(len(inputs)):
                x = root * load(inputs, (i, first + column), PAD)
                for j in range(units):
                    store(jacobian, (i * units + j, column), x * load(problem.back, (j, first + column), PAD))
            for j in range(len(problem.features)):
                row = len(inputs) * units + j
                store(jacobian, (row, column), root * load(problem.features, (j, first + column), PAD))
        add_outer(jacobian, jacobian, factor, count, True)
    for i in range(len(factor)):
        # The relative part covers float32's rounding where two inputs or units are the same.
        factor[i, i] = 1.0001 * factor[i, i] + strength * problem.decay[i] + damping
    return cholesky(factor)


@helper
def improve(problem: Regression, samples: int, strength: float, radius: float, w: np.ndarray) -> None:
    """Add d, shortened to `radius`, to the unknowns w. The factor may be that of an earlier J.

    `errors` and `back` are used up.
    """
    step, errors, back = problem.step, problem.errors, problem.back
    for column in range(0, samples, PAD):
        pull = load(errors, column, PAD) * load(problem.weights, column, PAD)
        store(errors, column, pull)
        for j in range(len(back)):
            store(back, (j, column), pull * load(back, (j, column), PAD))
    fill(step, 0.0)
    add_outer(problem.inputs, back, matrix(step, 0, len(problem.inputs), len(back)), samples, False)
    for j in range(len(problem.features)):
        step[len(problem.inputs) * len(back) + j] = dot(problem.features[j], errors, samples)
    for i in range(len(problem.factor)):
        step[i] -= strength * problem.decay[i] * w[i]
    cholesky_solve(problem.factor, step)
    length = math.sqrt(dot(step, step, len(step)))
    if 0.0 < length < math.inf:
        share = f32(min(1.0, radius / length))
        for i in range(len(problem.factor)):
            w[i] += share * step[i]
