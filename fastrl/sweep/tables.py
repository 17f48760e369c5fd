"""The tables that the report and the terminal share, as plain text."""

from typing import Any, NamedTuple

import numpy as np

from fastrl.sweep.metrics import STATISTICS
from fastrl.sweep.panels import Entry, Panel, group
from fastrl.sweep.plan import Plan
from fastrl.sweep.statistics import Interval
from fastrl.sweep.summary import describe
from fastrl.sweep.wording import NOTHING, bounds, counted, number, percent


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    text_columns: int
    """So many columns on the left hold words; the rest hold numbers."""


def _table(records: list[dict[str, str]], text_columns: int) -> Table:
    headings = list(dict.fromkeys(name for record in records for name in record))
    return Table(headings, [[record.get(name, NOTHING) for name in headings] for record in records], text_columns)


def _statistic(name: str, value: float) -> str:
    return percent(value) if name.endswith("_rate") else number(value)


def _counts(panel: Panel, entry: Entry) -> dict[str, str]:
    counts = {"Failed": f"{entry.failed:,} of {len(entry.runs):,}"}
    if panel.cell.solvable and len(entry.runs):
        return {"Solved": percent(entry.runs["solved"].mean())} | counts
    return counts


def ranking(panel: Panel, entries: list[Entry], leads: list[Interval] | None = None) -> Table:
    """With `leads`, it says how far each entry is behind the first."""
    records = []
    for place, entry in enumerate(entries):
        about = describe(entry, panel.measures)
        record = {"Cell": str(entry.cell.number), "Algorithm": entry.name, "Mean": number(entry.interval.estimate)}
        record["95% interval"] = bounds(entry.interval)
        if leads:
            behind = leads[place - 1]
            record["Behind by"] = f"{number(behind.estimate)} ({bounds(behind)})" if place else ""
        if len(entry.runs):
            record["Middle 80% of runs"] = bounds(Interval(0.0, *np.quantile(entry.scores, [0.1, 0.9])))
        record |= _counts(panel, entry)
        if "Solved" in record:
            record["Solved"] += f" ({percent(about['solved_low'])} to {percent(about['solved_high'])})"
        costs = [f"median_{name}" for name in ("updates", "steps", "seconds") if about[f"median_{name}"] > 0]
        record |= {STATISTICS[name]: number(about[name]) for name in (*costs, *panel.measures)}
        records.append(record)
    return _table(records, 2)


def brief(panels: list[Panel]) -> Table:
    """The standing in every panel."""
    records = []
    for panel in panels:
        for place, entry in enumerate(panel.standing):
            score = f"by {panel.metric_title}" + " on fresh seeds" * panel.is_fresh
            record = {"Task": "" if place else panel.title, "Score": score, "Algorithm": entry.name}
            record |= {"Mean": number(entry.interval.estimate), "95% interval": bounds(entry.interval)}
            about = describe(entry, panel.measures) if panel.measures else {}
            measures = {STATISTICS[name]: number(about[name]) for name in panel.measures}
            records.append(record | _counts(panel, entry) | measures)
    return _table(records, 3)


def notes(panels: list[Panel]) -> list[str]:
    return list(dict.fromkeys(entry.cell.note for panel in panels for entry in panel.finalists if entry.cell.note))


def quoting(panels: list[Panel]) -> list[Panel]:
    """Those whose grid quotes any figure of a paper's."""
    grids = {panel.cell.grid for panel in panels if any(entry.cell.paper for entry in panel.finalists)}
    return [panel for panel in panels if panel.cell.grid in grids]


def beside_paper(panels: list[Panel]) -> Table | None:
    """Our figures with the paper's in brackets. Notes go by their number."""
    quoted = {name for panel in panels for entry in panel.finalists for name in entry.cell.paper}
    footnotes, records = notes(panels), []
    for panel in quoting(panels):
        for place, entry in enumerate(sorted(panel.standing, key=lambda entry: entry.cell.number)):
            cell, ours = entry.cell, describe(entry, panel.measures)
            mark = f" [{footnotes.index(cell.note) + 1}]" if cell.note else ""
            record = {"Task": cell.env, "Conditions": cell.conditions + mark} if not place else {}
            record = dict.fromkeys(["Task", "Conditions"], "") | record | {"Algorithm": entry.name}
            for name in (name for name in STATISTICS if name in quoted):
                theirs = f" ({_statistic(name, cell.paper[name])})" if name in cell.paper else ""
                record[STATISTICS[name]] = _statistic(name, ours.get(name, np.nan)) + theirs
            records.append(record)
    return _table(records, 3) if records else None


def failures(panels: list[Panel]) -> Table:
    """Each cell's runs that diverged or raised, with the first cause of each kind; errors first."""
    records = []
    for panel in panels:
        for entry in (*panel.entries, *panel.fresh):
            failed: Any = entry.runs[~entry.ok]
            for (status, _), runs in group(failed, lambda run: (run["status"], run["cause"].split(":")[0])).items():
                seeds = ", ".join(str(run["seed"]) for run in runs[:5]) + ", ..." * (len(runs) > 5)
                record = {
                    "Task": panel.title,
                    "Algorithm": entry.name,
                    "Status": status,
                    "First cause": runs[0]["cause"],
                }
                records.append(record | {"Seeds": seeds, "Runs": f"{len(runs):,}"})
    return _table(sorted(records, key=lambda record: record["Status"] != "error"), 5)


def census(panels: list[Panel]) -> str:
    """What became of every planned run."""
    entries = [entry for panel in panels for entry in panel.entries]
    fresh = [entry for panel in panels for entry in panel.fresh]
    everything = entries + fresh
    status = np.concatenate([entry.runs["status"] for entry in everything])
    planned = f"{counted(sum(len(entry.seeds) for entry in entries), 'run')} in {counted(len(entries), 'cell')}"
    if fresh:
        planned += f", and {sum(len(entry.seeds) for entry in fresh):,} on fresh seeds"
    words = {"ok": "ended well", "diverged": "diverged", "error": "raised an error"}
    fates = [f"{int((status == name).sum()):,} {word}" for name, word in words.items()]
    if missing := sum(entry.missing for entry in everything):
        fates.append(f"{missing:,} not run yet")
    return f"{planned}: {', '.join(fates)}."


def caveats(plan: Plan, panels: list[Panel]) -> list[str]:
    """What the reader must know before trusting any figure."""
    found = []
    if any(entry.missing for panel in panels for entry in panel.entries + panel.fresh):
        found.append("The sweep is unfinished: the figures cover only the runs stored so far.")
    if plan.overrides:
        found.append(f"Flags changed the study's conditions: {plan.overrides}.")
    return found
