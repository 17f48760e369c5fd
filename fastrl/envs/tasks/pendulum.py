"""Pendulum-v1, as in Gymnasium: swing a rod up with too little torque to lift it straight.

State        The angle from upright (rad) and its rate.
Observation  The angle's cosine and sine, and the rate.
Action       The torque, within +-max_torque. The plant clips it again after any noise.
Reward       -(angle^2 + 0.1 rate^2 + 0.001 torque^2), of the state before the step.
Start        The angle is uniform within start_spread of 0, and the rate within start_speed.
End          After 200 steps. Solved at a mean return of -200.
"""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from fastrl.envs.physics import clip, wrap_angle
from fastrl.envs.plant import Plant


def reset(state: np.ndarray, p: Any, rng: Any) -> None:
    state[0] = rng.uniform(-p.start_spread, p.start_spread)
    state[1] = rng.uniform(-p.start_speed, p.start_speed)


def step(state: np.ndarray, action: np.ndarray, p: Any, rng: Any) -> tuple[float, bool]:
    angle, spin, torque = wrap_angle(state[0]), state[1], clip(action[0], -p.max_torque, p.max_torque)
    angular = 1.5 * p.gravity / p.length * math.sin(angle) + 3.0 / (p.mass * p.length * p.length) * torque
    state[1] = clip(spin + p.dt * angular, -p.max_speed, p.max_speed)
    state[0] += p.dt * state[1]
    return -(angle * angle + 0.1 * spin * spin + 0.001 * torque * torque), False


def observe(state: np.ndarray, observation: np.ndarray, p: Any) -> None:
    observation[0], observation[1], observation[2] = math.cos(state[0]), math.sin(state[0]), state[1]


def torques(p: Any) -> Box:
    return Box(-p.max_torque, p.max_torque, (1,))


def observations(p: Any) -> Box:
    high = np.array([1, 1, max(p.max_speed, p.start_speed)], np.float32)
    return Box(-high, high)


PLANT = Plant(
    reset=reset,
    step=step,
    observe=observe,
    state_size=2,
    action_space=torques,
    observation_space=observations,
    max_episode_steps=200,
    reward_threshold=-200.0,
    params={
        "mass": 1.0,
        "length": 1.0,
        "gravity": 10.0,
        "dt": 0.05,
        "max_torque": 2.0,
        "max_speed": 8.0,
        "start_spread": math.pi,
        "start_speed": 1.0,
    },
    positive=("mass", "length", "dt", "max_torque", "max_speed"),
)
