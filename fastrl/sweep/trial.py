"""One run: train, test, measure. Whatever goes wrong in it becomes its outcome."""

import contextlib
import json
import math
import time
import zlib
from collections.abc import Callable
from typing import Any

from fastrl.agents.history import History
from fastrl.errors import DivergedError
from fastrl.evaluation import evaluate
from fastrl.sweep import curves
from fastrl.sweep.measures import MEASURES, Trained
from fastrl.sweep.recipe import Recipe
from fastrl.sweep.store import Outcome

FINAL_UPDATES = 10
"""train_return is over this many updates, or episodes for a learner that does not update in batches."""
MAX_CAUSE = 2000


class Cancelled(BaseException):
    """The sweep is stopping: a run that it cuts short has no outcome."""


def perform(recipe: Recipe, seed: int, check: Callable[..., None]) -> Outcome:
    """`check` is called every few milliseconds, and may raise `Cancelled`."""
    agent = history = seconds = None
    fields: dict[str, Any] = {}
    start = time.perf_counter()
    with recipe.seeded(seed):
        try:
            agent = recipe.agent(seed)
            history, seconds = recipe.train(agent, check)
            fields = _test(recipe, agent, history, check)
        except (Exception, SystemExit) as error:
            diverged = isinstance(error, DivergedError)
            history = history or (error.history if isinstance(error, DivergedError) else None)
            cause = "\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
            fields = {"status": "diverged" if diverged else "error", "cause": _storable(cause)}
    if agent is not None:
        fields |= {"episodes": agent.episodes, "steps": agent.steps}
    if history is not None:
        fields |= _training(history)
    return Outcome(seed, seconds=time.perf_counter() - start if seconds is None else seconds, **fields)


def checksum(history: History) -> int:
    """It tells whether a replay went as the run did."""
    return zlib.crc32(history.returns.tobytes() + history.lengths.tobytes())


def warm_up(recipe: Recipe) -> None:
    """Compile what the recipe's runs need. It raises only if the plant or the agent cannot be made at all."""

    def cancel() -> None:
        raise Cancelled

    with recipe.seeded(0):
        agent = recipe.agent(0)
        with contextlib.suppress(Exception, SystemExit, Cancelled):  # a run will meet the same fault, and record it
            agent.learn(steps=0)
            evaluate(agent, 1, callback=cancel)


def _storable(cause: str) -> str:
    return cause[:MAX_CAUSE].encode(errors="backslashreplace").decode()


def _test(recipe: Recipe, agent: Any, history: History, check: Callable[..., None]) -> dict[str, Any]:
    protocol, solved = recipe.protocol, bool(history.solved)
    scores = evaluate(agent, protocol.eval_episodes, agent.seed, callback=check)
    fields: dict[str, Any] = {"solved": solved}
    for name, values in zip(("eval_return", "eval_length", "eval_survived"), scores):
        fields[name] = math.fsum(values.tolist()) / len(values)
    if solved and protocol.until_solved:
        fields["solved_at"] = agent.episodes
    elif solved and recipe.task.goal:
        fields["solved_at"] = int(history.survived.argmax()) + 1
    if protocol.measures:
        trained = Trained(agent, agent.seed)
        fields["measures"] = json.dumps({name: MEASURES[name].function(trained) for name in protocol.measures})
    return fields


def _training(history: History) -> dict[str, Any]:
    updates = history.diagnostics.get("steps", ())
    fields = {"updates": len(updates), "checksum": checksum(history), "curve": curves.thin(history)}
    if count := len(history.returns):
        if len(updates) > FINAL_UPDATES:
            first = min(int(history.steps.searchsorted(updates[-FINAL_UPDATES - 1], "right")), count - 1)
        else:
            first = 0 if len(updates) else -FINAL_UPDATES
        final = history.returns[first:].tolist()
        fields |= {"train_return": math.fsum(final) / len(final), "lowest_return": float(history.returns.min())}
    return fields
