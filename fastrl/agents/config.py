"""Hyperparameters: frozen, checked when made, and handed to kernels as data, so that a grid compiles once."""

import dataclasses
import functools
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

from fastrl import checks
from fastrl.envs import Task
from fastrl.envs.spaces import Spaces
from fastrl.kernels.jit import Record, helper

MAX_UNITS, MAX_LAYERS = 4096, 32


def setting(default: Any, check: Callable[..., Any], *limits: Any, optional: bool = False) -> Any:
    """A field whose value is `check(name, value, *limits)`; None passes if `optional` or the default."""
    metadata = {"check": check, "limits": limits, "optional": optional or default is None}
    return dataclasses.field(default=default, metadata=metadata)


def positive(name: str, value: Any) -> float:
    return checks.real(name, value, 0.0, ends="(]")


def scales(name: str, value: Any) -> tuple[float, ...]:
    return tuple(positive(name, item) for item in checks.several(value))


def layers(name: str, value: Any, fewest: int = 0, most: int = MAX_LAYERS) -> tuple[int, ...]:
    widths = tuple(checks.integer(f"each width in {name}", item, 1, MAX_UNITS) for item in checks.several(value))
    if not fewest <= len(widths) <= most:
        count = most if fewest == most else f"{fewest} to {most}"
        raise ValueError(f"{name} must list {count} hidden layer{'s' * (most > 1)}, not {value!r}")
    return widths


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """The hyperparameters that every learner has."""

    gamma: float = setting(0.99, checks.real, 0.0, 1.0)
    """The discount."""
    normalize_observations: bool = setting(True, checks.flag)
    """Standardise each observed number by its running mean and deviation."""
    observation_scale: tuple[float, ...] | None = setting(None, scales)
    """Divide the observation by these instead."""
    normalize_rewards: bool = setting(True, checks.flag)
    """Divide rewards by a running measure of the returns' size."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, rule = getattr(self, field.name), field.metadata
            if value is not field.default and not (value is None and rule["optional"]):
                object.__setattr__(self, field.name, rule["check"](field.name, value, *rule["limits"]))

    def input_size(self, spaces: Spaces) -> int:
        """How many numbers the learner takes in, and scales, at each step."""
        return spaces.observation_size

    def for_task(self, task: Task) -> Self:
        """With the defaults that depend on the task filled in."""
        return self

    def check_task(self, task: Task) -> None:
        """Refuse settings that do not fit the task."""
        size, scale = self.input_size(task.spaces), self.observation_scale
        if scale is not None and len(scale) != size:
            raise ValueError(f"observation_scale has {len(scale)} numbers, but {task.name} observes {size}")

    def record(self) -> Record:
        """The numbers, flags and choices, for a kernel. A choice becomes its index, and None becomes 0."""
        dtype, options = _layout(cast(Any, type(self)))
        values = ((getattr(self, name), choices) for name, choices in options.items())
        return np.array([tuple(choices.index(value) if choices else value or 0 for value, choices in values)], dtype)[0]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScheduledConfig(Config):
    schedule_steps: int | None = setting(None, checks.integer, 1)
    """The step size falls linearly over so many steps; None keeps it constant."""
    schedule_floor: float = setting(0.05, checks.real, 0.0, 1.0)
    """The share of it that is left from then on."""


@helper
def scheduled(config: Record, steps: int) -> float:
    """The share of the step size that is in force after `steps`."""
    gone = min(steps / config.schedule_steps, 1.0) if config.schedule_steps else 0.0
    return float(1.0 - gone * (1.0 - config.schedule_floor))


@functools.cache
def _layout(kind: Any) -> tuple[np.dtype[Any], dict[str, tuple[str, ...]]]:
    formats = {
        checks.real: "f8",
        positive: "f8",
        checks.integer: "i8",
        checks.flag: "i8",
        checks.choice: "i8",
    }
    rules = {field.name: field.metadata for field in dataclasses.fields(kind) if field.metadata["check"] in formats}
    dtype = np.dtype([(name, formats[rule["check"]]) for name, rule in rules.items()])
    return dtype, {name: rule["limits"][0] if rule["check"] is checks.choice else () for name, rule in rules.items()}


@functools.cache
def _presets(algorithm: str) -> dict[str, dict[str, Any]]:
    path = Path(__file__).parent / "presets" / f"{algorithm}.toml"
    tasks = tomllib.loads(path.read_text("utf-8")) if path.exists() else {}
    return {name: tasks[settings["like"]] if "like" in settings else settings for name, settings in tasks.items()}


def preset(algorithm: str, task: Task) -> dict[str, Any]:
    """The settings tuned for a built-in task; none for any other."""
    return _presets(algorithm).get(task.name, {}) if task.builtin else {}
