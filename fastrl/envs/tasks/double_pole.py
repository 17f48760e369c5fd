"""DoublePole-v0: balance a long and a short pole on one cart (Wieland's model, as in Gomez et al. 2008).

State    The long pole's angle (rad) and angular velocity, the short pole's, the cart's position (m)
         and velocity.
Action   The force on the cart, within +-max_force newtons.
Reward   -1 on failure, else 0.
Start    The long pole's angle is uniform within start_spread of start_angle; all else is 0.
End      Failure when either pole is beyond max_angle, or the cart beyond max_position. Success at
         6,000 steps, which is 120 s.
"""

import math
from typing import Any

import numpy as np

from fastrl.envs.physics import rk4, sign
from fastrl.envs.plant import Plant
from fastrl.envs.tasks.single_pole import POSITIVE, SHARED, forces, reset


def pole_terms(angle: float, spin: float, mass: float, half_length: float, p: Any) -> tuple[float, ...]:
    """One pole's cosine, its term c, and the force and the mass that it adds to the cart's."""
    sin, cos = math.sin(angle), math.cos(angle)
    c = p.pole_friction / (mass * half_length) * spin - p.gravity * sin
    return cos, c, mass * (half_length * spin * spin * sin + 0.75 * c * cos), mass * (1.0 - 0.75 * cos * cos)


def rates(state: Any, force: float, p: Any) -> tuple[float, ...]:
    angle1, spin1, angle2, spin2, _, speed = state
    cos1, c1, force1, mass1 = pole_terms(angle1, spin1, p.pole_mass, p.half_length, p)
    cos2, c2, force2, mass2 = pole_terms(angle2, spin2, p.short_pole_mass, p.short_half_length, p)
    linear = (force - p.cart_friction * sign(speed) + force1 + force2) / (p.cart_mass + mass1 + mass2)
    angular1 = -0.75 / p.half_length * (linear * cos1 + c1)
    angular2 = -0.75 / p.short_half_length * (linear * cos2 + c2)
    return spin1, angular1, spin2, angular2, speed, linear


def step(state: np.ndarray, action: np.ndarray, p: Any, rng: Any) -> tuple[float, bool]:
    rk4(rates, (state[0], state[1], state[2], state[3], state[4], state[5]), state, action[0], p, p.dt)
    failed = abs(state[0]) > p.max_angle or abs(state[2]) > p.max_angle or abs(state[4]) > p.max_position
    return -1.0 if failed else 0.0, failed


PLANT = Plant(
    reset=reset,
    step=step,
    state_size=6,
    action_space=forces,
    max_episode_steps=6000,
    goal="survive",
    params={
        "pole_mass": 0.1,
        "half_length": 0.5,
        "short_pole_mass": 0.01,
        "short_half_length": 0.05,
        "max_force": 40.0,
        "start_angle": math.pi / 180,
        "start_spread": 0.0,
        **SHARED,
    },
    positive=(*POSITIVE, "short_pole_mass", "short_half_length"),
)
