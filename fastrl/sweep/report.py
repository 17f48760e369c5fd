"""report.html and its figures, from the store alone."""

import base64
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from fastrl.files import replacing
from fastrl.sweep import comparisons, curves, figures, tables, wording
from fastrl.sweep.panels import Entry, Panel
from fastrl.sweep.plan import Plan, spell
from fastrl.sweep.store import Store

# A page stays readable, and quick to make, within these. The CSV files have everything.
MOST_PANELS, MOST_DRAWN_PANELS, MOST_ROWS, MOST_LINES, MOST_SETTINGS = 200, 24, 50, 12, 12
MOST_CURVES = 1000
"""A learning curve averages this many seeds at most."""

FIGURE_NAME = re.compile(r"(task|condition)\d+-[a-z0-9_-]+\.svg")


class Picture(NamedTuple):
    file: str
    caption: str
    svg: bytes

    @property
    def uri(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


def _picture(stem: str, caption: str, svg: bytes) -> Picture:
    return Picture(re.sub(r"[^a-z0-9_]+", "-", stem.lower())[:80] + ".svg", caption, svg)


def write_report(folder: Path, store: Store, plan: Plan, panels: list[Panel], versions: dict[str, str]) -> None:
    painter = figures.Painter(list(dict.fromkeys(cell.label for cell in plan.cells)))
    with figures.style():
        sections = [_section(number, panel, painter, store) for number, panel in enumerate(panels[:MOST_PANELS], 1)]
        conditions = list(_conditions(panels, painter))
    _write_figures(folder / "figures", conditions + [picture for part in sections for picture in part["pictures"]])
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fastrl.sweep", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template("report.html.jinja").render(
        plan=plan,
        census=tables.census(panels),
        caveats=tables.caveats(plan, panels),
        sections=sections,
        panel_count=len(panels),
        paper=tables.beside_paper(panels[:MOST_PANELS]),
        notes=tables.notes(panels),
        overall=comparisons.overall(panels[:MOST_PANELS]),
        conditions=conditions,
        failures=tables.failures(panels),
        versions=versions,
        most_rows=MOST_ROWS,
        most_drawn=MOST_DRAWN_PANELS,
        wording=wording,
    )
    with replacing(folder / "report.html") as draft:
        draft.write_text(page, "utf-8", "backslashreplace")


def _write_figures(folder: Path, pictures: list[Picture]) -> None:
    folder.mkdir(exist_ok=True)
    for old in folder.iterdir():
        if FIGURE_NAME.fullmatch(old.name):  # an earlier study's would pass for this one's
            old.unlink()
    for picture in pictures:
        with replacing(folder / picture.file) as draft:
            draft.write_bytes(picture.svg)


def _section(number: int, panel: Panel, painter: figures.Painter, store: Store) -> dict[str, Any]:
    verdict = comparisons.verdict(panel)
    picked = panel.is_fresh or len(panel.entries) > len(panel.standing)
    return {
        "number": number,
        "panel": panel,
        "verdict": verdict,
        "edges": comparisons.edges(panel),
        "standing": tables.ranking(panel, panel.standing[:MOST_ROWS], verdict.leads),
        "cells": tables.ranking(panel, panel.entries[:MOST_ROWS]) if picked else None,
        "setups": [(entry.name, _setup(entry, store)) for entry in panel.standing[:MOST_LINES]],
        "task": _task(panel, store),
        "pictures": list(_pictures(f"task{number}", panel, painter, store)) if number <= MOST_DRAWN_PANELS else [],
    }


def _setup(entry: Entry, store: Store) -> str:
    identity = store.identity(entry.cell.key)
    budget = {name: value for name, value in identity["protocol"].items() if value}
    return f"{identity['algo']}; {spell(budget)}; {spell(identity['config'])}"


def _task(panel: Panel, store: Store) -> str:
    task = store.identity(panel.cell.key)["task"]
    return spell(task["params"] | {name: value for name, value in task["options"].items() if value})


def _pictures(stem: str, panel: Panel, painter: figures.Painter, store: Store) -> Iterator[Picture]:
    entries = [entry for entry in panel.standing[:MOST_LINES] if entry.ok.any()]
    if not entries:
        return
    solved = any((entry.runs["solved_at"] > 0).any() for entry in entries)
    if solved or not panel.censored:
        caption = "A dot for each run; under the dots, their mean and its 95% interval."
        yield _picture(f"{stem}-scores", caption, painter.scores(panel, entries))
    if solved:
        for axis in dict.fromkeys(["episodes", panel.metric if panel.censored and panel.until_solved else "episodes"]):
            caption = f"Share of all runs solved within so many {axis}."
            yield _picture(f"{stem}-solved-by-{axis}", caption, painter.share_solved(panel, entries, axis))
    runs = {
        entry: [curves.unpack(blob) for _, blob in store.curves(entry.cell.key, entry.seeds[:MOST_CURVES]) if blob]
        for entry in entries
    }
    caption = "Mean over runs, with its 95% interval. A run that has stopped keeps its last value."
    if any(len(entry.seeds) > MOST_CURVES for entry in entries):
        caption += f" First {MOST_CURVES:,} seeds."
    axes = ["steps", "seconds"] if panel.cell.curves is None else panel.cell.curves
    for axis in axes:
        if any(points[-1, curves.COLUMNS.index(axis)] for own in runs.values() for points in own):
            yield _picture(f"{stem}-curve-by-{axis}", caption, painter.learning(panel, runs, axis))
    for name, responses in list(comparisons.sensitivities(panel).items())[:MOST_SETTINGS]:
        caption = f"Sensitivity to {name}: the best cell at each value, with its 95% interval."
        svg = painter.sensitivity(panel.title, panel, name, responses[:MOST_LINES])
        yield _picture(f"{stem}-sensitivity-{name}", caption, svg)


def _conditions(panels: list[Panel], painter: figures.Painter) -> Iterator[Picture]:
    for number, (panel, name, responses) in enumerate(comparisons.conditions(panels)[:MOST_DRAWN_PANELS], 1):
        title = ", ".join(filter(None, [panel.cell.env, panel.cell.grid]))
        caption = f"Each algorithm against {name}, with 95% intervals; averaged over the task's other swept settings."
        yield _picture(
            f"condition{number}-{name}", caption, painter.sensitivity(title, panel, name, responses[:MOST_LINES])
        )
