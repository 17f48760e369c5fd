"""A study's tables merged into blocks: one algorithm on one task, with the axes that it sweeps."""

import collections
import dataclasses
import math
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.agents import ALGORITHMS, algorithm
from fastrl.sweep.axes import Axis, Span
from fastrl.sweep.errors import within
from fastrl.sweep.sources import Finder, Source
from fastrl.sweep.study import Layer, Study

Axes = dict[str, list[Any] | Span]


@dataclasses.dataclass
class Block:
    place: str
    """Where it is, for messages."""
    label: str
    algo: str
    source: Source
    values: Layer
    set: Axes
    env_set: Axes
    named: list[str]
    """The task's settings that a title must name: a grid's label stands for those that the grid fixes."""

    @property
    def is_search(self) -> bool:
        return any(isinstance(axis, Span) for axis in (*self.set.values(), *self.env_set.values()))

    @property
    def samples(self) -> int:
        if self.is_search and "samples" not in self.values:
            raise ValueError(f"{self.place}: a range needs samples, the number of settings to draw")
        return int(self.values["samples"]) if self.is_search else 1

    @property
    def size(self) -> int:
        axes = *self.set.values(), *self.env_set.values()
        return self.samples * math.prod(len(axis) for axis in axes if not isinstance(axis, Span))


def blocks(study: Study) -> list[Block]:
    top, flags, finder = study.top, study.flags, Finder()
    grids = flags.get("grid") or top.get("grid") or [{}]
    merged = [top | grid for grid in grids]
    found = []
    for number, (grid, algos, envs) in enumerate(
        zip(grids, _select("algo", merged, flags), _select("env", merged, flags)), 1
    ):
        where = f"grid {grid.get('label') or number}, " if len(grids) > 1 else ""
        for env in envs:
            with within(f"{where}env {env}"):
                # A file named by a flag is relative to the working folder, and one in the study to the study.
                own = any(env is other for other in merged[number - 1].get("env", ()))
                source = finder.find(env, study.folder if own else study.folder.cwd())
                env_set = _env_axes([layer.get("env_set", {}) for layer in (top, grid, flags)], source)
                flagged = _env_axes([flags.get("env_set", {})], source)
            fixed = [name for name, axis in env_set.items() if len(axis) == 1 and name not in flagged]
            named = [name for name in env_set if name not in fixed or not grid.get("label")]
            for name in algos:
                with within(f"{where}algo {name}"):
                    label, algo, variants = _variant(name, [top, grid, flags])
                    layers = [top, grid, *variants, flags]
                    values = {key: value for layer in layers for key, value in layer.items()}
                    place = f"{where}{label} on {source.label or env}"
                    found.append(Block(place, label, algo, source, values, _config_axes(layers, algo), env_set, named))
    _refuse_idle(study, grids, found)
    return found


def _select(key: str, grids: list[Layer], flags: Layer) -> list[list[Any]]:
    """Each grid's algorithms or tasks. A flag picks among the study's own, or else replaces them."""
    own = [grid.get(key) or (list(grid.get("variants", ())) if key == "algo" else []) for grid in grids]
    if key not in flags:
        if not all(own):
            raise ValueError(f"the study names no {key}; give --{key}, or {key} = [...] in its file")
        return own
    wanted = {_fold(item) for item in flags[key]}
    if not wanted <= {_fold(item) for items in own for item in items}:
        return [flags[key]] * len(grids)
    return [[item for item in items if _fold(item) in wanted] for items in own]


def _fold(item: Any) -> Any:
    return item.lower() if isinstance(item, str) else id(item)


def _variant(name: str, layers: list[Layer]) -> tuple[str, str, list[Layer]]:
    """The label that `name` spells, its algorithm, and the variant tables that apply to it."""
    tables = [item for layer in layers for item in layer.get("variants", {}).items()]
    label = checks.choice("algorithm", name, dict.fromkeys([*ALGORITHMS, *(label for label, _ in tables)]))
    variants = [table for other, table in tables if other.lower() == label.lower()]
    algos = [table["algo"] for table in variants if "algo" in table]
    if not algos and label not in ALGORITHMS:
        raise ValueError("a variant must say which algo it is")
    return label, algos[-1] if algos else label, variants


def _config_axes(layers: list[Layer], algo: str) -> Axes:
    fields = {field.name: field for field in dataclasses.fields(algorithm(algo).config_type)}
    tables = [layer.get("set", {}).get(scope, {}) for layer in layers for scope in ("", algo)]
    axes = {}
    for name, axis in _merge(tables, fields).items():
        if name not in fields:
            hint = "Write ALGO.name for one algorithm's setting; a task's settings go in env_set."
            raise ValueError(f"{checks.unknown('hyperparameter', name, fields)} {hint}")
        axes[name] = _resolve(name, axis, int("tuple" in str(fields[name].type)), fields[name].metadata["optional"])
    return axes


def _env_axes(tables: list[dict[str, Axis]], source: Source) -> Axes:
    known = source.parameters()
    return {
        name: _resolve(name, axis, np.ndim(known.get(name, 0)), known.get(name) is None)
        for name, axis in _merge(tables, known).items()
    }


def _merge(tables: list[dict[str, Axis]], known: dict[str, Any]) -> dict[str, Axis]:
    """The last word on each setting, under its true name if it was spelt in another case."""
    by_lower = {name.lower(): name for name in known}
    merged: dict[str, Axis] = {}
    for table in tables:
        names = [name if name in known else by_lower.get(name.lower().replace("-", "_"), name) for name in table]
        for name, count in collections.Counter(names).items():
            if count > 1:
                raise ValueError(f"{name} is given twice")
        merged.update(zip(names, table.values()))
    return merged


def _resolve(name: str, axis: Axis, dimensions: int, optional: bool) -> list[Any] | Span:
    with within(name):
        values = axis.choices(dimensions)
    # TOML has no null.
    return axis.span or [None if optional and _fold(value) == "none" else value for value in values]


def _refuse_idle(study: Study, grids: list[Layer], found: list[Block]) -> None:
    """Refuse what the study says to no effect, since it is most likely a slip."""
    if not found:
        raise ValueError("no grid of the study has both one of those algorithms and one of those tasks")
    if "samples" in study.top | study.flags and not any(block.is_search for block in found):
        raise ValueError("samples needs a range to draw from, such as gamma = { low = 0.9, high = 0.99 }")
    narrowed = "algo" in study.flags or "env" in study.flags
    algos, labels = {block.algo for block in found}, {block.label.lower() for block in found}
    for layer in [study.flags] if narrowed else [study.flags, study.top, *grids]:
        for scope in layer.get("set", {}).keys() - {"", *algos}:
            raise ValueError(f"set has values for {scope}, which the study does not run")
        for label in layer.get("variants", {}):
            if label.lower() not in labels:
                raise ValueError(f"the variant {label!r} is in no algo list")
