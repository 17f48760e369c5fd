"""Gymnasium spaces, and how they map to the flat arrays that kernels use."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from fastrl import checks
from fastrl.kernels.jit import helper

MAX_SIZE = 100_000
"""The most numbers in a state or an observation, and the most actions."""


class Spaces:
    """What an agent must know of a task: the form of its observations and of its actions."""

    def __init__(self, observation: gymnasium.Space[Any], action: gymnasium.Space[Any]) -> None:
        self.observation, self.action = observation, action
        if not isinstance(observation, gymnasium.Space) or not observation.is_np_flattenable:
            raise ValueError(f"the observation space {observation!r} does not flatten to a fixed-size array")
        self.observation_size = checks.integer(
            "the observation's size", gymnasium.spaces.flatdim(observation), 1, MAX_SIZE
        )
        self.observation_shape: tuple[int, ...] | None = observation.shape if isinstance(observation, Box) else None
        """None unless observations are plain arrays."""
        self.choices = int(action.n) if isinstance(action, Discrete) else 0
        """The number of discrete actions; 0 for continuous ones."""
        self.bounds = _bounds(action)
        """(2, action_size): the lowest and the highest action, as float32 can hold them."""
        self.action_size = self.bounds.shape[1]
        self.action_shape: tuple[int, ...] = action.shape or ()
        checks.integer("the number of actions", self.choices or self.action_size, 1, MAX_SIZE)

    def flatten(self, observation: Any) -> tuple[np.ndarray, bool]:
        """One observation or a batch as float64 rows, and whether it was a single one."""
        shape = self.observation_shape
        if shape is None:
            return self._flatten_structured(observation)
        array = checks.numeric_array("observation", observation)
        single = array.shape == shape
        if not single and (array.shape[1:] != shape or not array.ndim):
            batch = str(("n", *shape)).replace("'", "")
            raise ValueError(f"an observation must have shape {shape}, or {batch} for a batch, not {array.shape}")
        return array.reshape(-1, self.observation_size), single

    def _flatten_structured(self, observation: Any) -> tuple[np.ndarray, bool]:
        single = _has_form(self.observation, observation)
        items = [observation] if single else observation
        if not np.iterable(items) or not all(_has_form(self.observation, item) for item in items):
            raise ValueError(f"{observation!r:.200} is not an observation of {self.observation}, or a list of them")
        rows = [gymnasium.spaces.flatten(self.observation, item) for item in items]
        return np.array(rows, np.float64).reshape(-1, self.observation_size), single

    def to_unit(self, action: Any) -> np.ndarray:
        """Continuous actions in the plant's units, as rows in the learners' units."""
        array = checks.numeric_array("action", action)
        scalars = self.action_size == 1 and array.ndim <= 1
        if not scalars and self.action_shape not in (array.shape, array.shape[1:]):
            raise ValueError(f"an action must have shape {self.action_shape}, or be a batch; not {array.shape}")
        low, high = self.bounds
        half = np.where(high > low, (high - low) / 2, 1.0)
        return (array.reshape(-1, self.action_size) - (high + low) / 2) / half

    def require_same(self, other: "Spaces", name: str) -> None:
        """Refuse the task `name`, whose spaces are `other`, unless an agent made for these can act in it."""
        mine, theirs = self.observation_size, other.observation_size
        if mine != theirs:
            raise ValueError(f"the agent takes observations of size {mine}, but {name} gives {theirs}")
        same_kind = (self.choices, self.action_size) == (other.choices, other.action_size)
        if not same_kind or (self.choices and self.bounds[0, 0] != other.bounds[0, 0]):
            raise ValueError(f"the agent acts in {self.action}, but {name} takes {other.action}")


def _has_form(space: Any, value: Any) -> bool:
    """Like `space.contains`, but an array need only have the right shape: sensors overshoot their bounds."""
    if isinstance(space, gymnasium.spaces.Dict):
        keys_match = isinstance(value, Mapping) and value.keys() == space.keys()
        return keys_match and all(_has_form(part, value[key]) for key, part in space.items())
    if isinstance(space, gymnasium.spaces.Tuple):
        length_matches = isinstance(value, tuple | list | np.ndarray) and len(value) == len(space)
        return length_matches and all(map(_has_form, space, value))
    if isinstance(space, Box):
        return not isinstance(value, Mapping) and np.asarray(value, object).shape == space.shape
    return bool(space.contains(value))


def _bounds(action: Any) -> np.ndarray:
    if isinstance(action, Discrete):
        return np.array([[action.start], [action.start + action.n - 1]], np.float64)
    if not isinstance(action, Box) or action.dtype is None or action.dtype.kind != "f":
        raise ValueError(f"the action space must be Discrete or a Box of floats, not {action!r}")
    exact = np.array([action.low.ravel(), action.high.ravel()], np.float64)
    if not (np.abs(exact) < np.finfo(np.float32).max).all():
        raise ValueError(f"the action space {action} is unbounded; give it the actuators' limits")
    bounds = exact.astype(np.float32)
    outside = (bounds - exact) * [[-1], [1]] > 0
    inwards = np.array([[math.inf], [-math.inf]], np.float32)
    return np.where(outside, np.nextafter(bounds, inwards), bounds).astype(np.float64)


@helper
def from_unit(bounds: np.ndarray, j: int, unit: float) -> np.float32:
    """Entry j of a continuous action in the plant's units. Learners act in [-1, 1]; beyond, it is clipped."""
    low, high = bounds[0, j], bounds[1, j]
    return np.float32(max(min(0.5 * (low + high) + 0.5 * (high - low) * unit, high), low))
