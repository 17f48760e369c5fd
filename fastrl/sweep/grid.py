"""From a study to its plan: every cell, checked against the engine before anything runs."""

import itertools
from collections.abc import Iterator
from typing import Any

from fastrl.agents import algorithm
from fastrl.envs import Task
from fastrl.sweep.axes import MAX_CELLS, Span
from fastrl.sweep.blocks import Axes, Block, blocks
from fastrl.sweep.errors import within
from fastrl.sweep.measures import MEASURES
from fastrl.sweep.metrics import METRICS, STATISTICS
from fastrl.sweep.plan import Cell, Plan, Protocol, spell
from fastrl.sweep.recipe import Recipe, digest, plain, task_identity
from fastrl.sweep.store import RUN_FIELDS
from fastrl.sweep.study import MAX_RUNS, Study
from fastrl.sweep.summary import CELL_COLUMNS

SEEDS = 10
UNTIL_SOLVED_STEPS = 1_000_000
"""The budget of a study that says only until_solved: a run that never solves must still end."""

RESERVED = {*CELL_COLUMNS, *RUN_FIELDS, *METRICS, *STATISTICS}


def expand(study: Study) -> tuple[Plan, dict[str, Recipe]]:
    """The plan, and the recipe behind each of its cells' keys."""
    parts = blocks(study)
    _refuse_excess(parts)
    builder = _Builder()
    for block in parts:
        with within(block.place):
            builder.add(block)
    cells = list(builder.cells.values())
    _fill_columns(cells, builder.recipes)
    if not study.flags:
        _refuse_unmatched_figures(parts, cells)
    texts = study.top | study.flags
    title = texts.get("title") or " on ".join(
        ", ".join(dict.fromkeys(getattr(cell, name) for cell in cells)) for name in ("label", "env")
    )
    plan = Plan(title, texts.get("description", ""), texts.get("citation", ""), _overrides(study), cells)
    return plan, builder.recipes


def _refuse_excess(parts: list[Block]) -> None:
    cells = sum(block.size for block in parts)
    runs = sum(block.size * block.values.get("seeds", SEEDS) for block in parts)
    for count, limit, what in ((cells, MAX_CELLS, "cells"), (runs, MAX_RUNS, "runs")):
        if count > limit:
            raise ValueError(f"the study has {count:,} {what}; the limit is {limit:,}")


def _combinations(axes: Axes, sample: int, prefix: str) -> Iterator[dict[str, Any]]:
    lists = [[axis.draw(prefix + name, sample)] if isinstance(axis, Span) else axis for name, axis in axes.items()]
    return (dict(zip(axes, values)) for values in itertools.product(*lists))


class _Builder:
    def __init__(self) -> None:
        self.cells: dict[tuple[Any, ...], Cell] = {}
        self.recipes: dict[str, Recipe] = {}
        self._tasks: dict[tuple[int, str], tuple[Task, dict[str, Any], str]] = {}
        self._namesakes: dict[str, list[Any]] = {}

    def add(self, block: Block) -> None:
        self._check_ranges(block)
        for sample in range(block.samples):
            for env_set in _combinations(block.env_set, sample, "env_set."):
                task, identity, task_key = self._task(block, env_set)
                protocol = _protocol(block, task)
                for hyperparameters in _combinations(block.set, sample, ""):
                    recipe = Recipe(block.algo, task, hyperparameters, protocol, identity)
                    self._add_cell(block, self.recipes.setdefault(recipe.key, recipe), task_key)

    def _check_ranges(self, block: Block) -> None:
        """Both ends must be valid, or whether a study is refused would depend on its draws."""
        for end in ("low", "high") if block.is_search else ():
            env_set, hyperparameters = (
                {name: getattr(axis, end) if isinstance(axis, Span) else axis[0] for name, axis in axes.items()}
                for axes in (block.env_set, block.set)
            )
            algorithm(block.algo).configure(self._task(block, env_set)[0], **hyperparameters)

    def _task(self, block: Block, env_set: dict[str, Any]) -> tuple[Task, dict[str, Any], str]:
        known = id(block.source.env), repr(plain(env_set))
        if known not in self._tasks:
            task = block.source.make(env_set)
            identity = task_identity(task)
            self._tasks[known] = task, identity, digest(identity)
        return self._tasks[known]

    def _env_label(self, block: Block, task: Task) -> str:
        """Python objects may share a name, and the report must tell them apart."""
        if block.source.address:
            return block.source.label or task.name
        namesakes = self._namesakes.setdefault(task.name, [])
        if id(block.source.env) not in namesakes:
            namesakes.append(id(block.source.env))
        rank = namesakes.index(id(block.source.env))
        return f"{task.name} #{rank + 1}" if rank else task.name

    def _add_cell(self, block: Block, recipe: Recipe, task_key: str) -> None:
        values, task = block.values, recipe.task
        env, first_seed = self._env_label(block, task), values.get("first_seed", 0)
        place = values.get("label", ""), block.label, env, recipe.key, first_seed, values.get("seeds", SEEDS)
        if place in self.cells:
            return
        task_values = _task_values(recipe)
        cell = self.cells[place] = Cell(
            number=len(self.cells) + 1,
            key=recipe.key,
            task_key=task_key,
            grid=values.get("label", ""),
            conditions=", ".join(
                filter(None, [values.get("label"), spell({name: task_values.get(name) for name in block.named})])
            ),
            label=block.label,
            algo=block.algo,
            env=env,
            source=task.name if block.source.address and ":" not in block.source.address else block.source.address,
            set={name: recipe.identity["config"][name] for name in block.set},
            env_set={name: task_values.get(name) for name in block.env_set},
            columns={},
            protocol=recipe.protocol,
            first_seed=first_seed,
            seeds=values.get("seeds", SEEDS),
            fresh_seeds=values.get("fresh_seeds"),
            metric=values.get("metric"),
            curves=list(values["curves"]) if "curves" in values else None,
            note=values.get("note", ""),
            paper={},
            solvable=task.solvable,
            survival=task.goal is not None,
            step_seconds=task.params.get("dt") if task.builtin else None,
        )
        for row in values.get("paper", ()):
            if _describes(row, cell):
                cell.paper |= row["figures"]


def _protocol(block: Block, task: Task) -> Protocol:
    values = {name: block.values[name] for name in Protocol._fields if name in block.values}
    if not values.keys() & {"steps", "episodes"}:
        if not values.get("until_solved"):
            raise ValueError("say how long each run is to learn: steps, episodes or until_solved")
        values["steps"] = UNTIL_SOLVED_STEPS
    metric, wanted = block.values.get("metric"), values.get("measures", ())
    fitting = [name for name, measure in MEASURES.items() if measure.applies(algorithm(block.algo), task)]
    if metric in MEASURES and metric not in fitting:
        raise ValueError(f"the metric {metric} does not apply to {block.algo} on this task")
    values["measures"] = tuple(name for name in fitting if name in (*wanted, metric))
    return Protocol(**values)


def _task_values(recipe: Recipe) -> dict[str, Any]:
    identity = recipe.identity["task"]
    return dict(identity["options"] | identity["params"])


def _fill_columns(cells: list[Cell], recipes: dict[str, Recipe]) -> None:
    """A setting's column has its name, with a prefix if that name is taken."""
    names = {name: f"set.{name}" if name in RESERVED else name for cell in cells for name in cell.set}
    env_names = {
        name: f"env.{name}" if name in RESERVED or name in names else name for cell in cells for name in cell.env_set
    }
    for cell in cells:
        config, task_values = recipes[cell.key].identity["config"], _task_values(recipes[cell.key])
        cell.columns = {column: task_values.get(name) for name, column in env_names.items()}
        cell.columns |= {column: config.get(name) for name, column in names.items()}


def _describes(row: dict[str, Any], cell: Cell) -> bool:
    """Whether a row of a paper's figures is about this cell."""
    named = row["algo"] in ("", cell.label.lower()) and row["env"] in ("", cell.env.lower())
    settings = {name.lower(): value for name, value in cell.env_set.items()}
    return named and all(settings.get(name.lower()) == value for name, value in row["env_set"].items())


def _refuse_unmatched_figures(parts: list[Block], cells: list[Cell]) -> None:
    for row in {id(row): row for block in parts for row in block.values.get("paper", ())}.values():
        if not any(_describes(row, cell) and row["figures"].keys() <= cell.paper.keys() for cell in cells):
            about = " ".join(filter(None, [row["algo"], row["env"], spell(row["env_set"])]))
            raise ValueError(f"paper has figures for {about}, which is no cell of its grid")


def _overrides(study: Study) -> str:
    flags = study.flags
    changed = {name: flags[name] for name in ("seeds", *Protocol._fields) if name in flags}
    settings = [name for axes in (*flags.get("set", {}).values(), flags.get("env_set", {})) for name in axes]
    return ", ".join(filter(None, [spell(changed), *settings]))
