"""MountainCarContinuous-v0, as in Gymnasium: the mountain car with a throttle, and a price on using it.

State    Position, from -1.2 to 0.6, and velocity.
Action   The throttle, within +-1. The plant clips it again after any noise.
Reward   -0.1 throttle^2 for every step, and 100 on arrival.
Start    At rest, uniform on [-0.6, -0.4].
End      At goal_position with at least goal_velocity, or after 999 steps. Solved at a mean return of 90.
"""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from fastrl.envs.physics import clip
from fastrl.envs.plant import Plant
from fastrl.envs.tasks.mountain_car import drive, observations, reset


def step(state: np.ndarray, action: np.ndarray, p: Any, rng: Any) -> tuple[float, bool]:
    arrived = drive(state, clip(action[0], -1.0, 1.0), p)
    return 100.0 * arrived - 0.1 * action[0] * action[0], arrived


PLANT = Plant(
    reset=reset,
    step=step,
    state_size=2,
    action_space=Box(-1.0, 1.0, (1,)),
    observation_space=observations,
    max_episode_steps=999,
    reward_threshold=90.0,
    params={
        "power": 0.0015,
        "gravity": 0.0025,
        "max_speed": 0.07,
        "goal_position": 0.45,
        "goal_velocity": 0.0,
    },
    positive=("power", "max_speed"),
)
