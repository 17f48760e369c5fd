"""Acrobot-v1, as in Gymnasium (the equations of Sutton and Barto's book).

State        The first link's angle from hanging down (rad), the second's from the first, and their rates.
Observation  The cosine and sine of each angle, then the two rates.
Action       0, 1 or 2: a torque of -1, 0 or 1 times `torque` at the elbow.
Reward       -1 for every step but the one that reaches the goal.
Start        Each number is uniform within start_spread of 0.
End          When -cos(angle1) - cos(angle1 + angle2) passes goal_height, or after 500 steps. Solved at
             a mean return of -100.
"""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from fastrl.envs.physics import clip, rk4, sin_cos, wrap_angle
from fastrl.envs.plant import Plant
from fastrl.envs.tasks.cart_pole import reset


def rates(state: Any, torque: float, p: Any) -> tuple[float, float, float, float]:
    angle1, angle2, spin1, spin2 = state
    (sin1, cos1), (sin2, cos2) = sin_cos(angle1), sin_cos(angle2)
    coupling, elbow = p.mass2 * p.length1 * p.center2, p.mass2 * p.center2 * p.center2 + p.inertia2
    shoulder = p.mass1 * p.center1 * p.center1 + p.mass2 * p.length1 * p.length1 + p.inertia1
    d1, d2 = shoulder + elbow + 2.0 * coupling * cos2, elbow + coupling * cos2
    phi2 = p.mass2 * p.center2 * p.gravity * (sin1 * cos2 + cos1 * sin2)
    weight = (p.mass1 * p.center1 + p.mass2 * p.length1) * p.gravity * sin1
    phi1 = weight + phi2 - coupling * sin2 * spin2 * (spin2 + 2.0 * spin1)
    drive, inverse = torque - coupling * spin1 * spin1 * sin2 - phi2, 1.0 / (elbow * d1 - d2 * d2)
    return spin1, spin2, -(elbow * phi1 + d2 * drive) * inverse, (d1 * drive + d2 * phi1) * inverse


def step(state: np.ndarray, action: np.ndarray, p: Any, rng: Any) -> tuple[float, bool]:
    rk4(rates, (state[0], state[1], state[2], state[3]), state, (action[0] - 1) * p.torque, p, p.dt)
    state[0], state[1] = wrap_angle(state[0]), wrap_angle(state[1])
    state[2], state[3] = (
        clip(state[2], -p.max_speed1, p.max_speed1),
        clip(state[3], -p.max_speed2, p.max_speed2),
    )
    reached = -sin_cos(state[0])[1] - sin_cos(state[0] + state[1])[1] > p.goal_height
    return 0.0 if reached else -1.0, reached


def observe(state: np.ndarray, observation: np.ndarray, p: Any) -> None:
    observation[1], observation[0] = sin_cos(state[0])
    observation[3], observation[2] = sin_cos(state[1])
    observation[4], observation[5] = state[2], state[3]


def observations(p: Any) -> Box:
    high = np.array([1, 1, 1, 1, p.max_speed1, p.max_speed2], np.float32)
    return Box(-high, high)


PLANT = Plant(
    reset=reset,
    step=step,
    observe=observe,
    state_size=4,
    action_space=Discrete(3),
    observation_space=observations,
    max_episode_steps=500,
    reward_threshold=-100.0,
    params={
        "mass1": 1.0,
        "mass2": 1.0,
        "length1": 1.0,
        "center1": 0.5,  # from each link's joint to its centre of mass
        "center2": 0.5,
        "inertia1": 1.0,
        "inertia2": 1.0,
        "gravity": 9.8,
        "torque": 1.0,
        "dt": 0.2,
        "max_speed1": 4 * math.pi,
        "max_speed2": 9 * math.pi,
        "goal_height": 1.0,
        "start_spread": 0.1,
    },
    positive=(
        "mass1",
        "mass2",
        "length1",
        "inertia1",
        "inertia2",
        "torque",
        "dt",
        "max_speed1",
        "max_speed2",
    ),
)
