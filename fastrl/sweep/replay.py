"""A stored run, trained again into an agent."""

import warnings
from pathlib import Path
from typing import Any

from fastrl.agents import Agent
from fastrl.sweep.errors import SweepError
from fastrl.sweep.plan import Cell
from fastrl.sweep.recipe import OBJECT, Recipe, differences, task_identity
from fastrl.sweep.sources import Finder
from fastrl.sweep.store import Outcome
from fastrl.sweep.trial import checksum


def replay(
    cell: Cell,
    identity: dict[str, Any],
    outcome: Outcome,
    live: Recipe | None,
    env: Any,
    objects: dict[str, Any],
    exact: bool,
) -> Agent:
    """`live` is the recipe that made the run, if this process has it."""

    def inexact(reason: str) -> None:
        message = f"the replay of cell {cell.number}, seed {outcome.seed} is not exact: {reason}"
        if exact:
            raise SweepError(f"{message}. To train it all the same, give --inexact, or exact=False")
        warnings.warn(message, stacklevel=4)

    if live and env is None:
        task = live.task
    elif env is None and cell.source is None:
        raise ValueError(f"{cell.env} was a Python object, which the store cannot hold; give it again as env")
    else:
        task = Finder().find(cell.source if env is None else env, Path()).make(cell.env_set)
    hyperparameters = (live.hyperparameters if live else cell.set) | objects
    for name, value in hyperparameters.items():
        if isinstance(value, str) and value.startswith(OBJECT):
            raise ValueError(f"{name} was a Python object, which the store cannot hold; give it again as {name}=...")
    recipe = Recipe(cell.algo, task, hyperparameters, cell.protocol, task_identity(task))
    if changed := differences(identity, recipe.identity):
        inexact(f"since the run, there is a change in {', '.join(changed)}")
    with recipe.seeded(outcome.seed):
        agent = recipe.agent(outcome.seed)
        history, _ = recipe.train(agent)
    if not changed and (agent.steps, checksum(history)) != (outcome.steps, outcome.checksum):
        inexact("its training went differently, so the plant, a library or the processor is not as it was")
    return agent
