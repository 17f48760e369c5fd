"""Any Gymnasium environment behind the batch's function pointer, as a callback into Python."""

import contextlib
import copy
import ctypes
from collections.abc import Callable, Generator
from typing import Any, NoReturn

import gymnasium
import numpy as np

from fastrl import checks
from fastrl.envs import usercode
from fastrl.envs.batch import DONE, FRAME, SEED_AND_RESET, STEP, Batch
from fastrl.envs.spaces import Spaces
from fastrl.envs.task import NOISES, Task

Env = gymnasium.Env[Any, Any]


class PythonTask(Task):
    """A Gymnasium id, an environment, or a function that returns one."""

    compiled = False

    def __init__(self, source: str | Env | Callable[..., Env], params: dict[str, Any], sample: Any = None) -> None:
        """`sample` is what the function `source` returned, if it has been called already."""
        self.source, self.params, self.noise = source, params, dict.fromkeys(NOISES, 0.0)
        spec = self._inspect(sample)
        self.max_episode_steps = spec and spec.max_episode_steps
        self.reward_threshold = spec and spec.reward_threshold

    def _inspect(self, sample: Any = None) -> Any:
        env = sample if isinstance(sample, gymnasium.Env) else self.new_env(original=True)
        self.name = env.spec.id if env.spec else type(env.unwrapped).__name__
        self.spaces = Spaces(env.observation_space, env.action_space)
        self._env_type = type(env.unwrapped)
        if isinstance(self.source, str):
            env.close()
        return env.spec

    def _set_params(self, changes: dict[str, Any]) -> None:
        self.params = {**self.params, **changes}
        self._inspect()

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
            return source if original else copy.deepcopy(source)
        except Exception as error:
            raise ValueError(
                f"{self.name} cannot be copied ({error}), and several environments or an evaluation need "
                "copies; pass a function that makes one instead"
            ) from error

    def driver(self, batch: Batch, training: bool) -> "PythonDriver":
        return PythonDriver(self, batch, training)

    def code_hash(self) -> str:
        return usercode.fingerprint((self.source, self._env_type, gymnasium.__version__))


class PythonDriver:
    state = None

    def __init__(self, task: PythonTask, batch: Batch, training: bool) -> None:
        self.task, self.batch = task, batch
        self.envs = [task.new_env(original=training and row == 0) for row in range(len(batch.slots))]
        if len({id(env.unwrapped) for env in self.envs}) < len(self.envs):
            raise ValueError(f"the function behind {task.name} must return a new environment each time")
        self._errors: list[BaseException] = []
        self.connect()

    def connect(self) -> None:
        # A generator's `send` is the callback, because Python raises a pending Ctrl-C on entering a
        # function, before any `try` in it has begun; a generator resumes inside its `try`.
        server = _serve(self.envs, self.task.spaces, self.batch, self._errors)
        next(server)
        self._callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(server.send)
        self.batch.frame["function"] = ctypes.cast(self._callback, ctypes.c_void_p).value

    def verify(self) -> None:
        if self._errors:  # a Ctrl-C that came just after the answer
            self.explain("")

    def explain(self, where: str) -> NoReturn:
        error = self._errors[0]
        self._errors.clear()
        self.connect()
        if isinstance(error, Exception):
            error.add_note(f"in {self.task.name} {where}")
        raise error

    def close(self) -> None:
        if isinstance(self.task.source, str):  # any other may share a window or a device with the user's
            for env in self.envs:
                env.close()


def _serve(envs: list[Any], spaces: Spaces, batch: Batch, errors: list[BaseException]) -> Generator[None, Any, None]:
    """Answer one call of the batch's function for each `send`."""
    frame = batch.frame.base.view(np.int64).data  # memoryviews: their items are quicker to reach than NumPy's
    command_at, row_at, stop_at = (list(FRAME.names or ()).index(name) for name in ("command", "row", "stop"))
    rewards, terminals, truncations = (batch.slots[name].data for name in ("reward", "terminated", "truncated"))
    shape, space = spaces.observation_shape, spaces.observation
    observations = [row.reshape(shape or -1) for row in batch.observation] if shape != () else list(batch.observation)
    actions = [row.reshape(spaces.action_shape) for row in batch.action]
    choices, discrete, dtype = batch.action[:, 0].data, spaces.choices > 0, spaces.action.dtype
    try:
        while True:
            yield
            command = frame[command_at]
            for row in range(frame[row_at], frame[stop_at]):
                frame[row_at] = row
                if command == STEP:
                    outcome = envs[row].step(int(choices[row]) if discrete else actions[row].astype(dtype))
                    if len(outcome) != 5:
                        raise ValueError("step must return (observation, reward, terminated, truncated, info)")
                    observation, reward, terminals[row], truncations[row], _ = outcome
                    try:
                        rewards[row] = reward
                    except TypeError:
                        rewards[row] = checks.numeric_array("the reward", reward).item()
                else:
                    seed = int(batch.slots[row]["stream"]["a"]) >> 1 if command == SEED_AND_RESET else None
                    outcome = envs[row].reset(seed=seed)
                    if not isinstance(outcome, tuple) or len(outcome) != 2:
                        raise ValueError("reset must return (observation, info)")
                    observation = outcome[0]
                if shape is None:
                    observation = gymnasium.spaces.flatten(space, observation)
                elif getattr(observation, "shape", None) != shape and np.shape(observation) != shape:
                    raise ValueError(f"the observation has shape {np.shape(observation)}, but its space is {space}")
                observations[row][...] = observation
            frame[command_at] = DONE
    except GeneratorExit:
        return
    except BaseException as error:
        errors.append(error)
    while True:  # until `connect` replaces this generator, every call fails
        with contextlib.suppress(KeyboardInterrupt):
            yield
