"""When a task with a reward threshold is solved: the greedy policy's mean over 100 episodes reaches it."""

import contextlib
import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from fastrl.agents.policy import Player, Policy
from fastrl.envs import Task
from fastrl.kernels.random import CHECK

EPISODES = 100
STAGES = (0, 3, 8, 20, 48, EPISODES)
HOPELESS = 2.0
"""A check is given up at a stage where the mean is this many standard errors short."""


def reaches_threshold(
    player: Player,
    policy: Policy,
    seed: int,
    steps: int,
    stages: tuple[int, ...],
    between: Callable[[], Any] | None = None,
) -> bool:
    """Each check has episodes of its own, named by `steps`: an unlucky first few must not end every one."""
    threshold = player.simulator.task.reward_threshold
    for first, stop in pairwise(stages):
        returns = player.play(policy, seed, CHECK + 2 * steps, range(first, stop), between)["total"].tolist()
        mean = sum(returns) / stop
        error = math.sqrt(sum((value - mean) ** 2 for value in returns) / (stop - 1) / stop)
        if mean + HOPELESS * error < threshold:
            return False
    return bool(mean >= threshold)


def full_check(task: Task, policy: Policy, seed: int, steps: int) -> bool:
    with contextlib.closing(Player(task, EPISODES)) as player:
        return reaches_threshold(player, policy, seed, steps, (0, EPISODES))


def next_check(steps: int, interval: int) -> int:
    """The first step after `steps` at which to check: every `interval`, then 16 to 32 times per doubling."""
    stride = interval << max(0, (steps // (16 * interval)).bit_length() - 1)
    return (steps // stride + 1) * stride
