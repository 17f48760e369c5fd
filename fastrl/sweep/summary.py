"""Runs and cells as flat records: the rows of runs.csv and summary.csv."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastrl.sweep import statistics
from fastrl.sweep.metrics import COSTS
from fastrl.sweep.panels import Entry, Panel
from fastrl.sweep.plan import Cell, show

CELL_COLUMNS = (
    *("cell", "algo", "env", "label", "grid"),
    *("runs", "missing", "diverged", "errors", "failure_rate", "metric", "rank", "mean", "low", "high", "sd"),
    *("q25", "median", "q75", "fresh_runs", "fresh_mean", "fresh_low", "fresh_high", "solved_low", "solved_high"),
)
"""Names that a setting's column cannot take, beside those of the runs' fields and the statistics."""


def identify(cell: Cell) -> dict[str, Any]:
    """The columns that say which cell a row is about. A list becomes text, so that tables can group by it."""
    settings = {name: show(value) if isinstance(value, list) else value for name, value in cell.columns.items()}
    return {"cell": cell.number, "algo": cell.algo, "env": cell.env, "label": cell.label, "grid": cell.grid, **settings}


def run_records(entries: list[Entry], measures: list[str]) -> Iterator[dict[str, Any]]:
    for entry in sorted(entries, key=lambda entry: entry.cell.number):
        names = entry.runs.dtype.names or ()
        blank = identify(entry.cell) | dict.fromkeys([*names[: names.index("lowest_return") + 1], *measures], math.nan)
        for run in entry.runs:
            record = blank.copy()
            record.update(zip(names, run.item()))
            if not math.isnan(record["solved_at"]):
                record["solved_at"] = int(record["solved_at"])
            yield record


def cell_records(panels: list[Panel], measures: list[str]) -> list[dict[str, Any]]:
    records = []
    for panel in panels:
        fresh = {entry.cell.number: entry for entry in panel.fresh}
        for rank, entry in enumerate(panel.entries, 1):
            again, status = fresh.get(entry.cell.number), entry.runs["status"]
            quartiles = np.quantile(entry.scores, [0.25, 0.5, 0.75]).tolist() if len(status) else [math.nan] * 3
            records.append(
                {
                    **identify(entry.cell),
                    "runs": len(status),
                    "missing": entry.missing,
                    "diverged": int((status == "diverged").sum()),
                    "errors": int((status == "error").sum()),
                    "failure_rate": _mean(~entry.ok),
                    "metric": panel.metric,
                    "rank": rank,
                    **dict(zip(("mean", "low", "high"), entry.interval)),
                    "sd": float(entry.scores.std(ddof=1)) if len(status) > 1 else math.nan,
                    **dict(zip(("q25", "median", "q75"), quartiles)),
                    "fresh_runs": len(again.runs) if again else 0,
                    **dict(
                        zip(("fresh_mean", "fresh_low", "fresh_high"), again.interval if again else statistics.UNKNOWN)
                    ),
                    **describe(entry, measures),
                }
            )
    return sorted(records, key=lambda record: record["cell"])


def describe(entry: Entry, measures: list[str]) -> dict[str, float]:
    """The cell's STATISTICS. Shares are of all its runs, and plain means are of those that ended well."""
    runs, cell, solved = entry.runs, entry.cell, entry.runs["solved"]
    share = statistics.share_interval(int(solved.sum()), len(runs) if cell.solvable else 0)
    when = runs["solved_at"][np.isfinite(runs["solved_at"])]
    spread = np.quantile(when, [0.5, 0.0, 1.0]).tolist() if len(when) else [math.nan] * 3
    reached = solved if cell.protocol.until_solved else entry.ok
    return {
        **dict(zip(("solved_rate", "solved_low", "solved_high"), share)),
        **dict(zip(("solved_at_median", "solved_at_min", "solved_at_max"), spread)),
        "test_success_rate": _mean(solved & (runs["eval_survived"] == 1)) if cell.survival else math.nan,
        **{f"median_{name}": statistics.censored_median(runs[name], reached) for name in COSTS},
        **{
            name: _mean(runs[name][entry.ok]) if name in (runs.dtype.names or ()) else math.nan
            for name in ("eval_return", "eval_length", "train_return", *measures)
        },
    }


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else math.nan
