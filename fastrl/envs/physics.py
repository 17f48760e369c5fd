"""Helpers for writing plants."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastrl.kernels.tuples import add_scaled


def rk4(rates: Callable[..., Any], x: Any, state: np.ndarray, control: Any, params: Any, dt: float) -> None:
    """Write into `state` where the tuple x is after one classical Runge-Kutta step of dt.

    `rates(x, control, params)` returns dx/dt as a tuple.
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
