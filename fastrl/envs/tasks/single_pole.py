"""SinglePole-v0: balance a pole on a cart (Nichols and Dracopoulos 2014, after Si and Wang 2001).

State    The pole's angle (rad) and angular velocity, the cart's position (m) and velocity.
Action   The force on the cart, within +-max_force newtons.
Reward   -1 on failure, else 0.
Start    The angle is uniform within start_spread of start_angle; all else is 0.
End      Failure beyond max_angle or max_position. Success at 6,000 steps, which is 120 s.
"""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from fastrl.envs.physics import rk4, sign
from fastrl.envs.plant import Plant


def rates(state: Any, force: float, p: Any) -> tuple[float, float, float, float]:
    angle, spin, _, speed = state
    sin, cos = math.sin(angle), math.cos(angle)
    share, moment = 1.0 / (p.cart_mass + p.pole_mass), p.pole_mass * p.half_length
    push = (force + moment * spin * spin * sin - p.cart_friction * sign(speed)) * share
    torque = p.gravity * sin - push * cos - p.pole_friction / moment * spin
    angular = torque / (p.half_length * (4.0 / 3.0 - p.pole_mass * share * cos * cos))
    return spin, angular, speed, push - moment * share * angular * cos


def reset(state: np.ndarray, p: Any, rng: Any) -> None:
    state[0] = p.start_angle + rng.uniform(-p.start_spread, p.start_spread)


def step(state: np.ndarray, action: np.ndarray, p: Any, rng: Any) -> tuple[float, bool]:
    rk4(rates, (state[0], state[1], state[2], state[3]), state, action[0], p, p.dt)
    failed = abs(state[0]) > p.max_angle or abs(state[2]) > p.max_position
    return -1.0 if failed else 0.0, failed


def forces(p: Any) -> Box:
    return Box(-p.max_force, p.max_force, (1,))


SHARED = {
    "cart_mass": 1.0,
    "gravity": 9.8,
    "cart_friction": 5e-4,
    "pole_friction": 2e-6,
    "dt": 0.02,
    "max_angle": math.pi / 15,
    "max_position": 2.4,
}
"""The parameters that the double pole has too."""
POSITIVE = ("cart_mass", "pole_mass", "half_length", "dt", "max_force", "max_angle", "max_position")

PLANT = Plant(
    reset=reset,
    step=step,
    state_size=4,
    action_space=forces,
    max_episode_steps=6000,
    goal="survive",
    params={
        "pole_mass": 0.1,
        "half_length": 0.5,
        "max_force": 10.0,
        "start_angle": 0.0,
        "start_spread": 0.05,
        **SHARED,
    },
    positive=POSITIVE,
)
