"""Scoring a trained agent."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.agents.agent import MAX_SEED, Agent
from fastrl.agents.policy import Player
from fastrl.envs import Task, make
from fastrl.kernels.random import EVALUATION

MAX_EPISODES = 100_000_000


class Scores(NamedTuple):
    """An entry for each episode."""

    returns: np.ndarray
    lengths: np.ndarray
    survived: np.ndarray
    """Whether it reached the time limit without terminating."""


def task_for(agent: Agent, env: Any) -> Task:
    """The task that `env` stands for, by default the agent's own, if the agent can act in it."""
    if not isinstance(agent, Agent):
        raise TypeError(f"expected a fastrl agent, not {agent!r}")
    task = agent.env if env is None else make(env)
    agent.spaces.require_same(task.spaces, task.name)
    return task


def evaluate(
    agent: Agent,
    episodes: int = 100,
    seed: int = 0,
    *,
    env: Any = None,
    callback: Callable[[], Any] | None = None,
) -> Scores:
    """Play whole episodes with the greedy policy. The agent does not change.

    Args:
        seed: Episode k depends on this and on k alone, and shares no random numbers with any training run.
        env: Another task to play, with the same sizes of observation and action; by default the agent's own.
        callback: Called about every 10 ms. It may raise, to stop the call.
    """
    task = task_for(agent, env)
    episodes = checks.integer("episodes", episodes, 1, MAX_EPISODES)
    seed = checks.integer("seed", seed, 0, MAX_SEED)
    with contextlib.closing(Player(task, episodes)) as player:
        results = player.play(agent._policy(), seed, EVALUATION, range(episodes), callback)
    return Scores(results["total"].copy(), results["length"].copy(), results["survived"].copy())
