"""The Python side of a batch: it owns the arrays, and turns a kernel's fault into an error for the user."""

from collections.abc import Callable
from typing import Any, NoReturn, Protocol, TypeVar

import numpy as np

from fastrl import checks
from fastrl.envs import batch as interface
from fastrl.envs.batch import EPISODE, FRAME, NEVER, SLOT, Batch, Halt
from fastrl.errors import DivergedError

Result = TypeVar("Result")

LOG_SIZE = 256
"""Episodes that a learner may finish before it returns to Python."""


class Driver(Protocol):
    """What stands behind the function pointer of one batch."""

    @property
    def state(self) -> np.ndarray | None:
        """Each environment's state, if the engine can see it."""

    def connect(self) -> None:
        """Put the function's address in the frame, compiling it if need be."""

    def verify(self) -> None:
        """Raise if the environments did something wrong that did not halt the kernel."""

    def explain(self, where: str) -> NoReturn:
        """Raise the error for a call that did not finish."""

    def close(self) -> None: ...


class Simulator:
    """`count` environments of one task. With `training`, a user's own environment object is the first."""

    def __init__(self, task: Any, count: int, training: bool = False) -> None:
        self.task = task
        spaces = task.spaces
        numbers = getattr(task, "state_size", 0) + 2 * spaces.observation_size + spaces.action_size
        checks.fits_in_memory(f"{count:,} environments of {task.name}", 8 * count * numbers)
        frame = np.zeros(1, FRAME)[0]
        frame["discrete"] = spaces.choices > 0
        frame["max_episode_steps"] = task.max_episode_steps or NEVER
        frame["streak_limit"] = NEVER
        for name, level in task.noise.items():
            frame[name] = level
        self.batch = Batch(
            frame,
            np.zeros(count, SLOT),
            np.zeros((count, spaces.action_size)),
            spaces.bounds,
            np.zeros((count, spaces.observation_size)),
            np.zeros((count, spaces.observation_size)),
            np.zeros(LOG_SIZE + count, EPISODE),
        )
        self.driver: Driver = task.driver(self.batch, training)

    @property
    def halted(self) -> bool:
        """Whether a fault has left the episodes halfway through a step."""
        return bool(self.batch.frame["command"] != interface.DONE)

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """`function(batch, *arguments)`, for a kernel that resets or steps."""
        try:
            result = function(self.batch, *arguments)
        except Halt:
            pass
        else:
            self.driver.verify()
            return result
        self._explain()

    def _explain(self) -> NoReturn:
        frame, name = self.batch.frame, self.task.name
        row, fault = frame["row"], frame["command"]
        length = self.batch.slots[row]["length"]
        where = f"at step {length} of an episode" if length else "at reset"
        if fault == interface.DIVERGED:
            raise DivergedError(f"the agent's weights have diverged on {name}; try a smaller learning_rate")
        if fault == interface.BAD_REWARD:
            raise DivergedError(f"{name} gave reward = {self.batch.slots[row]['reward']} {where}")
        if fault == interface.BAD_OBSERVATION:
            raise DivergedError(f"{name} gave {_not_finite('observation', self.batch.observation[row])} {where}")
        if fault == interface.BAD_STATE and self.driver.state is not None:
            raise DivergedError(f"{name} gave {_not_finite('state', self.driver.state[row])} {where}")
        self.driver.explain(where)


def _not_finite(name: str, values: np.ndarray) -> str:
    index = np.flatnonzero(~np.isfinite(values))[0]
    return f"{name}[{index}] = {values[index]}"
