"""Helpers for writing plants."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrl.kernels.tuples import add_scaled


def rk4(rates: Callable[..., Any], x: Any, state: np.ndarray, control: Any, params: Any, dt: float) -> None:
    """Write into `state` where x is after one classical Runge-Kutta step of dt.

    `rates(x, control, params)` returns dx/dt. Both are arrays, or, to allocate nothing, both tuples.
    """
    k1 = rates(x, control, params)
    k2 = rates(add_scaled(x, k1, dt / 2), control, params)
    k3 = rates(add_scaled(x, k2, dt / 2), control, params)
    k4 = rates(add_scaled(x, k3, dt), control, params)
    x = add_scaled(x, add_scaled(add_scaled(k1, k4, 1.0), add_scaled(k2, k3, 1.0), 2.0), dt / 6)
    for i in range(len(x)):
        state[i] = x[i]


def sign(x: float) -> float:
    return (x > 0.0) - (x < 0.0) * 1.0


def clip(x: float, low: float, high: float) -> float:
    return max(min(x, high), low)


def wrap_angle(angle: float) -> float:
    """The same angle in [-pi, pi]. NaN and infinity give NaN."""
    return float(angle - 2.0 * np.pi * np.rint(angle * (0.5 / np.pi)))


_SIN = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10))
_COS = tuple((-1) ** k / math.factorial(2 * k + 2) for k in range(10))


def _series(c: tuple[float, ...], s: float) -> float:
    """c[0] + c[1] s + ... + c[9] s^9, in pairs that the CPU can work on at once."""
    s2 = s * s
    s4 = s2 * s2
    low, high = (c[0] + c[1] * s) + (c[2] + c[3] * s) * s2, (c[4] + c[5] * s) + (c[6] + c[7] * s) * s2
    return low + high * s4 + (c[8] + c[9] * s) * (s4 * s4)


def sin_cos(angle: float) -> tuple[float, float]:
    """Both at once, within 1e-15 (1 + |angle|). Compiled, it is quicker than math.sin and math.cos."""
    half_turns = np.rint(angle * (1.0 / np.pi))
    x, flip = angle - half_turns * np.pi, 1.0 - 2.0 * abs(half_turns - 2.0 * np.rint(0.5 * half_turns))
    return flip * x * _series(_SIN, x * x), flip - flip * x * x * _series(_COS, x * x)
