"""What every task has, whether a compiled plant or a Python environment stands behind it."""

import abc
import copy
from typing import Any, Self

import gymnasium

from fastrl import checks
from fastrl.envs.batch import Batch
from fastrl.envs.simulator import Driver
from fastrl.envs.spaces import Spaces

NOISES = ("gaussian_action_noise", "uniform_action_noise", "observation_noise")
OPTIONS = (*NOISES, "max_episode_steps", "reward_threshold", "goal")
"""The keywords of `make` that any task takes."""


class Fixed(dict[str, Any]):
    """Settings that a task has acted on already, so that an edit would be ignored or only half heeded."""

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise TypeError("a task cannot be changed; fastrl.make(task, name=value) gives a variant")

    __setitem__ = __delitem__ = __ior__ = update = pop = popitem = clear = setdefault = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return Fixed, (dict(self),)


NO_NOISE = Fixed(dict.fromkeys(NOISES, 0.0))


class Task(abc.ABC):
    """A description of an environment, from which agents make their own copies. `make` gives variants."""

    compiled: bool
    """Whether it runs without the GIL, so that threads can share out its runs."""
    builtin = False

    name: str
    spaces: Spaces
    params: dict[str, Any]
    noise: dict[str, float]
    max_episode_steps: int | None = None
    reward_threshold: float | None = None
    goal: str | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("params", "noise", *OPTIONS) or (name in vars(self).get("params", ()) and name not in vars(self)):
            raise AttributeError(f"a task cannot be changed; fastrl.make(task, {name}=...) gives a variant")
        super().__setattr__(name, value)

    def _set(self, **attributes: Any) -> None:
        vars(self).update(attributes)

    @property
    def action_space(self) -> gymnasium.Space[Any]:
        return self.spaces.action

    @property
    def observation_space(self) -> gymnasium.Space[Any]:
        return self.spaces.observation

    @property
    def solvable(self) -> bool:
        """Whether the task says what it means to be solved."""
        return self.goal is not None or self.reward_threshold is not None

    def variant(self, /, **changes: Any) -> Self:
        """A copy with other parameters, noise or limits. A parameter hides an option of the same name."""
        options = {name: changes.pop(name) for name in OPTIONS if name in changes and not self._takes(name)}
        task = copy.copy(self)
        task._set_options(**options)
        if changes:
            task._set_params(changes)
        return task

    def _takes(self, name: str) -> bool:
        return name in self.params

    def _set_options(self, **options: Any) -> None:
        for name, value in options.items():
            if name in NOISES:
                level = checks.real(name, value, 0.0)
                if level and name != "observation_noise" and self.spaces.choices:
                    raise ValueError(f"{name} needs continuous actions, but {self.name} takes {self.action_space}")
                self._set(noise=Fixed({**self.noise, name: level}))
            elif name == "max_episode_steps":
                self._set(max_episode_steps=checks.integer(name, value, 1))
            elif name == "reward_threshold":
                self._set(reward_threshold=None if value is None else checks.real(name, value))
            else:
                self._set(goal=None if value is None else checks.choice(name, value, ["survive"]))

    def to_gymnasium(self) -> gymnasium.Env[Any, Any]:
        """The task as a Gymnasium environment, with its noise and its time limit."""
        from fastrl.envs.to_gymnasium import TaskEnv

        return TaskEnv(self)

    def __repr__(self) -> str:
        settings = {**self.params, **{name: level for name, level in self.noise.items() if level}}
        return f"<{' '.join([self.name, *(f'{name}={value}' for name, value in settings.items())])}>"

    @abc.abstractmethod
    def _set_params(self, changes: dict[str, Any]) -> None: ...

    @abc.abstractmethod
    def driver(self, batch: Batch, training: bool) -> Driver: ...

    @abc.abstractmethod
    def code_hash(self) -> str:
        """A hash of the user's code behind the task and the constants it reads, as they are now."""
