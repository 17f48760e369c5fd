"""Tasks: the built-in ones, users' plants and Gymnasium environments."""

import functools
import importlib
from typing import Any

import gymnasium

from fastrl import checks
from fastrl.envs.bridge import PythonTask, takes
from fastrl.envs.plant import Plant
from fastrl.envs.task import OPTIONS, Task

__all__ = ["TASKS", "Plant", "Task", "make"]

TASKS = {
    "SinglePole-v0": "single_pole",
    "DoublePole-v0": "double_pole",
    "CartPole-v0": "cart_pole:SHORT",
    "CartPole-v1": "cart_pole",
    "Acrobot-v1": "acrobot",
    "Pendulum-v1": "pendulum",
    "MountainCar-v0": "mountain_car",
    "MountainCarContinuous-v0": "mountain_car_continuous",
}
"""Each built-in task: its module in `fastrl.envs.tasks`, and its name there if that is not `PLANT`."""


def make(env: Any, /, **settings: Any) -> Task:
    """A task, or a variant of one.

    Args:
        env: A built-in name, any other Gymnasium id, a `Plant`, a `gymnasium.Env`, or a function that
            returns one of those.
        **settings: The plant's parameters (for a Gymnasium id or a function, its keywords), and:

            gaussian_action_noise, uniform_action_noise: The sigma and the half-width of noise that is
                added to the clipped action, as a share of half the action range.
            observation_noise: Each observed number is multiplied by its own U(1 - zeta, 1 + zeta).
            max_episode_steps, reward_threshold, goal: As for `Plant`.
    """
    if not isinstance(env, Task):
        keywords = {name: value for name, value in settings.items() if name not in OPTIONS or takes(env, name)}
        env, used = _resolve(env, keywords)
        if used:
            settings = {name: value for name, value in settings.items() if name not in keywords}
    return env.variant(**settings) if settings else env


def _resolve(env: Any, keywords: dict[str, Any]) -> tuple[Task, bool]:
    """The task that `env` stands for, and whether `keywords` went into making it."""
    if isinstance(env, str):
        by_lower = {name.lower(): name for name in (*gymnasium.registry, *TASKS)}
        name = by_lower.get(env.lower(), env)
        if name in TASKS:
            return _builtin(name), False
        if env.lower() not in by_lower and ":" not in name:  # "module:id" has Gymnasium import the module
            near = checks.unknown("task", env, by_lower.values())
            raise ValueError(f"{near} Built in: {', '.join(TASKS)}; any Gymnasium id also works.")
        return PythonTask(name, keywords), True
    if isinstance(env, gymnasium.Env):
        return PythonTask(env, {}), False
    if not callable(env):
        raise TypeError(f"env must be a name, a Plant, a gymnasium.Env or a function that returns one, not {env!r}")
    made = env(**keywords)
    return (make(made) if isinstance(made, Task | str) else PythonTask(env, keywords, made)), True


@functools.cache
def _builtin(name: str) -> Plant:
    module, _, attribute = TASKS[name].partition(":")
    plant: Plant = getattr(importlib.import_module(f"fastrl.envs.tasks.{module}"), attribute or "PLANT").variant()
    plant.name, plant.builtin = name, True
    return plant
