"""A task as JSON, for a saved agent, and back as far as that can be done without the user's code."""

import json
from typing import Any, NoReturn

import gymnasium
import numpy as np
from gymnasium import spaces

from fastrl.envs import TASKS, make
from fastrl.envs.batch import Batch
from fastrl.envs.spaces import Spaces
from fastrl.envs.task import Fixed, Task

_LIMITS = ("max_episode_steps", "reward_threshold", "goal")


def describe(task: Task) -> dict[str, Any]:
    if isinstance(task, AbsentTask):
        return task.description
    source = getattr(task, "source", None)
    try:
        params = json.loads(json.dumps(task.params, default=_listed, allow_nan=False))
    except (TypeError, ValueError):
        source = params = None
    return {
        "name": task.name,
        "kind": "built-in" if task.builtin else "gymnasium-id" if source == task.name else "own",
        "state_size": getattr(task, "state_size", 0),
        "params": params,
        "noise": task.noise,
        **{name: getattr(task, name) for name in _LIMITS},
        "observation_space": _from_space(task.observation_space),
        "action_space": _from_space(task.action_space),
    }


def recreate(description: dict[str, Any]) -> Task:
    """The task if it is built in or registered with Gymnasium; else one that only has its spaces."""
    name, kind = description["name"], description["kind"]
    options = description["noise"] | {key: description[key] for key in _LIMITS if description[key] is not None}
    if kind == "built-in" and name in TASKS:
        return make(name, **description["params"], **options | {key: description[key] for key in _LIMITS})
    if kind == "gymnasium-id" and name in gymnasium.registry:
        try:
            return make(name, **description["params"], **options)
        except (gymnasium.error.DependencyNotInstalled, ImportError):
            pass  # the agent can act all the same
    return AbsentTask(description)


class AbsentTask(Task):
    """Stands for a task whose code is the user's, and so is not in the file."""

    compiled = True

    def __init__(self, description: dict[str, Any]) -> None:
        self.description, self.name = description, str(description["name"])
        self.spaces = Spaces(_to_space(description["observation_space"]), _to_space(description["action_space"]))
        self._set(params=Fixed(), noise=Fixed())
        self._set_options(**{key: description[key] for key in _LIMITS if description[key] is not None})

    def refuse(self) -> NoReturn:
        raise ValueError(f"the code of {self.name} is not in the saved agent: pass it as env= to load or evaluate")

    def _set_params(self, changes: dict[str, Any]) -> None:
        self.refuse()

    def code_hash(self) -> str:
        self.refuse()

    def driver(self, batch: Batch, training: bool) -> Any:
        return _Idle(self, len(batch.slots)) if training else self.refuse()


class _Idle:
    """Keeps the states of the episodes under way, so that saving again loses nothing."""

    def __init__(self, task: AbsentTask, count: int) -> None:
        size = task.description["state_size"]
        self.state, self.connect = np.zeros((count, size)) if size else None, task.refuse


def _listed(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"{value!r} is not data")


def _from_space(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Box):
        # As text, since JSON has no infinity.
        low, high = (bound.astype(np.float64).astype(str).tolist() for bound in (space.low, space.high))
        return {"type": "Box", "low": low, "high": high, "dtype": str(space.dtype)}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": list(space.shape)}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [_from_space(part) for part in space]}
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": [[key, _from_space(part)] for key, part in space.items()]}
    raise ValueError(f"an agent with the space {space} cannot be saved")


def _to_space(data: dict[str, Any]) -> Any:
    match data["type"]:
        case "Box":
            low, high = (np.array(data[end], np.float64).astype(data["dtype"]) for end in ("low", "high"))
            return spaces.Box(low, high, dtype=data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Tuple":
            return spaces.Tuple([_to_space(part) for part in data["spaces"]])
        case "Dict":
            return spaces.Dict([(key, _to_space(part)) for key, part in data["spaces"]])
    raise ValueError(f"unknown space {data['type']!r}")
