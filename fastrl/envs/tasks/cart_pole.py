"""CartPole-v0 and CartPole-v1, as in Gymnasium (Barto, Sutton and Anderson 1983).

State    The cart's position (m) and velocity, the pole's angle (rad) and angular velocity.
Action   0 pushes left and 1 right, with `force` newtons.
Reward   1 for every step, the failing one too.
Start    Each number is uniform within start_spread of 0.
End      Failure beyond max_angle or max_position. The limit is 200 steps in v0 and 500 in v1, which are
         solved at mean returns of 195 and 475.
"""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from fastrl.envs.plant import Plant


def reset(state: np.ndarray, p: Any, rng: Any) -> None:
    for i in range(4):
        state[i] = rng.uniform(-p.start_spread, p.start_spread)


def step(state: np.ndarray, action: np.ndarray, p: Any, rng: Any) -> tuple[float, bool]:
    speed, angle, spin = state[1], state[2], state[3]
    sin, cos = math.sin(angle), math.cos(angle)
    share, moment = 1.0 / (p.cart_mass + p.pole_mass), p.pole_mass * p.half_length
    push = ((2 * action[0] - 1) * p.force + moment * spin * spin * sin) * share
    angular = (p.gravity * sin - push * cos) / (p.half_length * (4.0 / 3.0 - p.pole_mass * share * cos * cos))
    state[0] += p.dt * speed  # explicit Euler
    state[1] += p.dt * (push - moment * share * angular * cos)
    state[2] += p.dt * spin
    state[3] += p.dt * angular
    return 1.0, abs(state[0]) > p.max_position or abs(state[2]) > p.max_angle


def observations(p: Any) -> Box:
    high = np.array([2 * p.max_position, np.inf, 2 * p.max_angle, np.inf], np.float32)
    return Box(-high, high)


PLANT = Plant(
    reset=reset,
    step=step,
    state_size=4,
    action_space=Discrete(2),
    observation_space=observations,
    max_episode_steps=500,
    reward_threshold=475.0,
    params={
        "cart_mass": 1.0,
        "pole_mass": 0.1,
        "half_length": 0.5,
        "gravity": 9.8,
        "force": 10.0,
        "dt": 0.02,
        "max_angle": math.pi / 15,
        "max_position": 2.4,
        "start_spread": 0.05,
    },
    positive=("cart_mass", "pole_mass", "half_length", "force", "dt", "max_angle", "max_position"),
)
SHORT = PLANT.variant(max_episode_steps=200, reward_threshold=195.0)
