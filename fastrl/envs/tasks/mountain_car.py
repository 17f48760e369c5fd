"""MountainCar-v0, as in Gymnasium (Moore 1990): rock a weak car out of a valley.

State    Position, from -1.2 to 0.6, and velocity.
Action   0, 1 or 2: accelerate by -1, 0 or 1 times `power`.
Reward   -1 for every step.
Start    At rest, uniform on [-0.6, -0.4].
End      At goal_position with at least goal_velocity, or after 200 steps. Solved at a mean return of -110.
"""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from fastrl.envs.physics import clip
from fastrl.envs.plant import Plant

LEFT, RIGHT = -1.2, 0.6


def reset(state: np.ndarray, p: Any, rng: Any) -> None:
    state[0] = rng.uniform(-0.6, -0.4)


def drive(state: np.ndarray, throttle: float, p: Any) -> bool:
    """Move the car, and say whether it has arrived."""
    speed = clip(state[1] + (throttle * p.power - p.gravity * math.cos(3.0 * state[0])), -p.max_speed, p.max_speed)
    state[0] = clip(state[0] + speed, LEFT, RIGHT)
    state[1] = 0.0 if state[0] == LEFT and speed < 0.0 else speed
    return bool(state[0] >= p.goal_position and state[1] >= p.goal_velocity)


def step(state: np.ndarray, action: np.ndarray, p: Any, rng: Any) -> tuple[float, bool]:
    return -1.0, drive(state, action[0] - 1.0, p)


def observations(p: Any) -> Box:
    return Box(np.array([LEFT, -p.max_speed], np.float32), np.array([RIGHT, p.max_speed], np.float32))


PLANT = Plant(
    reset=reset,
    step=step,
    state_size=2,
    action_space=Discrete(3),
    observation_space=observations,
    max_episode_steps=200,
    reward_threshold=-110.0,
    params={"power": 0.001, "gravity": 0.0025, "max_speed": 0.07, "goal_position": 0.5, "goal_velocity": 0.0},
    positive=("power", "max_speed"),
)
