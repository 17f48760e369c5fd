"""Any Gymnasium environment behind the batch's function pointer, as a callback into Python."""

import contextlib
import copy
import functools
import inspect
import struct
import weakref
from collections.abc import Callable, Generator
from typing import Any, NoReturn

import gymnasium
import numpy as np

from fastrl import checks
from fastrl.envs import usercode
from fastrl.envs.batch import DONE, FRAME, RESET, SEED_AND_RESET, STEP, Batch
from fastrl.envs.spaces import Spaces
from fastrl.envs.task import NO_NOISE, Fixed, Task
from fastrl.kernels import cache
from fastrl.kernels.jit import Record
from fastrl.kernels.pointers import resume

Env = gymnasium.Env[Any, Any]

_last_drivers: weakref.WeakValueDictionary[int, "PythonDriver"] = weakref.WeakValueDictionary()
"""Who stepped each environment last. Two agents, or an agent and an evaluation, may have been given one object."""


def takes(source: Any, keyword: str) -> bool:
    """Whether `source` is a function or a class that names this argument."""
    return callable(source) and keyword in inspect.signature(source).parameters


def _copy(env: Env) -> Env:
    """A deep copy, mended or refused where it would not behave as the original does."""
    layers: list[Any] = [env]
    while isinstance(layers[-1], gymnasium.Wrapper):
        layers.append(layers[-1].env)
    for function in (value for layer in layers for value in vars(layer).values() if inspect.isfunction(value)):
        captured = inspect.getclosurevars(function)
        if any(
            value is layer for value in (*captured.nonlocals.values(), *captured.globals.values()) for layer in layers
        ):
            raise ValueError(f"its function {function.__name__} would go on reading the original")
    twin = copy.deepcopy(env)
    if isinstance(env.unwrapped, gymnasium.utils.EzPickle):  # it is made anew, without what was set on it since
        plain = {name: value for name, value in vars(env.unwrapped).items() if isinstance(value, int | float | str)}
        vars(twin.unwrapped).update(plain)
    return twin


class PythonTask(Task):
    """A Gymnasium id, an environment, or a function that returns one."""

    compiled = False

    def __init__(self, source: str | Env | Callable[..., Env], params: dict[str, Any], sample: Any = None) -> None:
        """`sample` is what the function `source` returned, if it has been called already."""
        self.source, self._own_limits = source, dict.fromkeys(("max_episode_steps", "reward_threshold"))
        self._set(params=Fixed(params), noise=NO_NOISE)
        self._inspect(sample)

    def _inspect(self, sample: Any = None) -> None:
        env = sample if isinstance(sample, gymnasium.Env) else self.new_env(original=True)
        self.name = env.spec.id if env.spec else type(env.unwrapped).__name__
        self.spaces = Spaces(env.observation_space, env.action_space)
        self._env_type = type(env.unwrapped)
        before, self._own_limits = self._own_limits, {name: getattr(env.spec, name, None) for name in self._own_limits}
        self._set(**{name: value for name, value in self._own_limits.items() if getattr(self, name) == before[name]})
        if isinstance(self.source, str):
            env.close()

    def _takes(self, name: str) -> bool:
        return takes(self.source, name)

    def _set_params(self, changes: dict[str, Any]) -> None:
        self._set(params=Fixed({**self.params, **changes}))
        self._inspect()

    def _set_options(self, **options: Any) -> None:
        super()._set_options(**options)
        own = self._own_limits["max_episode_steps"]
        if own and (self.max_episode_steps or 0) > own and not isinstance(self.source, str):
            raise ValueError(f"{self.name} ends its own episodes at {own} steps; give gymnasium.make the longer limit")

    def new_env(self, original: bool = False) -> Env:
        """An environment of this task. Of a user's object it is a copy, unless `original`."""
        source = self.source
        if isinstance(source, str):
            limit = self.max_episode_steps
            return gymnasium.make(source, max_episode_steps=limit, disable_env_checker=True, **self.params)
        if not isinstance(source, gymnasium.Env):
            env = source(**self.params)
            if not isinstance(env, gymnasium.Env):
                raise TypeError(f"{source!r} must return a gymnasium.Env or a fastrl.Plant, not {env!r}")
            return env
        if self.params:
            raise ValueError(f"{', '.join(self.params)} cannot be set on an environment that is already made")
        try:
            return source if original else _copy(source)
        except Exception as error:
            raise ValueError(
                f"{self.name} cannot be copied ({error}), and several environments or an evaluation need "
                "copies; pass a function that makes one instead"
            ) from error

    def driver(self, batch: Batch, training: bool) -> "PythonDriver":
        return PythonDriver(self, batch, training)

    def code_hash(self) -> str:
        return usercode.fingerprint((self.source, self._env_type, gymnasium.__version__))


def _entry(frame: Record) -> None:
    resume(frame.state)


@functools.cache
def _callback() -> Any:
    return cache.load_or_compile("bridge", "", lambda: usercode.compile_entry(_entry, {}, FRAME, "_bridge", True))


class PythonDriver:
    state = None

    def __init__(self, task: PythonTask, batch: Batch, training: bool) -> None:
        self.task, self.batch = task, batch
        self.envs = [task.new_env(original=training and row == 0) for row in range(len(batch.slots))]
        if len({id(env.unwrapped) for env in self.envs}) < len(self.envs):
            raise ValueError(f"the function behind {task.name} must return a new environment each time")
        self._errors: list[BaseException] = []
        _last_drivers.update({id(env.unwrapped): self for env in self.envs})
        self._start_serving()

    def connect(self) -> None:
        for key in (id(env.unwrapped) for env in self.envs):
            if _last_drivers.get(key) is not self:
                _last_drivers[key] = self
                self.batch.frame["command"] = RESET  # left unanswered: the episodes under way are lost

    def _start_serving(self) -> None:
        # The callback resumes a generator, because Python raises a pending Ctrl-C on entering a
        # function, before any `try` in it has begun; a generator resumes inside its `try`.
        self._server = _serve(self.envs, self.task.spaces, self.batch, self._errors)
        next(self._server)
        self.batch.frame["function"], self.batch.frame["state"] = usercode.entry_address(_callback()), id(self._server)

    def verify(self) -> None:
        if self._errors:  # a Ctrl-C that came just after the answer
            self.explain("")

    def explain(self, where: str) -> NoReturn:
        error = self._errors[0]
        self._errors.clear()
        self._start_serving()
        if isinstance(error, Exception):
            error.add_note(f"in {self.task.name} {where}")
        raise error

    def close(self) -> None:
        if isinstance(self.task.source, str):  # any other may share a window or a device with the user's
            for env in self.envs:
                env.close()


def _reset(env: Env, slot: Any) -> Any:
    """With a slot, the environment is seeded from its stream."""
    outcome = env.reset(seed=None if slot is None else int(slot["stream"]["a"]) >> 1)
    if not isinstance(outcome, tuple) or len(outcome) != 2:
        raise ValueError("reset must return (observation, info)")
    return outcome[0]


def _mend_step(outcome: Any) -> tuple[Any, float, bool, bool]:
    if not isinstance(outcome, tuple | list) or len(outcome) != 5:
        raise ValueError("step must return (observation, reward, terminated, truncated, info)")
    return outcome[0], checks.numeric_array("the reward", outcome[1]).item(), bool(outcome[2]), bool(outcome[3])


def _flatten(spaces: Spaces, observation: Any) -> np.ndarray:
    rows, single = spaces.flatten(observation)
    if not single:
        raise ValueError(f"the observation {observation!r:.200} is not one of {spaces.observation}")
    return rows[0]


def _serve(envs: list[Any], spaces: Spaces, batch: Batch, errors: list[BaseException]) -> Generator[None, Any, None]:
    """Answer one call of the batch's function each time that it is resumed."""
    frame = batch.frame.base.view(np.int64).data  # memoryviews: their items are quicker to reach than NumPy's
    command_at, row_at, stop_at = (list(FRAME.names or ()).index(name) for name in ("command", "row", "stop"))
    slots: Any = batch.slots
    rewards, terminals, truncations = (slots[name].data for name in ("reward", "terminated", "truncated"))
    actions = [row.reshape(spaces.action_shape) for row in batch.action]
    choices, discrete, dtype = batch.action[:, 0].data, spaces.choices > 0, spaces.action.dtype
    # The usual observation, a flat array of the right length, is checked, converted and stored by one call.
    flat = spaces.observation_shape == (spaces.observation_size,)
    pack, observations = struct.Struct(f"{spaces.observation_size}d").pack_into, [row.data for row in batch.observation]
    row = 0
    try:
        while True:
            yield
            command, row, stop = frame[command_at], frame[row_at], frame[stop_at]
            while row < stop:
                if command == STEP:
                    outcome = envs[row].step(int(choices[row]) if discrete else actions[row].astype(dtype))
                    try:
                        observation, rewards[row], terminals[row], truncations[row], _ = outcome
                    except (TypeError, ValueError):
                        observation, rewards[row], terminals[row], truncations[row] = _mend_step(outcome)
                else:
                    observation = _reset(envs[row], batch.slots[row] if command == SEED_AND_RESET else None)
                try:
                    pack(observations[row], 0, *(observation.tolist() if flat else ()))
                except (AttributeError, TypeError, struct.error):
                    batch.observation[row] = _flatten(spaces, observation)
                row += 1
            frame[command_at] = DONE
    except GeneratorExit:
        return
    except BaseException as error:
        frame[row_at] = min(row, len(envs) - 1)
        errors.append(error)
    while True:  # until this generator is replaced, every call fails
        with contextlib.suppress(KeyboardInterrupt):
            yield
