"""Action selection by Newton's method from several starts (Nichols and Dracopoulos 2014, section 3).

Each start takes one lane of a vector, so that all of them advance for the price of one. Actions are in
[-1, 1].
"""

import math
from typing import NamedTuple

import numpy as np

from fastrl.kernels.functions import tanh
from fastrl.kernels.jit import helper, large_helper
from fastrl.kernels.shallow import Network, preactivation
from fastrl.kernels.simd import LANES, Vector, any_lane, f32, fma, lane, largest, ramp, splat, sqrt, store, where

ITERATIONS = 10
PRINTED_SPACING = 0.5
PRINTED_TOLERANCE = 0.001
MAX_PASSES = 64
ROUNDING = 5e-8
"""Gains in Q under this times sum |v| are lost in float32."""


class Section(NamedTuple):
    """Q at one state, as a function of the action: Q(a) = c + sum_j v_j h(z_j + u_j a)."""

    z: np.ndarray
    u: np.ndarray
    v: np.ndarray
    units: int
    convex: bool = False


@helper
def activation(z: Vector, convex: bool) -> tuple[Vector, Vector, Vector]:
    """h, h' and h'' of a hidden unit: h = tanh z, or sqrt(1 + z^2) - 1 if `convex`."""
    if convex:
        root = sqrt(fma(z, z, 1.0))
        inverse = 1.0 / root
        return root - 1.0, z * inverse, inverse * inverse * inverse
    h = tanh(z)
    rise = fma(-h, h, 1.0)
    return h, rise, -2.0 * h * rise


@helper
def fix_state(network: Network, x: np.ndarray, inputs: int, z: np.ndarray) -> None:
    """z, the part of each hidden unit that comes from the state x[:inputs]."""
    for unit in range(0, network.units, LANES):
        store(z, unit, preactivation(network, x, inputs, unit))


@helper
def derivatives(section: Section, a: Vector) -> tuple[Vector, Vector, Vector]:
    """Q - c = sum v h,  Q' = sum v u h',  Q'' = sum v u^2 h''."""
    value = slope = curvature = splat(0.0, LANES)
    for j in range(section.units):
        u, v = section.u[j], section.v[j]
        h, rise, bend = activation(fma(a, u, section.z[j]), section.convex)
        value = fma(h, v, value)
        slope = fma(rise, v * u, slope)
        curvature = fma(bend, v * u * u, curvature)
    return value, slope, curvature


@helper
def _best_lane(actions: Vector, values: Vector) -> tuple[float, float]:
    top = largest(values)
    return largest(where(values == top, actions, -1.0)), top


@large_helper
def printed(section: Section) -> tuple[float, float]:
    """Algorithm 1 as printed, and Q - c at its answer. A start stays where it is if Q'' = 0.

    It scores no start but 0, and walks to a minimum as readily as to a maximum.
    """
    a = min(fma(ramp(LANES), PRINTED_SPACING, -1.0), 1.0)
    value, slope, curvature = derivatives(section, a)
    at_low, at_high = lane(value, 0), lane(value, LANES - 1)
    best_action, best = splat(0.0, LANES), splat(lane(value, int(1 / PRINTED_SPACING)), LANES)
    moving = a == a
    for iteration in range(ITERATIONS):
        previous = a
        a = max(min(where(curvature == 0.0, a, a - slope / curvature), 1.0), -1.0)
        # A start that lands on a bound is done: Q is known there, and another start set out from it.
        inside = moving & (abs(a) < 1.0)
        if any_lane(inside):
            value, slope, curvature = derivatives(section, a)
        score = where(inside, value, where(a < 0.0, at_low, at_high))
        better = moving & (score > best)
        best_action, best = where(better, a, best_action), where(better, score, best)
        moving = inside & (abs(a - previous) >= (PRINTED_TOLERANCE if iteration else 0.0))
        if not any_lane(moving):
            break
    return _best_lane(best_action, best)


@helper
def _climb(section: Section, a: Vector, reach: float, noise: float) -> tuple[float, float]:
    """The highest point within `reach` of any lane of a. Gains under `noise` are lost in rounding."""
    low, high = max(a - reach, -1.0), min(a + reach, 1.0)
    value, slope, curvature = derivatives(section, a)
    radius = splat(2.0 * reach, LANES)
    for _ in range(ITERATIONS):
        length = where(curvature < 0.0, min(abs(slope) / -curvature, radius), radius)
        trial = max(min(a + where(slope < 0.0, -length, length), high), low)
        step = trial - a
        gain = fma(0.5 * max(curvature, 0.0), step, slope) * step
        if not any_lane(gain > noise):
            break
        trial_value, trial_slope, trial_curvature = derivatives(section, trial)
        better = (trial_value > value) & (gain > noise)  # a start that is done does not move on with the others
        radius = where(better, radius, 0.5 * abs(step))
        a, value = where(better, trial, a), where(better, trial_value, value)
        slope, curvature = where(better, trial_slope, slope), where(better, trial_curvature, curvature)
    return _best_lane(a, value)


@large_helper
def safeguarded(section: Section) -> tuple[float, float]:
    """The action of highest Q, and Q - c there.

    [-1, 1] is cut into cells, so narrow that no unit's input changes by more than 1 across one. Each
    start is scored and climbs within its own cell: by Newton's step where Q is concave, else straight
    uphill, and by half as much after a step that did not gain.
    """
    sharpest, size = f32(0.0), f32(0.0)
    for j in range(section.units):
        sharpest = max(sharpest, abs(section.u[j]))
        size += abs(section.v[j])
    wanted = 2.0 * sharpest / LANES
    passes = 1 + int(wanted) if wanted < MAX_PASSES else MAX_PASSES
    reach = 1.0 / (passes * LANES)
    action, best = f32(0.0), f32(-math.inf)
    for first in range(0, passes * LANES, LANES):
        starts = fma(ramp(LANES) + first, 2.0 * reach, reach - 1.0)
        found, value = _climb(section, starts, reach, ROUNDING * size)
        if not value <= best:
            action, best = found, value
    return action, best
