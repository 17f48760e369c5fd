"""Who competes with whom. A panel holds the cells that ran on one task under one set of conditions."""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np

from fastrl.sweep import statistics
from fastrl.sweep.measures import MEASURES
from fastrl.sweep.metrics import COSTS, METRICS
from fastrl.sweep.plan import FRESH_OFFSET, Cell, Plan, spell
from fastrl.sweep.store import Store

MAX_FRESH_SEEDS = 1000
"""Unless the study asks for more."""

Item = TypeVar("Item")


@dataclasses.dataclass(eq=False)
class Entry:
    """A cell and its stored runs on some seeds."""

    cell: Cell
    seeds: range
    runs: np.ndarray
    tuned: dict[str, Any]
    """The settings that set it apart from its algorithm's other cells in the panel."""
    scores: np.ndarray = dataclasses.field(init=False)
    """The panel's metric for each run. A run that failed has one too: see `Panel._rank`."""

    @property
    def name(self) -> str:
        return f"{self.cell.label} ({spell(self.tuned)})" if self.tuned else self.cell.label

    @functools.cached_property
    def interval(self) -> statistics.Interval:
        return statistics.mean_interval(self.scores)

    @functools.cached_property
    def ok(self) -> np.ndarray:
        return np.asarray(self.runs["status"] == "ok")

    @property
    def failed(self) -> int:
        return int((~self.ok).sum())

    @property
    def missing(self) -> int:
        return len(self.seeds) - len(self.runs)


class Panel:
    """
    Attributes:
        entries: Every cell on the study's seeds, best first.
        finalists: The best cell of each algorithm, or the best two if there is one algorithm.
        fresh_seeds: Those on which the finalists are to be scored again; it may be empty.
        fresh: The finalists on those seeds, best first.
        standing: The entries that the verdict rests on: `fresh` once that is complete, or else `finalists`.
    """

    def __init__(self, cells: list[Cell], store: Store) -> None:
        self.cell = first = cells[0]
        self.title = ", ".join(filter(None, [first.env, first.conditions]))
        self.until_solved = all(cell.protocol.until_solved for cell in cells)
        self.metric = first.metric or self._default_metric()
        self.censored = self.metric in COSTS and any(cell.protocol.until_solved for cell in cells)
        self.sign = 1 if METRICS[self.metric].higher_is_better else -1
        self.metric_title = METRICS[self.metric].title + " to solve" * self.censored
        self.measures = [
            name for name in MEASURES if name == self.metric or any(name in cell.protocol.measures for cell in cells)
        ]

        def read(cell: Cell, seeds: range, tuned: dict[str, Any]) -> Entry:
            return Entry(cell, seeds, store.runs(cell.key, seeds, self.measures), tuned)

        families = group(cells, lambda cell: cell.label).values()
        self.entries = self._rank(
            [read(cell, cell.seed_range, tuned) for family in families for cell, tuned in zip(family, _tuned(family))]
        )
        best = [family[0] for family in group(self.entries, lambda entry: entry.cell.label).values()]
        self.finalists = best if len(best) > 1 else self.entries[:2]
        count = first.fresh_seeds
        if count is None:
            count = min(first.seeds, MAX_FRESH_SEEDS) if len(cells) > len(best) else 0
        self.fresh_seeds = range(FRESH_OFFSET + first.first_seed, FRESH_OFFSET + first.first_seed + count)
        rescored = [read(entry.cell, self.fresh_seeds, entry.tuned) for entry in self.finalists if count]
        self.fresh = self._rank(rescored, self.entries)
        complete = self.fresh and not any(entry.missing for entry in self.fresh)
        self.standing = self.fresh if complete else self.finalists

    def _default_metric(self) -> str:
        if self.until_solved:
            return "episodes" if self.cell.survival else "steps"
        return "eval_length" if self.cell.survival else "eval_return"

    def _rank(self, entries: list[Entry], others: Iterable[Entry] = ()) -> list[Entry]:
        """Score the entries and sort them. A run that failed, or never solved, gets the worst score in sight."""
        worst = self._worst([*entries, *others])
        for entry in entries:
            values = entry.runs[self.metric].astype(np.float64)
            counted = entry.runs["solved"] if self.censored else entry.ok & np.isfinite(values)
            entry.scores = np.where(counted, values, worst)

        def merit(entry: Entry) -> tuple[bool, float, float, int]:
            if not len(entry.runs):
                return True, 0.0, 0.0, 0
            mean = np.nan_to_num(self.sign * entry.scores.mean())
            return False, -mean, entry.failed / len(entry.runs) - entry.runs["solved"].mean(), entry.cell.number

        return sorted(entries, key=merit)

    def _worst(self, entries: list[Entry]) -> float:
        if self.metric == "eval_length":
            return 0.0
        names = [self.metric, "lowest_return"] if self.sign > 0 else [self.metric]
        seen = [entry.runs[name] for entry in entries for name in names]
        if self.censored:
            seen.append(np.array([getattr(entry.cell.protocol, self.metric, None) or 0 for entry in entries]))
        values = self.sign * np.concatenate([[], *seen])
        values = values[np.isfinite(values)]
        return self.sign * float(values.min()) if len(values) else math.nan

    @property
    def is_fresh(self) -> bool:
        return self.standing is self.fresh


def panels(plan: Plan, store: Store) -> list[Panel]:
    by_task = group(plan.cells, lambda cell: (cell.grid, cell.env, cell.task_key))
    return [Panel(cells, store) for cells in by_task.values()]


def group(items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict[Any, list[Item]]:
    groups: dict[Any, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def varying(rows: list[dict[str, Any]]) -> list[str]:
    """The names that do not have one value in all the rows."""
    names = dict.fromkeys(name for row in rows for name in row)
    return [name for name in names if any(row.get(name) != rows[0].get(name) for row in rows)]


def _tuned(family: list[Cell]) -> list[dict[str, Any]]:
    rows = [cell.set | cell.protocol._asdict() for cell in family]
    names = varying(rows)
    return [{name: row[name] for name in names if name in row} for row in rows]
