"""All that a run needs but its seed, as live objects, and the identity under which its runs are stored."""

import contextlib
import copy
import functools
import hashlib
import json
import random
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np

from fastrl.agents import Agent, algorithm
from fastrl.agents.history import History
from fastrl.envs import Task
from fastrl.envs.task import OPTIONS
from fastrl.envs.usercode import fingerprint
from fastrl.kernels.cache import engine_hash
from fastrl.sweep.plan import Protocol

OBJECT = "object "
"""How a setting begins in the store when it is a function or the like, which JSON cannot hold."""

_global_generators = threading.RLock()


def plain(value: Any) -> Any:
    """`value` as JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    return f"{OBJECT}{getattr(value, '__name__', type(value).__name__)} {fingerprint(value)[:12]}"


def digest(identity: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:32]


def task_identity(task: Task) -> dict[str, Any]:
    spaces = task.spaces
    return {
        "name": task.name,
        "code": task.code_hash(),
        "shape": [getattr(task, "state_size", None), spaces.observation_size, spaces.choices, plain(spaces.bounds)],
        "observation_space": str(spaces.observation),
        "registered": None if task.compiled else plain(getattr(gymnasium.registry.get(task.name), "kwargs", None)),
        "params": plain(task.params),
        "options": {name: task.noise[name] if name in task.noise else getattr(task, name) for name in OPTIONS},
    }


def differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """What differs between two identities, in words."""
    found = ["the engine"] * (old["engine"] != new["engine"])
    before, after = old["task"], new["task"]
    if any(before[name] != after[name] for name in before.keys() - {"params", "options"}):
        found.append("the plant's code")
    pairs = [(before[name], after[name]) for name in ("params", "options")]
    for first, second in [*pairs, (old["config"], new["config"]), (old["protocol"], new["protocol"])]:
        found += [name for name in first | second if first.get(name) != second.get(name)]
    return found


class Recipe:
    def __init__(
        self, algo: str, task: Task, hyperparameters: dict[str, Any], protocol: Protocol, about_task: dict[str, Any]
    ) -> None:
        """It raises what making and training the agent would. `about_task` is the `task_identity`."""
        self.kind, self.task, self.hyperparameters, self.protocol = algorithm(algo), task, hyperparameters, protocol
        config = self.kind.configure(task, **hyperparameters)
        self.kind.check_budget(task, protocol.steps, protocol.episodes, protocol.until_solved, protocol.successes)
        self.identity: dict[str, Any] = {
            "engine": engine_hash(),
            "algo": algo,
            "config": plain(vars(config)),
            "task": about_task,
            "protocol": plain(protocol._asdict()),
        }

    @functools.cached_property
    def key(self) -> str:
        return digest(self.identity)

    def agent(self, seed: int) -> Agent:
        # An agent trains on the very environment that it is given, and no run may inherit another's state.
        shared = isinstance(getattr(self.task, "source", None), gymnasium.Env)
        return self.kind(copy.deepcopy(self.task) if shared else self.task, seed, **self.hyperparameters)

    def train(self, agent: Agent, check: Callable[..., None] | None = None) -> tuple[History, float]:
        """The history, and the seconds that it took without compiling."""
        steps, episodes, until_solved, successes, *_ = self.protocol
        agent.learn(steps=0)
        start = time.perf_counter()
        history = agent.learn(steps, episodes, until_solved=until_solved, successes=successes, callback=check)
        return history, time.perf_counter() - start

    def seeded(self, seed: int) -> contextlib.AbstractContextManager[None]:
        """The context of one run: a Python environment may draw from the global generators."""
        return contextlib.nullcontext() if self.task.compiled else _seed_globals(seed)


@contextlib.contextmanager
def _seed_globals(seed: int) -> Iterator[None]:
    with _global_generators:
        python_state, numpy_state = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(divmod(seed, 2**32))
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
