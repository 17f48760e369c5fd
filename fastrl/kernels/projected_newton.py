"""Newton's method for several actions: on the full Hessian, projected onto [-1, 1]^m, and safeguarded.

    g = sum_j v_j h'_j u_j        H = sum_j v_j h''_j u_j u_j'
    (mu I - H) d = g,  mu = max |g_i| / radius        trial = clip(a + d)

An action on a bound that g pushes against is held there. mu keeps the step near the radius where Q is
flat, and vanishes with g, so that the last steps are Newton's own. A trial that does not gain is undone.
"""

import math
from typing import NamedTuple

import numpy as np

from fastrl.kernels.jit import helper, large_helper
from fastrl.kernels.newton import ROUNDING
from fastrl.kernels.simd import Vector, aligned_zeros, any_lane, f32, fma, load, splat, store, where
from fastrl.kernels.surface import WIDTH, Surface, action_weight, score

FIRST_RADIUS, MAX_RADIUS = 1.0, 16.0


class Climber(NamedTuple):
    """Scratch, with a lane for each climb."""

    trial: np.ndarray  # (m, WIDTH): the step, and then the point that it leads to
    slope: np.ndarray  # (m, WIDTH): g, with 0 for an action that is held
    matrices: np.ndarray  # (2 m, m, WIDTH): the lower triangles of -H, and of its factors


def new_climber(actions: int) -> Climber:
    trial, slope = aligned_zeros(2, actions, WIDTH)
    return Climber(trial, slope, aligned_zeros(2 * actions, actions, WIDTH))


@helper
def derivatives(climber: Climber, surface: Surface, points: np.ndarray, first: int, moved: Vector) -> Vector:
    """Renew g and -H from the layer that was scored last, in the lanes that have `moved`. Returns max |g_i|."""
    steepest = splat(1e-12, WIDTH)
    for i in range(surface.actions):
        for k in range(i + 1):
            slope = curvature = splat(0.0, WIDTH)
            for j in range(len(surface.z)):
                u = action_weight(surface, i, j)
                slope = fma(u, load(surface.layer, (1, j, 0), WIDTH), slope)
                curvature = fma(-u * action_weight(surface, k, j), load(surface.layer, (2, j, 0), WIDTH), curvature)
            store(climber.matrices, (i, k, 0), where(moved, curvature, load(climber.matrices, (i, k, 0), WIDTH)))
        a, slope = load(points, (i, first), WIDTH), where(moved, slope, load(climber.slope, (i, 0), WIDTH))
        slope = where((abs(a) >= 1.0) & (a * slope > 0.0), 0.0, slope)
        store(climber.slope, (i, 0), slope)
        steepest = max(steepest, abs(slope))
    return steepest


@helper
def _solve(climber: Climber, mu: Vector) -> None:
    """trial = d, by an LDL' factorisation whose pivots are at least mu: d leads uphill whatever H is."""
    step, size = climber.trial, len(climber.trial)
    factors = climber.matrices[size:]
    for i in range(size):
        slope = load(climber.slope, (i, 0), WIDTH)
        right = slope
        for k in range(i + 1):
            held = (slope == 0.0) | (load(climber.slope, (k, 0), WIDTH) == 0.0)
            entry = where(held, 0.0, load(climber.matrices, (i, k, 0), WIDTH))
            for n in range(k):
                share = load(factors, (k, n, 0), WIDTH) * load(factors, (n, n, 0), WIDTH)
                entry = fma(-share, load(factors, (i, n, 0), WIDTH), entry)
            if k < i:
                right = fma(-entry, load(step, (k, 0), WIDTH), right)
            else:
                entry = 1.0 / (max(entry, 0.0) + mu)
                store(step, (i, 0), right * entry)
            store(factors, (i, k, 0), entry)  # L D below the diagonal, and 1 / D on it
    for i in range(size - 2, -1, -1):
        later = splat(0.0, WIDTH)
        for k in range(i + 1, size):
            later = fma(load(factors, (k, i, 0), WIDTH), load(step, (k, 0), WIDTH), later)
        store(step, (i, 0), fma(-later, load(factors, (i, i, 0), WIDTH), load(step, (i, 0), WIDTH)))


@large_helper
def climb(climber: Climber, surface: Surface, column: int, points: np.ndarray, first: int, steps: int) -> Vector:
    """Move the points from `first` on uphill by at most `steps` steps, and return Q - c there."""
    trial, noise = climber.trial, f32(0.0)
    for j in range(len(surface.z)):
        noise += f32(ROUNDING) * abs(surface.network.output[0, j])
    for i in range(len(trial)):
        store(trial, (i, 0), load(points, (i, first), WIDTH))
    value, radius = splat(-math.inf, WIDTH), splat(0.5 * FIRST_RADIUS, WIDTH)
    live = radius > 0.0  # a climb that is done does not move on with the others
    for left in range(steps, -1, -1):
        reached = score(surface, column, trial, 0)
        better, length = live & (reached > value), splat(1e-9, WIDTH)
        value = where(better, reached, value)
        for i in range(len(trial)):
            old, new = load(points, (i, first), WIDTH), load(trial, (i, 0), WIDTH)
            length = max(length, abs(new - old))
            store(points, (i, first), where(better, new, old))
        if left == 0:
            break
        radius = where(better, min(2.0 * radius, MAX_RADIUS), 0.5 * min(length, radius))
        _solve(climber, derivatives(climber, surface, points, first, better) / radius)
        gain = splat(0.0, WIDTH)
        for i in range(len(trial)):
            step = load(trial, (i, 0), WIDTH)
            gain = fma(step, load(climber.slope, (i, 0), WIDTH), gain)
            store(trial, (i, 0), max(min(load(points, (i, first), WIDTH) + step, 1.0), -1.0))
        live = live & (gain > noise)
        if not any_lane(live):
            break
    return value
