"""An agent as plain data, a JSON header and named arrays: what `save`, pickle and `copy` keep."""

import dataclasses
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.envs import Task
from fastrl.envs.batch import RESET
from fastrl.envs.description import describe
from fastrl.version import __version__

FORMAT = 1

Snapshot = tuple[dict[str, Any], dict[str, np.ndarray]]


def take(agent: Any) -> Snapshot:
    simulator = agent._simulator
    if simulator.halted:
        agent._forget_episodes()
    simulator.batch.frame["step_limit"] = agent.steps
    while agent._unfinished():  # no update is stored halfway; finishing it early changes nothing
        agent._train()
    config = {field.name: getattr(agent.config, field.name) for field in dataclasses.fields(agent.config)}
    header = {
        "format": FORMAT,
        "fastrl": __version__,
        "algorithm": agent.name,
        "seed": agent.seed,
        "config": {name: {"function": v.__name__} if callable(v) else v for name, v in config.items()},
        "task": describe(agent.env),
        "episodes": agent.episodes,
        "spare_steps": agent._spare_steps,
        "restarts": agent._restarts,
        "interrupted": simulator.halted,
    }
    return header, {name: view.copy() for name, view in _views(agent).items()}


def restore(kind: Any, snapshot: Snapshot, task: Task, functions: dict[str, Any]) -> Any:
    """An agent of class `kind` on `task`. `functions` are the hyperparameters that were the user's code."""
    header, arrays = snapshot
    agent = kind(task, header["seed"], **header["config"] | functions)
    simulator, views = agent._simulator, _views(agent)
    # Episodes go on only in the very plant that they began in; a Python environment's state is its own.
    resumes = describe(task) == header["task"] and header["task"]["state_size"] and not header["interrupted"]
    if not resumes:
        views.pop("env.state", None)
    if strays := (set(arrays) ^ set(views)) - (set() if resumes else {"env.state"}):
        raise ValueError(f"its arrays are not those of its config: {', '.join(sorted(strays))}")
    for name, view in views.items():
        array = arrays[name]
        if (array.shape, array.dtype.str[1:]) != (view.shape, view.dtype.str[1:]):
            raise ValueError(f"its array {name} is {array.dtype}{array.shape}, not {view.dtype}{view.shape}")
        view[...] = array
    width, frame = len(simulator.batch.slots), simulator.batch.frame
    agent.episodes = checks.integer("episodes", header["episodes"])
    agent._spare_steps = checks.integer("spare_steps", header["spare_steps"], 0, width)
    agent._restarts = checks.integer("restarts", header["restarts"], 0, 2**40)
    checks.integer("steps", agent.steps, 0, 2**60)
    checks.integer("the number of logged episodes", frame["logged"], 0, width)
    agent._check_restored()
    if not resumes:
        frame["command"] = RESET  # left unanswered, like an interrupted call: the next `learn` begins new episodes
    return agent


def _views(agent: Any) -> dict[str, np.ndarray]:
    """All of the agent's arrays, with a view for each field of a structured one."""
    batch, state = agent._simulator.batch, agent._simulator.driver.state
    arrays = {
        "stream": agent._stream.base,
        "env": batch.frame.base[["steps", "logged", "streak"]],
        "env.slots": batch.slots,
        "env.observation": batch.observation,
        "env.log": batch.log[: len(batch.slots)],
        **({} if state is None else {"env.state": state}),
        **agent._scaler.arrays(),
        **agent._arrays(),
    }
    return {name: view for key, array in arrays.items() for name, view in _fields(key, array).items()}


def _fields(name: str, array: np.ndarray) -> dict[str, np.ndarray]:
    if array.dtype.names is None:
        return {name: array}
    return {key: view for part in array.dtype.names for key, view in _fields(f"{name}.{part}", array[part]).items()}
