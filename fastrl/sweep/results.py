"""A sweep's results in Python, and the files that are made from them."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl import checks
from fastrl.sweep import curves, store, summary
from fastrl.sweep.csvfile import write_csv
from fastrl.sweep.errors import SweepError
from fastrl.sweep.measures import MEASURES
from fastrl.sweep.panels import Entry, panels
from fastrl.sweep.wording import counted

if TYPE_CHECKING:
    from fastrl.agents import Agent

Record = dict[str, Any]


class Results:
    """One sweep of a folder, as it stood when it was loaded. `pandas.DataFrame` takes each table as it is.

    Attributes:
        folder: Where it is kept.
        sweep: Its number among the sweeps that the folder has seen.
        versions: What it was run with.
    """

    def __init__(self, folder: Path, source: store.Store, sweep: int | None = None) -> None:
        self.folder = folder
        self.sweep, self.plan, self.versions = source.sweep(sweep)
        self.panels = panels(self.plan, source)
        self._measures = [name for name in MEASURES if any(name in panel.measures for panel in self.panels)]
        self._entries = [entry for panel in self.panels for entry in panel.entries]
        self._fresh = [entry for panel in self.panels for entry in panel.fresh]
        self.recipes: dict[str, Any] = {}
        """By key, if this process ran the sweep: they hold the Python objects that the store cannot."""

    @functools.cached_property
    def runs(self) -> list[Record]:
        """A record for each run, as in runs.csv."""
        return list(self._records(self._entries))

    @functools.cached_property
    def fresh_runs(self) -> list[Record]:
        """Likewise for the runs that scored the best cells again."""
        return list(self._records(self._fresh))

    @functools.cached_property
    def summary(self) -> list[Record]:
        """A record for each cell, as in summary.csv."""
        return summary.cell_records(self.panels, self._measures)

    @property
    def errors(self) -> int:
        """The number of runs that raised."""
        return sum(int((entry.runs["status"] == "error").sum()) for entry in self._entries + self._fresh)

    def curves(self, cell: int | None = None) -> dict[str, np.ndarray]:
        """The learning curves of one cell or of all, as columns with an entry for each point of each run."""
        tables = [np.zeros((0, 2 + len(curves.COLUMNS)))]
        with store.reading(self.folder) as source:
            for entry in self._entries if cell is None else [self._entry(cell)]:
                for seed, blob in source.curves(entry.cell.key, entry.seeds):
                    points = curves.unpack(blob)
                    tables.append(np.hstack([np.tile([entry.cell.number, seed], (len(points), 1)), points]))
        columns = dict(zip(("cell", "seed", *curves.COLUMNS), np.concatenate(tables).T))
        return columns | {name: columns[name].astype(np.int64) for name in ("cell", "seed", *curves.COLUMNS[:3])}

    def best(self, cell: int | None = None) -> Record:
        """The record of a cell's best run; by default the winning cell's, if the study has one task.

        Runs rank by being solved, then by their test episodes, and then by the study's metric.
        """
        if cell is None:
            if len(self.panels) > 1:
                winners = "".join(
                    f"\n  cell {panel.standing[0].cell.number}: {panel.title}" for panel in self.panels[:20]
                )
                raise ValueError(f"the study has several tasks, so say which cell. The winners are:{winners}")
            cell = self.panels[0].standing[0].cell.number
        entry = self._entry(cell)
        if not entry.ok.any():
            raise ValueError(f"no run of cell {cell} has ended well")
        sign = next(panel.sign for panel in self.panels if entry in panel.entries)
        test = np.nan_to_num(entry.runs["eval_length" if entry.cell.survival else "eval_return"])
        order = np.lexsort((-sign * entry.scores, -test, ~entry.runs["solved"], ~entry.ok))
        seed = entry.runs["seed"][order[0]]
        return next(record for record in self._records([entry]) if record["seed"] == seed)

    def replay(
        self, run: Mapping[str, Any] | None = None, *, env: Any = None, exact: bool = True, **objects: Any
    ) -> "Agent":
        """Train a stored run's agent again.

        Args:
            run: Its record, or any mapping with its "cell" and "seed"; by default `best()`.
            env: The plant, if it was a Python object or its file has moved.
            exact: If the plant or the engine has changed, or the training goes differently, raise
                `SweepError`. With False, warn and go on.
            **objects: Hyperparameters that were functions, which the store cannot hold.
        """
        from fastrl.sweep.replay import replay

        run = self.best() if run is None else run
        cell, seed = self._entry(run["cell"]).cell, checks.integer("seed", run["seed"])
        with store.reading(self.folder) as source:
            identity, outcome = source.identity(cell.key), source.outcome(cell.key, seed)
        if outcome is None:
            raise ValueError(f"cell {cell.number} has no run with seed {seed}")
        return replay(cell, identity, outcome, self.recipes.get(cell.key), env, objects, exact)

    def write_files(self, report: bool = True, waiting: Callable[[], None] = lambda: None) -> None:
        """Write the CSV files again, and the report with its figures, once no sweep is using the folder."""
        with store.lock(self.folder, waiting), store.reading(self.folder) as source:
            write_files(self, source, report)

    def __repr__(self) -> str:
        runs = sum(len(entry.runs) for entry in self._entries)
        size = f"{counted(len(self._entries), 'cell')}, {counted(runs, 'run')}"
        return f"<Results of {self.plan.title!r} in {self.folder}: {size}>"

    def _entry(self, cell: int) -> Entry:
        number = checks.integer("cell", cell, 1, len(self._entries))
        return next(entry for entry in self._entries if entry.cell.number == number)

    def _records(self, entries: list[Entry]) -> Iterator[Record]:
        return summary.run_records(entries, self._measures)


def write_files(results: Results, source: store.Store, report: bool) -> None:
    """The caller holds the folder's lock."""
    try:
        _write_files(results, source, report)
    except OSError as error:
        raise SweepError(f"cannot write in {results.folder}: {error}. The runs are safe in the store") from error


def _write_files(results: Results, source: store.Store, report: bool) -> None:
    folder = results.folder
    write_csv(folder / "runs.csv", results._records(results._entries))
    write_csv(folder / "summary.csv", results.summary)
    if results._fresh:
        write_csv(folder / "fresh-runs.csv", results._records(results._fresh))
    else:
        (folder / "fresh-runs.csv").unlink(missing_ok=True)
    if report:
        from fastrl.sweep.report import write_report

        write_report(folder, source, results.plan, results.panels, results.versions)
    else:  # an earlier one would not match the new tables
        (folder / "report.html").unlink(missing_ok=True)


def load(folder: str | os.PathLike[str], sweep: int | None = None) -> Results:
    """The results in `folder`, finished or not: those of its latest sweep, or of an earlier one by number."""
    path = Path(folder).expanduser().absolute()
    with store.reading(path) as source:
        return Results(path, source, sweep)
