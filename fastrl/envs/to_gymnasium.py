"""A task as a Gymnasium environment, for other libraries and for stepping it by hand."""

import functools
import re
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from fastrl import checks
from fastrl.envs.batch import RESET, Batch, advance, reset, restart_all
from fastrl.envs.simulator import Simulator
from fastrl.envs.task import Task
from fastrl.kernels.jit import kernel
from fastrl.kernels.random import TRAINING


@kernel
def _step(batch: Batch) -> tuple[float, bool, bool]:
    advance(batch, 0, 1)
    slot = batch.slots[0]
    return slot.reward, slot.terminated, slot.truncated


@kernel
def _reset(batch: Batch) -> None:
    reset(batch, 0, RESET)


class TaskEnv(gymnasium.Env[Any, Any]):
    """One environment of a task. A plant's `state` can be read, and set after a reset."""

    def __init__(self, task: Task) -> None:
        self.task, self._simulator, self._seeded = task, Simulator(task, 1), False
        self.action_space, self.observation_space = task.action_space, _observation_space(task)
        self.spec = EnvSpec(
            re.sub(r"[^\w.-]+", "_", task.name),
            functools.partial(TaskEnv, task),
            reward_threshold=task.reward_threshold,
            max_episode_steps=task.max_episode_steps,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """The batch holds addresses, so a copy makes its own and takes over the values."""
        batch = self._simulator.batch
        return (
            TaskEnv,
            (self.task,),
            (self._seeded and self.task.compiled, batch.slots, self._simulator.driver.state),
        )

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        self._seeded, self._simulator.batch.slots[:], state = saved
        if state is not None:
            self.state = state[0]

    @property
    def state(self) -> np.ndarray:
        states = self._simulator.driver.state
        if states is None:
            raise AttributeError(f"{self.task.name} is not a plant, and does not show its state")
        return states[0]

    @state.setter
    def state(self, values: Any) -> None:
        array = checks.numeric_array("state", values)
        if array.shape != self.state.shape:
            raise ValueError(f"state must have shape {self.state.shape}, not {array.shape}")
        self.state[:] = array

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if options:
            raise ValueError("reset takes no options; set the plant's parameters with fastrl.make")
        super().reset(seed=seed)
        if seed is None and self._seeded:
            self._simulator.run(_reset)
        else:
            self._simulator.run(restart_all, int(self.np_random.integers(2**62)), TRAINING, 0)
            self._seeded = True
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._seeded:
            raise gymnasium.error.ResetNeeded("call reset before step")
        spaces, values = self.task.spaces, checks.numeric_array("action", action).ravel()
        valid = len(values) == spaces.action_size and not np.isnan(values).any()
        if not valid or (spaces.choices and values[0] - spaces.bounds[0, 0] not in range(spaces.choices)):
            raise ValueError(f"{action!r} is not an action of {self.action_space}")
        self._simulator.batch.action[0] = values
        reward, terminated, truncated = self._simulator.run(_step)
        return self._observation(), reward, terminated, truncated, {}

    def _observation(self) -> np.ndarray:
        space = self.observation_space
        return self._simulator.batch.observation[0].astype(space.dtype).reshape(space.shape or ())

    def close(self) -> None:
        self._simulator.driver.close()


def _observation_space(task: Task) -> Any:
    """The task's space as a Box, widened to hold what observation noise can make of it."""
    space: Any = task.observation_space
    if task.spaces.observation_shape is None:
        space = gymnasium.spaces.flatten_space(space)
    zeta = task.noise["observation_noise"]
    if not zeta:
        return space
    reach = np.maximum(np.abs(space.low), np.abs(space.high)).astype(np.float32) * np.float32(1.000001 + zeta)
    return gymnasium.spaces.Box(-reach, reach)
