"""What all agents share: construction, `learn` and `act`. A learner adds its config, state and kernel."""

import abc
import contextlib
import dataclasses
import functools
import json
import os
import threading
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from fastrl import checks
from fastrl.agents import policy as policies
from fastrl.agents import snapshot
from fastrl.agents.config import Config, preset
from fastrl.agents.history import History
from fastrl.agents.policy import ROWS, Policy
from fastrl.agents.progress import progress_bar
from fastrl.agents.training import Training
from fastrl.envs import Task, make
from fastrl.envs.batch import restart_all
from fastrl.envs.simulator import Simulator
from fastrl.errors import DivergedError
from fastrl.files import replacing
from fastrl.kernels.jit import bind
from fastrl.kernels.random import TRAINING, new_stream
from fastrl.kernels.scaling import new_scaler
from fastrl.kernels.simd import aligned_zeros, padded

MAX_SEED = 2**63 - 1


class Agent(abc.ABC):
    """A learner and the task that it learns.

    Args:
        env: A built-in name, any other Gymnasium id, a `Plant`, a `gymnasium.Env`, or a function that
            returns one.
        seed: It fixes the whole run: the initial weights, exploration, and the plant's draws.
        **hyperparameters: Any field of the learner's config. They override the task's preset.

    Attributes:
        episodes: Training episodes finished so far.
    """

    name: ClassVar[str]
    """What a sweep calls the algorithm."""
    config_type: ClassVar[type[Config]]
    takes_discrete_actions: ClassVar[bool] = False

    _diagnostics: tuple[str, ...] = ()
    """What `History.diagnostics` holds beside "steps"; by default, every field that the learner reports."""

    _check_interval = 1000
    """Steps between the first checks of a reward threshold; a multiple of the number of environments."""
    _first_chunk = 2000
    """Steps of the batch in a call's first chunk, before its speed is known."""

    def __init__(self, env: Any, seed: int = 0, **hyperparameters: Any) -> None:
        self._env = make(env)
        self._seed = checks.integer("seed", seed, 0, MAX_SEED)
        self._config = self.configure(self.env, **hyperparameters)
        self.spaces = self.env.spaces
        self.episodes = 0
        self._spare_steps = 0  # what was left of the last budget: less than one step of the batch
        self._restarts = 0
        self._busy = threading.Lock()
        self._learning_in: int | None = None  # the thread
        self._simulator = Simulator(self.env, getattr(self.config, "n_envs", 1), training=True)
        self._stream = new_stream(self.seed)
        inputs = self.config.input_size(self.spaces)
        self._scaler = new_scaler(inputs, self.config.normalize_observations, self.config.observation_scale)
        self._build()

    @classmethod
    def configure(cls, task: Task, /, **hyperparameters: Any) -> Config:
        """The config that an agent for `task` would have, or the error that making it would raise."""
        if task.spaces.choices and not cls.takes_discrete_actions:
            raise ValueError(f"{cls.name} needs continuous actions, but {task.name} takes {task.action_space}")
        names = [field.name for field in dataclasses.fields(cls.config_type)]
        for name in hyperparameters:
            if name not in names:
                if name in task.params or name in task.noise:
                    raise ValueError(f"{name} is a setting of the task, not of {cls.name}: give it to fastrl.make")
                raise checks.unknown(f"{cls.name} hyperparameter", name, names)
        settings = dict(cls._preset(task, hyperparameters))
        if "normalize_observations" in hyperparameters:  # a preset's fixed scales would hide the keyword
            settings.pop("observation_scale", None)
        config = cls.config_type(**settings | hyperparameters).for_task(task)
        config.check_task(task)
        return config

    @classmethod
    def _preset(cls, task: Task, hyperparameters: dict[str, Any]) -> dict[str, Any]:
        return preset(cls.name, task)

    @property
    def env(self) -> Task:
        """The task. To go on learning on another, save the agent and load it with `env=`."""
        return self._env

    @property
    def seed(self) -> int:
        return self._seed

    @property
    def config(self) -> Any:
        """Every hyperparameter in force."""
        return self._config

    @property
    def steps(self) -> int:
        """Training steps taken so far, over all environments."""
        return int(self._simulator.batch.frame["steps"])

    def learn(
        self,
        steps: int | None = None,
        episodes: int | None = None,
        *,
        until_solved: bool = False,
        successes: int = 1,
        progress: bool = False,
        callback: Callable[[Self], Any] | None = None,
    ) -> History:
        """Train for `steps` more steps or `episodes` more episodes, whichever comes first.

        A later call goes on from where this one stopped: N and then N is the same as 2N.

        Args:
            until_solved: Stop once the task is solved. With `goal="survive"`, that is when a training
                episode lasts the whole limit; with a `reward_threshold`, when the greedy policy's mean
                over 100 episodes reaches it.
            successes: With `goal="survive"`, how many episodes in a row must last the limit.
            progress: Draw a bar.
            callback: Called with the agent about every 10 ms. It may raise, to stop the call.

        Raises:
            DivergedError: The plant or the learner produced NaN or infinity.
        """
        steps, episodes = self.check_budget(self.env, steps, episodes, until_solved, successes)
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function of the agent, not {callback!r}")
        if not self._busy.acquire(blocking=False):
            raise RuntimeError("this agent is learning already, in another thread or around this callback")
        bar = progress_bar(self, steps, episodes) if progress else contextlib.nullcontext()
        try:
            self._learning_in = threading.get_ident()
            with bar as redraw:

                def between() -> None:
                    if redraw:
                        redraw()
                    if callback:
                        callback(self)

                return Training(self, steps, episodes, int(successes) if until_solved else 0, between).run()
        finally:
            self._learning_in = None
            self._busy.release()

    @staticmethod
    def check_budget(
        task: Task, steps: Any, episodes: Any, until_solved: Any = False, successes: Any = 1
    ) -> tuple[int | None, int | None]:
        """`steps` and `episodes` as whole numbers, or the error that `learn` would raise."""
        if checks.flag("until_solved", until_solved) and not task.solvable:
            raise ValueError(f'until_solved needs a reward_threshold or goal="survive", and {task.name} has neither')
        if steps is None and episodes is None and not until_solved:
            raise ValueError("say how long to learn: steps, episodes or until_solved")
        if checks.integer("successes", successes, 1) > 1 and not (until_solved and task.goal):
            raise ValueError('successes applies with until_solved=True, on a task with goal="survive"')
        return (
            None if steps is None else checks.integer("steps", steps, 0, 10**15),
            None if episodes is None else checks.integer("episodes", episodes, 0, 10**15),
        )

    def act(self, observation: Any) -> Any:
        """The greedy action, as Gymnasium's `step` takes it, for one observation or a batch."""
        return self._act(*self.spaces.flatten(observation))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything that the agent needs to act, and to go on learning bit for bit, as one .npz file."""
        header, arrays = self._snapshot()
        text = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez_compressed(file, header=text, **arrays)  # type: ignore[arg-type]

    def __reduce__(self) -> tuple[Any, ...]:
        """Kernels' arrays share memory and hold addresses, so a copy is made as a saved agent is."""
        functions = {name: value for name, value in vars(self.config).items() if callable(value)}
        return snapshot.restore, (type(self), self._snapshot(), self.env, functions)

    def _snapshot(self) -> snapshot.Snapshot:
        if self._learning_in not in (None, threading.get_ident()):
            raise RuntimeError("this agent is learning in another thread; save it from learn's callback")
        return snapshot.take(self)

    def _act(self, rows: np.ndarray, single: bool) -> Any:
        spaces = self.spaces
        actions = np.empty((len(rows), spaces.action_size), np.float32)
        if fault := self._act_kernel(rows, spaces.choices > 0, actions):
            if fault == policies.NOT_FINITE_OBSERVATION:
                raise ValueError("the observation holds NaN or infinity")
            raise DivergedError("the agent chose NaN as its action: its weights have diverged")
        if spaces.choices:
            first = int(spaces.bounds[0, 0])
            return first + int(actions[0, 0]) if single else first + actions[:, 0].astype(np.int64)
        return actions.reshape(spaces.action_shape if single else (len(rows), *spaces.action_shape))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.env.name}: {self.steps:,} steps, {self.episodes:,} episodes>"

    def _policy(self) -> Policy:
        spaces = self.spaces
        inputs = aligned_zeros(ROWS, padded(len(self._scaler.mean) + spaces.action_size))
        actions = np.zeros((ROWS, spaces.action_size), np.float32)
        return Policy(self._model(), self._scaler, spaces.bounds, inputs, actions)

    @functools.cached_property
    def _shared_policy(self) -> Policy:
        """For kernels that hold the GIL."""
        return self._policy()

    @functools.cached_property
    def _act_kernel(self) -> Callable[..., int]:
        return bind(policies.act, self._shared_policy, np.empty((1, 1)), True, np.empty((1, 1), np.float32))

    def _scaled(self, observation: Any) -> tuple[np.ndarray, bool]:
        """One observation or a batch as the learner sees it, and whether it was a single one."""
        rows, single = self.spaces.flatten(observation)
        if not np.isfinite(rows).all():
            raise ValueError("the observation holds NaN or infinity")
        inputs = np.empty((len(rows), len(self._scaler.mean)), np.float32)
        policies.standardized(self._shared_policy.scaler, rows, inputs)
        return inputs, single

    def _start(self) -> None:
        """Take up any edit to the plant, and begin episodes unless some are under way."""
        self._simulator.driver.connect()
        if self._restarts == 0 or self._simulator.halted:
            first_stream = self._restarts * len(self._simulator.batch.slots)
            self._simulator.run(restart_all, self.seed, TRAINING, first_stream)
            self._forget_episodes()
            self._restarts += 1

    @abc.abstractmethod
    def _build(self) -> None:
        """Make the learner's arrays and draw its initial weights."""

    @abc.abstractmethod
    def _train(self) -> None:
        """Run the learner's kernel through `self._simulator.run`, for as long as the batch is `running`."""

    @abc.abstractmethod
    def _model(self) -> Any:
        """The named tuple that implements `greedy`: the learner's own weights, and fresh scratch arrays."""

    @abc.abstractmethod
    def _forget_episodes(self) -> None:
        """Drop whatever belongs to the episodes in progress: the environments have been reset."""

    @abc.abstractmethod
    def _arrays(self) -> dict[str, np.ndarray]:
        """Writable views of all that the learner needs to go on bit for bit, without scratch or padding."""

    def _check_restored(self) -> None:  # noqa: B027
        """Raise ValueError if arrays from a file hold a counter that would lead a kernel out of bounds."""

    def _unfinished(self) -> bool:
        """Whether `_train` returned partway through a long update, and must be called again."""
        return False

    def _take_diagnostics(self) -> np.ndarray | None:
        """A structured row for each update since the last call, if there was any."""
        return None
