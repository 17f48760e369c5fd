"""A study spelt out as cells. It is plain data, kept in the store, so that a report needs nothing else."""

import dataclasses
import json
from typing import Any, NamedTuple, Self

FRESH_OFFSET = 10**12
"""Added to a study's seeds to give those on which its winners are scored again."""


class Protocol(NamedTuple):
    """How each run of a cell is trained and tested."""

    steps: int | None = None
    episodes: int | None = None
    until_solved: bool = False
    successes: int = 1
    eval_episodes: int = 10
    measures: tuple[str, ...] = ()


@dataclasses.dataclass(eq=False, kw_only=True)
class Cell:
    """One algorithm with one choice of settings on one task, to be run on many seeds."""

    number: int
    key: str
    """A hash of all that decides a run but its seed. Runs are stored under it."""
    task_key: str
    """Likewise for the task alone."""
    grid: str
    conditions: str
    """The grid's label, and those of the task's settings that the label cannot speak for."""
    label: str
    algo: str
    env: str
    source: str | None
    """What makes the task again: a name or file.py:name. None for a Python object."""
    set: dict[str, Any]
    env_set: dict[str, Any]
    columns: dict[str, Any]
    """Its value for every setting that any cell of the study sets."""
    protocol: Protocol
    first_seed: int
    seeds: int
    fresh_seeds: int | None
    metric: str | None
    curves: list[str] | None
    note: str
    paper: dict[str, float]
    solvable: bool
    survival: bool
    step_seconds: float | None
    """The simulated time of a step, where it is known."""

    @property
    def seed_range(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)


@dataclasses.dataclass
class Plan:
    title: str
    description: str
    citation: str
    overrides: str
    """The flags that changed the study's conditions, if any did."""
    cells: list[Cell]

    def to_json(self) -> str:
        return json.dumps(vars(self) | {"cells": [vars(cell) for cell in self.cells]})

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        cells = [Cell(**cell | {"protocol": Protocol(*cell["protocol"])}) for cell in fields["cells"]]
        return cls(**fields | {"cells": cells})


def show(value: Any) -> str:
    """A setting's value, short enough for a label."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(show, value))}]"
    if isinstance(value, bool) or value is None:
        return str(value).lower()
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def spell(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={show(value)}" for name, value in settings.items())
