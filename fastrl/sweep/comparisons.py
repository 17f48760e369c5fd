"""What the runs say: who won and how surely, how each setting mattered, and who did best across tasks."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastrl.sweep import statistics
from fastrl.sweep.panels import Entry, Panel, group, varying
from fastrl.sweep.plan import show
from fastrl.sweep.statistics import Interval
from fastrl.sweep.wording import bounds, counted, number, percent

FEWEST_SEEDS = 5
"""No winner is called clear on fewer."""
GRID_VALUES = 12
"""A setting with more values than this is taken to be drawn at random."""
EDGE_SHARE = 0.05
"""Of the values drawn for a setting, this share at each end is its edge."""
MOST_POOLED_SEEDS = 1000


class Verdict(NamedTuple):
    kind: str
    """"clear", "close", "alone" (nothing to compare) or "none" (no result to speak of)."""
    headline: str
    detail: str
    leads: list[Interval]
    """The leader's lead over each of the others in the panel's standing."""


def lead(panel: Panel, first: Entry, second: Entry, level: float) -> tuple[Interval, int]:
    """How much better `first` scored than `second` on the same seeds, and on how many."""
    _, mine, theirs = np.intersect1d(first.runs["seed"], second.runs["seed"], True, return_indices=True)
    return statistics.mean_interval(panel.sign * (first.scores[mine] - second.scores[theirs]), level), len(mine)


def verdict(panel: Panel) -> Verdict:
    leader, *others = panel.standing
    # The leader was chosen by looking, so the intervals must hold for every pair at once (Bonferroni).
    level = 1 - (1 - statistics.LEVEL) / max(1, math.comb(len(panel.standing), 2))
    paired = [lead(panel, leader, other, level) for other in others]
    leads = [interval for interval, _ in paired]
    if not any(entry.ok.any() for entry in panel.standing):
        return Verdict("none", "No result", "No run has ended well.", leads)
    if panel.censored and not any(entry.runs["solved"].any() for entry in panel.standing):
        return Verdict("none", "Not solved", "No run solved the task within its budget.", leads)
    seeds = "fresh seed" if panel.is_fresh else "seed"
    detail = f"Mean {panel.metric_title} {number(leader.interval.estimate)}"
    if not others:
        detail += f"{_interval(leader.interval)} on {counted(len(leader.runs), seeds)}."
        return Verdict("alone", leader.name, detail + _shortfalls(panel, leader), [])
    # The leader itself, under another rule for stopping, would be an empty comparison to quote.
    learner = leader.cell.algo, leader.cell.set
    place = next((n for n, other in enumerate(others) if (other.cell.algo, other.cell.set) != learner), 0)
    (margin, count), second = paired[place], others[place]
    detail += f", against {number(second.interval.estimate)} for {second.name}"
    if count:
        detail += f": better by {number(margin.estimate)}{_interval(margin)} on {counted(count, f'paired {seeds}')}"
    detail += f".{_shortfalls(panel, leader, second)}"
    if min(count for _, count in paired) < FEWEST_SEEDS:
        return Verdict("close", f"Too few seeds to tell: {leader.name} leads", detail, leads)
    if rivals := [other.name for other, interval in zip(others, leads) if not interval.low > 0]:
        state = "is within chance of" if leads[0].estimate else "ties with"
        return Verdict("close", f"No clear winner: {leader.name} {state} {', '.join(rivals)}", detail, leads)
    return Verdict("clear", f"{leader.name} wins", detail, leads)


def _shortfalls(panel: Panel, *quoted: Entry) -> str:
    """What a mean alone would hide."""
    entries, text = [entry for entry in quoted if len(entry.runs)], ""
    if panel.cell.solvable and not all(entry.runs["solved"].all() for entry in entries):
        text += f" Solved: {' against '.join(percent(entry.runs['solved'].mean()) for entry in entries)}."
    if any(entry.failed for entry in entries):
        text += f" Diverged or raised: {' against '.join(percent((~entry.ok).mean()) for entry in entries)}."
    return text


def _interval(interval: Interval) -> str:
    return f" (95% interval {bounds(interval)})" if math.isfinite(interval.low) else ""


class Response(NamedTuple):
    """One algorithm's score against one setting."""

    label: str
    values: list[Any]
    scores: list[Interval]


def is_numeric(values: list[Any]) -> bool:
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)


def _by_value(items: list[tuple[Any, Entry]]) -> list[tuple[Any, list[Entry]]]:
    ordered = sorted(items, key=lambda item: item[0] if is_numeric([item[0]]) else math.inf)
    groups = group(ordered, lambda item: repr(item[0])).values()
    return [(same[0][0], [entry for _, entry in same]) for same in groups]


def sensitivities(panel: Panel) -> dict[str, list[Response]]:
    """For each swept hyperparameter: the best cell's score at each of its values."""
    found: dict[str, list[Response]] = {}
    rank = {entry: place for place, entry in enumerate(panel.entries)}
    in_order = sorted(panel.entries, key=lambda entry: entry.cell.number)
    for label, family in group(in_order, lambda entry: entry.cell.label).items():
        for name in dict.fromkeys(name for entry in family for name in entry.tuned):
            groups = _by_value([(entry.tuned[name], entry) for entry in family if name in entry.tuned])
            scores = [min(entries, key=rank.__getitem__).interval for _, entries in groups]
            found.setdefault(name, []).append(Response(label, [value for value, _ in groups], scores))
    return found


def edges(panel: Panel) -> str:
    """A warning that names each setting whose best value is the lowest or the highest tried; "" if none is."""
    found = []
    for label, family in group(panel.entries, lambda entry: entry.cell.label).items():
        best = family[0]
        tied = [entry for entry in family if entry.interval.estimate == best.interval.estimate]
        for name, value in best.tuned.items():
            values = [entry.tuned[name] for entry in family if name in entry.tuned]
            decided = tied and all(entry.tuned.get(name) == value for entry in tied)
            if name in best.cell.set and is_numeric(values) and decided and len(values := sorted(set(values))) > 1:
                margin = int(EDGE_SHARE * len(values)) + 1 if len(values) > GRID_VALUES else 1
                for side, end in (("low", values[:margin]), ("high", values[-margin:])):
                    found += [f"{label} {name}={show(value)} ({side})"] * (value in end)
    return f"Best at the edge of the values tried, so look beyond: {', '.join(found)}." if found else ""


class Condition(NamedTuple):
    """Each algorithm's score against one setting of a task."""

    panel: Panel
    """The first of those that it covers."""
    name: str
    responses: list[Response]


def conditions(panels: list[Panel]) -> list[Condition]:
    """Each algorithm is at its best cell, and the task's other swept settings are averaged over."""
    found = []
    for related in group(panels, lambda panel: (panel.cell.grid, panel.cell.env, panel.metric)).values():
        standing = [entry for panel in related for entry in _best_of_each(panel)]
        for name in varying([panel.cell.env_set for panel in related]):
            responses = []
            for label, entries in group(standing, lambda entry: entry.cell.label).items():
                groups = _by_value(
                    [(entry.cell.env_set[name], entry) for entry in entries if name in entry.cell.env_set]
                )
                scores = [
                    statistics.mean_interval(_side_by_side(same).mean(axis=1)) if len(same) > 1 else same[0].interval
                    for _, same in groups
                ]
                responses.append(Response(label, [value for value, _ in groups], scores))
            found.append(Condition(related[0], name, responses))
    return found


def _best_of_each(panel: Panel) -> list[Entry]:
    return [family[0] for family in group(panel.standing, lambda entry: entry.cell.label).values()]


def _side_by_side(entries: list[Entry]) -> np.ndarray:
    """A row for each seed and a column for each entry, cut to the shortest."""
    count = min(len(entry.scores) for entry in entries)
    return np.column_stack([entry.scores[:count] for entry in entries])


def overall(panels: list[Panel]) -> tuple[dict[str, Interval], int]:
    """The interquartile mean across panels of each algorithm that ran in all, and the number of panels.

    Scores are first scaled so that a panel's worst run has 0 and its best 1. Panels where all tie are left out.
    """
    spans = {}
    for panel in panels:
        scores = panel.sign * np.concatenate([entry.scores for entry in _best_of_each(panel)])
        if len(scores) and scores.max() > scores.min():
            spans[panel] = scores.min(), np.ptp(scores)
    if len(spans) < 2:
        return {}, 0
    ran = [{entry.cell.label: entry for entry in _best_of_each(panel) if len(entry.runs)} for panel in spans]
    labels = functools.reduce(lambda kept, here: [label for label in kept if label in here], ran, list(ran[0]))
    signs, (worst, width) = [panel.sign for panel in spans], np.transpose(list(spans.values()))
    tables = {label: _side_by_side([here[label] for here in ran])[:MOST_POOLED_SEEDS] for label in labels}
    if len(tables) < 2:
        return {}, 0
    results = {
        label: statistics.interquartile_interval((table * signs - worst) / width) for label, table in tables.items()
    }
    return dict(sorted(results.items(), key=lambda item: -item[1].estimate)), len(spans)
