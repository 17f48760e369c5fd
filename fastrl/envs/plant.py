"""A plant: a system to control, written as plain Python functions and compiled."""

import keyword
import numbers
from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np

from fastrl import checks
from fastrl.envs import usercode
from fastrl.envs.batch import Batch
from fastrl.envs.compiled import PlantDriver
from fastrl.envs.spaces import MAX_SIZE, Spaces
from fastrl.envs.task import NO_NOISE, OPTIONS, Fixed, Task

SpaceSource = gymnasium.Space[Any] | Callable[[Any], gymnasium.Space[Any]]


class Plant(Task):
    """A system to control. Its functions may use numbers, NumPy, `math` and plain helper functions.

    Args:
        reset: `reset(state, params, rng)` fills in `state`, a float64 array that starts at zero.
        step: `step(state, action, params, rng)` advances `state` in place and returns
            `reward, terminated`. `action` is an array in the plant's units; a discrete action is the
            integer `action[0]`. The time limit is the engine's business.
        state_size: The length of `state`.
        action_space: A bounded `Box` or a `Discrete`, or a function of `params` that returns one.
        max_episode_steps: The time limit.
        params: Numbers and arrays, read as `params.name` and changed by `fastrl.make(plant, name=...)`.
        positive: The names of the parameters that must be above zero.
        observe: `observe(state, observation, params)` fills in what the agent sees, from zero; by default, the state.
        observation_space: A `Box`, or a function of `params` that returns one. It is needed if the
            observation's size is not the state's.
        reward_threshold: Solved when the greedy policy's mean return over 100 episodes reaches this.
        goal: "survive": solved when a training episode lasts the whole time limit.
        name: What messages and reports call it.
    """

    compiled = True

    def __init__(
        self,
        *,
        reset: Callable[..., None],
        step: Callable[..., tuple[float, bool]],
        state_size: int,
        action_space: SpaceSource,
        max_episode_steps: int,
        params: Mapping[str, Any] | None = None,
        positive: Iterable[str] = (),
        observe: Callable[..., None] | None = None,
        observation_space: SpaceSource | None = None,
        reward_threshold: float | None = None,
        goal: str | None = None,
        name: str | None = None,
    ) -> None:
        self.reset = usercode.plain_function("reset", reset, ("state", "params", "rng"))
        self.step = usercode.plain_function("step", step, ("state", "action", "params", "rng"))
        self.observe = observe and usercode.plain_function("observe", observe, ("state", "observation", "params"))
        self.name = str(name or f"Plant({self.step.__name__})")
        self.state_size = checks.integer("state_size", state_size, 1, MAX_SIZE)
        if not isinstance(params, Mapping | None):
            raise TypeError(f"params must be a dict of names and numbers, not {params!r}")
        self._set(params=Fixed(params or {}), noise=NO_NOISE)
        self._positive = [checks.choice("parameter", name, self.params) for name in checks.several(positive)]
        if observation_space is None:
            observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (self.state_size,))
        self._space_sources = observation_space, action_space
        self._set_params(self.params)
        self._set_options(max_episode_steps=max_episode_steps, reward_threshold=reward_threshold, goal=goal)

    def _set_params(self, changes: dict[str, Any]) -> None:
        params = dict(self.params)
        for name, value in changes.items():
            if name not in params:
                raise checks.unknown(f"{self.name} parameter", name, [*params, *OPTIONS])
            params[name] = _parameter(name, value, params[name])
            if name in self._positive and np.min(params[name]) <= 0:
                raise ValueError(f"{name} must be above 0, not {value!r}")
        self._set(params=Fixed(params))
        values = SimpleNamespace(**params)
        observation, action = (source(values) if callable(source) else source for source in self._space_sources)
        if not isinstance(observation, gymnasium.spaces.Box):
            raise ValueError(f"a plant's observation_space must be a Box, not {observation!r}")
        self.spaces = Spaces(observation, action)
        if self.observe is None and self.spaces.observation_size != self.state_size:
            raise ValueError(
                f"observation_space holds {self.spaces.observation_size} numbers but state_size is "
                f"{self.state_size}; make them agree, or give an observe function"
            )
        self.params_layout = repr([(name, type(value), np.shape(value)) for name, value in params.items()])

    def driver(self, batch: Batch, training: bool) -> PlantDriver:
        return PlantDriver(self, batch)

    def code_hash(self) -> str:
        return self.name if self.builtin else usercode.fingerprint((self.reset, self.step, self.observe))


def _parameter(name: str, value: Any, default: Any) -> Any:
    """`value` in the form of the parameter's default, so that a new value seldom needs a new compile."""
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f"{name!r} cannot name a parameter: it must be readable as params.name")
    if isinstance(default, bool | np.bool_):
        return checks.flag(name, value)
    if not isinstance(default, list | tuple | np.ndarray):
        number = checks.real(name, value)
        whole = isinstance(default, numbers.Integral) and number.is_integer() and abs(number) < 2**53
        return int(number) if whole else number
    array = checks.numeric_array(name, value)
    if array.shape != np.shape(default) or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite and have shape {np.shape(default)}, not {value!r}")
    array.flags.writeable = False
    return array
