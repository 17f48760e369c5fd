"""The bar that `learn(progress=True)` draws."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def progress_bar(agent: Any, steps: int | None, episodes: int | None) -> Iterator[Callable[[], None]]:
    """Yields the function that redraws it. It shows whichever budget is nearer its end."""
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    first_step, first_episode = agent.steps, agent.episodes
    columns = *Progress.get_default_columns()[1:], TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True)) as bar:
        line = bar.add_task("compiling", total=1.0 if steps or episodes else None)

        def redraw() -> None:
            taken, finished = agent.steps - first_step, agent.episodes - first_episode
            share = max(taken / steps if steps else 0.0, finished / episodes if episodes else 0.0)
            bar.update(line, completed=share, description=f"{taken:,} steps, {finished:,} episodes")

        yield redraw
        redraw()
