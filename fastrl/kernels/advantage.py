"""Generalised advantage estimation (Schulman et al. 2016)."""

import math

import numpy as np

from fastrl.kernels.jit import helper, large_helper

TERMINAL = -1
"""The successor of a step that ended its episode for good."""


@helper
def estimate_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    successors: np.ndarray,
    gamma: float,
    gae_lambda: float,
    advantages: np.ndarray,
) -> None:
    """A_t = r_t + gamma V(s') - V(s_t) + gamma lambda A_(t+1).

    successors[t] is where s' is in `values`. If that is past the steps, s' is where a time limit or the
    rollout cut the episode off: its value still counts, but the trace stops.
    """
    for t in range(len(rewards) - 1, -1, -1):
        following = successors[t]
        advantage = rewards[t] - values[t]
        if following != TERMINAL:
            advantage += gamma * values[following]
            if following < len(rewards):
                advantage += gamma * gae_lambda * advantages[following]
        advantages[t] = advantage


@large_helper
def moments(values: np.ndarray) -> tuple[float, float]:
    """The mean and the standard deviation."""
    first, sums, squares = values[0], 0.0, 0.0
    for i in range(len(values)):
        sums += values[i] - first
        squares += (values[i] - first) * (values[i] - first)
    shift = sums / len(values)
    return first + shift, math.sqrt(max(squares / len(values) - shift * shift, 0.0))
