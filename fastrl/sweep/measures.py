"""Extra numbers about a trained agent, which a study asks for by name. For each, lower is better."""

import contextlib
import functools
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

VISITED_STEPS, KEPT_EVERY = 1000, 4
GRID_POINTS = 2001
"""In all, however many dimensions the action has; but never fewer than three to a dimension."""
MAX_GRID_DIMENSIONS = 8


class Trained:
    """An agent, and what the measures of one run share."""

    def __init__(self, agent: Any, seed: int) -> None:
        self.agent, self.seed = agent, seed

    @functools.cached_property
    def observations(self) -> list[Any]:
        """A sample of what the greedy policy sees."""
        seen = []
        with contextlib.closing(self.agent.env.to_gymnasium()) as env:
            observation, _ = env.reset(seed=self.seed)
            for _ in range(VISITED_STEPS):
                seen.append(observation)
                observation, _, terminated, truncated, _ = env.step(self.agent.act(observation))
                if terminated or truncated:
                    observation, _ = env.reset()
        return seen[::KEPT_EVERY]


def action_seconds(trained: Trained) -> float:
    """The time for one action, from the quickest of five calls of `act` on a batch."""
    batch: Any = trained.observations
    if trained.agent.spaces.observation_shape is not None:
        batch = np.array(batch)
    return min(timeit.repeat(lambda: trained.agent.act(batch), number=1, repeat=5)) / len(batch)


def q_given_away(trained: Trained) -> float:
    """The mean of how far Q at the chosen action falls short of the best Q on a fine grid."""
    agent, spaces = trained.agent, trained.agent.spaces
    points = max(3, round(GRID_POINTS ** (1 / spaces.action_size)))
    mesh = np.meshgrid(*np.linspace(spaces.bounds[0], spaces.bounds[1], points).T)
    grid = np.stack(mesh, axis=-1).reshape(-1, *spaces.action_shape)
    best = np.array([agent.q_value(observation, grid).max() for observation in trained.observations])
    chosen = agent.q_value(trained.observations, agent.act(trained.observations))
    return float(np.maximum(best - chosen, 0.0).mean())


class Measure(NamedTuple):
    function: Callable[[Trained], float]
    title: str
    applies: Callable[[Any, Any], bool]
    """Whether it has a meaning for an algorithm's class on a task."""


MEASURES = {
    "action_seconds": Measure(action_seconds, "seconds per action", lambda kind, task: True),
    "q_given_away": Measure(
        q_given_away,
        "Q given away",
        lambda kind, task: hasattr(kind, "q_value") and task.spaces.action_size <= MAX_GRID_DIMENSIONS,
    ),
}
