"""What the command prints when it is done."""

import functools
import sys

import rich.table
from rich.cells import cell_len
from rich.console import Console

from fastrl.sweep import comparisons, tables
from fastrl.sweep.panels import group
from fastrl.sweep.plan import Plan, spell
from fastrl.sweep.results import Results
from fastrl.sweep.wording import counted

MOST_PANELS, MOST_CAUSES = 24, 3
PIPE_WIDTH = 160


def print_plan(plan: Plan) -> None:
    """A line for each cell."""
    for cell in plan.cells:
        budget = {name: value for name, value in cell.protocol._asdict().items() if value and name != "eval_episodes"}
        if budget["successes"] == 1:
            del budget["successes"]
        seeds = f"seeds {cell.seed_range[0]} to {cell.seed_range[-1]}"
        print(
            " | ".join(
                filter(
                    None,
                    [f"{cell.number:>4}", cell.label, spell(cell.set), cell.env, cell.conditions, spell(budget), seeds],
                )
            )
        )
    print(f"{counted(len(plan.cells), 'cell')}, {counted(sum(cell.seeds for cell in plan.cells), 'run')}")


def print_results(results: Results) -> None:
    on_screen = sys.stdout.isatty()
    console = Console(markup=False, highlight=False, emoji=False, width=None if on_screen else PIPE_WIDTH)
    say = functools.partial(console.print, soft_wrap=not on_screen)
    plan, panels = results.plan, results.panels[:MOST_PANELS]
    say(f"\n{plan.title}", style="bold")
    if paper := tables.beside_paper(panels):
        say(f"Ours, and in brackets the paper's{f': {plan.citation}' * bool(plan.citation)}.")
        _print_table(console, paper)
    if unquoted := [panel for panel in panels if panel not in tables.quoting(panels)]:
        _print_table(console, tables.brief(unquoted))
    for panel in unquoted:
        verdict = comparisons.verdict(panel)
        if verdict.kind != "alone":
            say(f"{panel.title}: {verdict.headline}", style="bold")
            say(" ".join([verdict.detail, comparisons.edges(panel)]).rstrip())
    for number, note in enumerate(tables.notes(panels), 1):
        say(f"[{number}] {note}")
    if len(results.panels) > len(panels):
        say(f"These are {len(panels)} of {len(results.panels):,} tasks; summary.csv has them all.")
    causes = group(tables.failures(results.panels).rows, lambda row: row[3])
    for (task, name, _, cause, seeds, _), *others in list(causes.values())[:MOST_CAUSES]:
        more = f" and in {counted(len(others), 'other cell')}" * bool(others)
        say(f"{name} on {task} (seeds {seeds}){more}: {cause}", style="red")
    for line in (*tables.caveats(plan, results.panels), tables.census(results.panels)):
        say(line)
    console.print(f"Report: {results.folder / 'report.html'}", soft_wrap=True)


def _print_table(console: Console, table: tables.Table) -> None:
    """The first two columns head each group of rows, so that the rest fit in 80 characters."""
    headings, *rows = (row[2:] for row in (table.headings, *table.rows))
    widths = [max(map(cell_len, (*heading.split(), *texts))) for heading, *texts in zip(headings, *rows)]
    widths[0] = max(10, min(widths[0], console.width - sum(widths[1:]) - 2 * len(widths)))

    def print_row(texts: list[str], style: str = "") -> None:
        line = rich.table.Table.grid(padding=(0, 0, 0, 2), collapse_padding=False, pad_edge=True)
        line.add_column(width=widths[0], overflow="fold", vertical="bottom")
        for width in widths[1:]:
            line.add_column(width=width, justify="right", vertical="bottom")
        line.add_row(*texts, style=style)
        console.print(line)

    console.print()
    print_row(headings, "bold")
    for full, row in zip(table.rows, rows):
        if full[0]:
            console.print(", ".join(filter(None, full[:2])), style="cyan")
        print_row(row)
    console.print()
