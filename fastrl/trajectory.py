"""One greedy episode, step by step."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.agents.agent import MAX_SEED, Agent
from fastrl.agents.policy import Player
from fastrl.envs import Task
from fastrl.evaluation import task_for
from fastrl.kernels.random import EVALUATION


class Trajectory(NamedTuple):
    observations: np.ndarray
    """(steps + 1, observation size), flattened; the last is where the episode ended."""
    actions: np.ndarray
    """What the agent chose, as `act` gives it: before any action noise."""
    rewards: np.ndarray
    states: np.ndarray | None
    """(steps + 1, state_size) of a plant; None for a Python environment."""
    terminated: bool
    env: Task


def record(agent: Agent, episode: int = 0, seed: int = 0, *, env: Any = None) -> Trajectory:
    """Episode number `episode` of what `evaluate` plays with the same `seed` and `env`."""
    task, policy = task_for(agent, env), agent._policy()
    episode, seed = checks.integer("episode", episode, 0, 2**60), checks.integer("seed", seed, 0, MAX_SEED)
    observations, states, rewards = [], [], []
    with contextlib.closing(Player(task, 1)) as player:
        batch, state = player.simulator.batch, player.simulator.driver.state
        for _ in player.watch(policy, seed, EVALUATION, episode):
            observations.append(batch.observation[0].copy())
            rewards.append(batch.slots["reward"][0])
            if state is not None:
                states.append(state[0].copy())
    seen = np.array(observations)
    plant_states = np.array(states) if states else None
    ended = bool(batch.slots["terminated"][0])
    return Trajectory(seen, agent._act(seen[:-1], False), np.array(rewards[1:]), plant_states, ended, task)
