"""What the command prints when it is done."""

import sys

import rich.box
import rich.table
from rich.console import Console

from fastrl.sweep import comparisons, tables
from fastrl.sweep.plan import Plan, spell
from fastrl.sweep.results import Results
from fastrl.sweep.wording import counted

MOST_PANELS, MOST_FAILURES = 24, 5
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
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else PIPE_WIDTH)
    plan, panels = results.plan, results.panels[:MOST_PANELS]
    console.print(f"\n{plan.title}", style="bold")
    if paper := tables.beside_paper(panels):
        console.print(f"Ours, and in brackets the paper's{f': {plan.citation}' * bool(plan.citation)}.")
        console.print(_drawn(paper))
    else:
        console.print(_drawn(tables.brief(panels)))
        for panel in panels:
            verdict = comparisons.verdict(panel)
            if verdict.kind != "alone":
                console.print(
                    " ".join([f"{panel.title}: {verdict.headline}.", verdict.detail, *comparisons.edges(panel)])
                )
    for number, note in enumerate(tables.notes(panels), 1):
        console.print(f"[{number}] {note}")
    if len(results.panels) > len(panels):
        console.print(f"These are {len(panels)} of {len(results.panels):,} tasks; summary.csv has them all.")
    for task, name, status, cause, seeds, _ in tables.failures(results.panels).rows[:MOST_FAILURES]:
        console.print(f"{status}: {name} on {task}, seeds {seeds}: {cause}", style="red", soft_wrap=True)
    for line in (*tables.caveats(plan, results.panels), tables.census(results.panels)):
        console.print(line, soft_wrap=True)
    console.print(f"Report: {results.folder / 'report.html'}", soft_wrap=True)


def _drawn(table: tables.Table) -> rich.table.Table:
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(table.headings):
        words = index < table.text_columns
        longest = max(len(text) for text in (*heading.split(), *(row[index] for row in table.rows)))
        # In a narrow terminal words fold, and numbers stay whole.
        drawn.add_column(
            heading, justify="left" if words else "right", overflow="fold", width=None if words else longest
        )
    for row in table.rows:
        drawn.add_row(*row)
    return drawn
