"""A Q network as a function of the action alone: what every maximiser searches.

    Q(a) = c + sum_j v_j h(z_j + u_j . a),    a in [-1, 1]^m

z is the state's part of each hidden unit. Q is scored at WIDTH points at once, one in each lane: many
actions at one state, or one action at each of many states. Points are the columns of a matrix.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from fastrl.kernels.jit import helper
from fastrl.kernels.linalg import data_matrix, multiply
from fastrl.kernels.newton import activation
from fastrl.kernels.pointers import item
from fastrl.kernels.shallow import Network
from fastrl.kernels.simd import PAD, Vector, aligned_zeros, fma, largest, load, ramp, splat, store, where

WIDTH = PAD


class Surface(NamedTuple):
    network: Network  # its inputs are the scaled observation and then the action
    convex: bool
    observed: int
    actions: int
    z: np.ndarray  # (units, states)
    layer: np.ndarray  # (3, units, WIDTH): h, v h' and v h'' at the points that were scored last


def new_surface(network: Network, convex: bool, actions: int, states: int = WIDTH) -> Surface:
    observed, units = len(network.hidden) - 1 - actions, network.units
    return Surface(network, convex, observed, actions, data_matrix(units, states), aligned_zeros(3, units, WIDTH))


@helper
def maximize(search: Any, surface: Surface, z: np.ndarray, action: np.ndarray) -> float:
    """Write the best action at the state whose part of each unit is z, and return Q - c there.

    Each maximiser implements it for its own named tuple, `search`. None draws a random number.
    """
    raise NotImplementedError


@helper
def spread(surface: Surface, z: np.ndarray) -> None:
    """Put one state in all of the first WIDTH columns."""
    for j in range(len(surface.z)):
        store(surface.z, (j, 0), splat(z[j], WIDTH))


@helper
def fix_states(surface: Surface, states: np.ndarray, count: int) -> None:
    """Put the first `count` columns of `states` in the surface's."""
    hidden = surface.network.hidden
    for j in range(len(surface.z)):
        bias = splat(hidden[len(hidden) - 1, j], WIDTH)
        for column in range(0, count, WIDTH):
            store(surface.z, (j, column), bias)
    multiply(hidden, True, states[: surface.observed], surface.z, count, True)


@helper
def action_weight(surface: Surface, i: int, j: int) -> float:
    """u_ji: from action i to unit j."""
    hidden = surface.network.hidden
    return item(hidden, (surface.observed + i) * hidden.shape[1] + j)


@helper
def score(surface: Surface, column: int, points: np.ndarray, first: int) -> Vector:
    """Q - c at the states from `column` on and the points from `first` on."""
    value, leading = splat(0.0, WIDTH), load(points, (0, first), WIDTH)
    for j in range(len(surface.z)):
        z = fma(action_weight(surface, 0, j), leading, load(surface.z, (j, column), WIDTH))
        for i in range(1, surface.actions):
            z = fma(action_weight(surface, i, j), load(points, (i, first), WIDTH), z)
        h, rise, bend = activation(z, surface.convex)
        v = item(surface.network.output, j)
        value = fma(h, v, value)
        store(surface.layer, (0, j, 0), h)
        store(surface.layer, (1, j, 0), rise * v)
        store(surface.layer, (2, j, 0), bend * v)
    return value


@helper
def keep_best(values: Vector, points: np.ndarray, first: int, best: float, action: np.ndarray) -> float:
    """If one of `values` beats `best`, copy its point to `action`. Returns the best so far; NaN stays."""
    top = largest(values)
    if top <= best or best != best:
        return best
    winner = first + WIDTH - 1 - int(largest(where(values == top, WIDTH - 1 - ramp(WIDTH), 0.0)))
    for i in range(len(points)):
        action[i] = points[i, winner]
    return top


@functools.cache
def even_points(dimensions: int, count: int) -> np.ndarray:
    """Columns that fill (-1, 1)^dimensions evenly, the first of them 0: a Kronecker sequence."""
    ratio = 2.0
    for _ in range(40):  # to the root of x^(d + 1) = x + 1, which is the golden ratio for d = 1
        ratio = (1.0 + ratio) ** (1.0 / (dimensions + 1))
    strides = ratio ** -np.arange(1.0, dimensions + 1)
    return (2.0 * ((0.5 + np.outer(strides, np.arange(count))) % 1.0) - 1.0).astype(np.float32)
