"""The report's figures, as SVG. They use no pyplot state, so that a caller's own figures are left alone."""

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from fastrl.sweep import curves, statistics
from fastrl.sweep.comparisons import GRID_VALUES, Response, is_numeric
from fastrl.sweep.panels import Entry, Panel
from fastrl.sweep.plan import show

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#882255")
"""After Okabe and Ito: told apart by most colour-blind readers."""
DASHES = ("-", "--", ":", "-.")
WIDTH, PLOT_HEIGHT, LINE_HEIGHT = 4.2, 2.2, 0.17  # inches
CURVE_POINTS = 100
MOST_DOTS = 200
LOG_RATIO = 10
"""An axis is logarithmic when what it compares differs by more than this factor."""

STYLE: Any = {
    "text.parse_math": False,  # a user's $ is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "fastrl",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
}
AXIS_TITLES = {"steps": "environment steps", "seconds": "seconds of training", "updates": "iterations (updates)"}


@contextlib.contextmanager
def style() -> Iterator[None]:
    """The context in which to draw."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
        yield


class Painter:
    """It gives each algorithm one colour in all the figures of a report."""

    def __init__(self, labels: list[str]) -> None:
        self._order = {label: index for index, label in enumerate(labels)}

    def _pen(self, label: str, repeat: int = 0) -> dict[str, Any]:
        turn, colour = divmod(self._order[label] + repeat, len(COLOURS))
        return {"color": COLOURS[colour], "linestyle": DASHES[turn % len(DASHES)]}

    def _pens(self, entries: list[Entry]) -> list[dict[str, Any]]:
        labels = [entry.cell.label for entry in entries]
        return [self._pen(label, labels[:index].count(label)) for index, label in enumerate(labels)]

    def scores(self, panel: Panel, entries: list[Entry]) -> bytes:
        """Each run as a dot, and beneath the dots their mean in its interval."""
        axes = _axes(panel.title, [], left=0.2, height=max(PLOT_HEIGHT, 0.8 * len(entries)))
        for row, (entry, pen) in enumerate(zip(entries, self._pens(entries))):
            picks = np.linspace(0, len(entry.scores) - 1, min(len(entry.scores), MOST_DOTS)).round().astype(int)
            dots = np.sort(entry.scores)[picks]  # evenly through the ranks, with both extremes
            heights = row - 0.3 * np.random.default_rng(0).random(len(dots))
            axes.plot(dots, heights, "o", color=pen["color"], alpha=0.6, markersize=3.5, markeredgewidth=0)
            mean, low, high = entry.interval
            axes.plot([low, high], [row + 0.15] * 2, color="black", linewidth=2, solid_capstyle="butt")
            axes.plot([mean], [row + 0.15], "D", color="black", markerfacecolor="white", markersize=5)
            axes.text(0.0, row - 0.4, _legend_text(entry.name), transform=axes.get_yaxis_transform())
        axes.set_ylim(len(entries) - 0.6, -0.75)
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
        _label_x(axes, _score_title(panel))
        return _svg(axes)

    def share_solved(self, panel: Panel, entries: list[Entry], axis: str) -> bytes:
        """Runs that never solve stay in the count, so a line ends below 100% if there are any."""
        axes, lines, firsts = _axes(panel.title, [entry.name for entry in entries]), [], []
        for entry, pen in zip(entries, self._pens(entries)):
            runs = entry.runs
            when = np.sort(runs["solved_at" if axis == "episodes" else axis][np.isfinite(runs["solved_at"])])
            end = max(runs[axis].max(initial=0), getattr(entry.cell.protocol, axis, None) or 0)
            ranks = np.unique(np.linspace(0, len(when) - 1, min(len(when), 1000)).round().astype(int))
            shares = np.append(ranks + 1, len(when)) / max(len(runs), 1)
            lines += axes.step([0, *when[ranks], end], [0, *shares], where="post", **pen)
            firsts += [(when[0], when[len(when) // 2], end)] if len(when) else []
        if firsts and max(end for *_, end in firsts) > LOG_RATIO * min(median for _, median, _ in firsts):
            _logarithmic(axes)
            axes.set_xlim(left=0.7 * min(first for first, *_ in firsts))
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1.0))
        axes.set_ylabel("share of runs solved")
        _label_x(axes, AXIS_TITLES.get(axis, axis))
        return _svg(axes, lines, [entry.name for entry in entries])

    def learning(self, panel: Panel, runs: dict[Entry, list[np.ndarray]], axis: str) -> bytes:
        """The mean of the runs' curves, in its interval."""
        cell, column = panel.cell, curves.COLUMNS.index(axis)
        quantity, title, unit = "return", "training return", 1.0
        if cell.survival:
            title = "balance time (s)" if cell.step_seconds else "episode length (steps)"
            quantity, unit = "length", cell.step_seconds or 1.0
        ends = {entry: max((points[-1, column] for points in own), default=0.0) for entry, own in runs.items()}
        drawn = {entry: pen for entry, pen in zip(runs, self._pens(list(runs))) if ends[entry] > 0}
        axes, lines = _axes(panel.title, [entry.name for entry in drawn]), []
        for entry, pen in drawn.items():
            stride = ends[entry] / CURVE_POINTS if axis == "seconds" else math.ceil(ends[entry] / CURVE_POINTS)
            edges = np.linspace(0, ends[entry], round(ends[entry] / stride) + 1)
            table = unit * np.array([curves.resample(points, axis, quantity, edges) for points in runs[entry]])
            mean, reach = statistics.mean_band(table)
            lines += axes.plot(edges[1:], mean, linewidth=1.4, marker="o" * (len(mean) == 1), **pen)
            band = np.clip([mean - reach, mean + reach], table.min(), table.max())  # no negative lengths
            axes.fill_between(edges[1:], *band, color=pen["color"], alpha=0.2, linewidth=0)
        if max(ends.values()) > LOG_RATIO * min(ends[entry] for entry in drawn):
            _logarithmic(axes)
        axes.set_ylabel(title)
        _label_x(axes, AXIS_TITLES.get(axis, axis))
        return _svg(axes, lines, [entry.name for entry in drawn])

    def sensitivity(self, title: str, panel: Panel, name: str, responses: list[Response]) -> bytes:
        axes, lines = _axes(title, [response.label for response in responses]), []
        values = [value for response in responses for value in response.values]
        numeric = is_numeric(values)
        names = {text: index for index, text in enumerate(dict.fromkeys(map(show, values)))}
        for response in responses:
            positions = response.values if numeric else [names[show(value)] for value in response.values]
            mean, low, high = np.reshape(response.scores, (-1, 3)).T
            pen, sampled = self._pen(response.label), len(positions) > GRID_VALUES
            if sampled or not numeric:
                pen["linestyle"] = "none"
            lines += axes.plot(positions, mean, marker="o", markersize=4, **pen)
            axes.vlines(positions, low, high, color=pen["color"], alpha=0.25 if sampled else 0.7)
        if numeric and min(values) > 0 and max(values) > LOG_RATIO * min(values):
            _logarithmic(axes)
        axes.set_ylabel(_score_title(panel).replace(" (", "\n("))
        axes.set_xlabel(name)
        if not numeric:
            axes.set_xticks(range(len(names)), [_wrap(text, max(6, 42 // len(names)), 1) for text in names])
            axes.set_xlim(-0.5, len(names) - 0.5)
        elif len(set(values)) <= 6:
            axes.set_xticks(sorted(set(values)), [show(value) for value in sorted(set(values))])
        return _svg(axes, lines, [response.label for response in responses])


def _score_title(panel: Panel) -> str:
    return f"{panel.metric_title} ({'higher' if panel.sign > 0 else 'lower'} is better)"


def _wrap(text: str, width: int, lines: int) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)  # XML bars control characters
    return textwrap.fill(printable, width, max_lines=lines, placeholder="...", break_on_hyphens=False)


def _legend_text(name: str) -> str:
    return _wrap(name, 50, 2)


def _axes(title: str, legend: list[str], left: float = 0.8, height: float = PLOT_HEIGHT) -> Axes:
    """Margins are fixed, in inches: matplotlib's automatic layout would double the time to draw."""
    legend_lines = sum(len(_legend_text(name).splitlines()) for name in legend)
    top, bottom = 0.45, 0.5 + LINE_HEIGHT * (legend_lines + 0.5 * bool(legend_lines))
    total = top + height + bottom
    figure = Figure((WIDTH, total))
    figure.text(0.02, 1 - 0.05 / total, _wrap(title, 56, 2), va="top", color="#444444")
    return figure.add_axes((left / WIDTH, bottom / total, (WIDTH - left - 0.25) / WIDTH, height / total))


def _logarithmic(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.xaxis.set_major_formatter("{x:g}")  # the default is in TeX, which STYLE turns off


def _label_x(axes: Axes, title: str) -> None:
    axes.set_xlabel(title)
    if axes.get_xscale() == "linear":
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    if 1e4 <= axes.get_xlim()[1] < 1e15:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _svg(axes: Axes, lines: list[Any] | None = None, names: list[str] | None = None) -> bytes:
    figure: Any = axes.figure
    if lines and names:
        texts = list(map(_legend_text, names))
        figure.legend(lines, texts, loc="lower left", borderaxespad=0.2, labelspacing=0.25, bbox_to_anchor=(0.02, 0))
    output = io.BytesIO()
    figure.savefig(output, format="svg", metadata={"Date": None, "Creator": None})
    return output.getvalue()
