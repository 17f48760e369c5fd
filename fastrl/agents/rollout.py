"""A rollout of a stochastic policy: how PPO, TRPO and LFA-NPG gather their data and weigh it."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastrl.envs.batch import DIVERGED, Batch, ended, halt, step
from fastrl.kernels import distributions
from fastrl.kernels.advantage import TERMINAL, estimate_advantages, moments
from fastrl.kernels.jit import Record, helper, large_helper
from fastrl.kernels.mlp import BLOCK, gather
from fastrl.kernels.random import normal, random
from fastrl.kernels.scaling import Scaler, standardize, track, widen
from fastrl.kernels.simd import LANES, Vector, lane, ramp, where

# The last columns of the table, after the scaled observation and the action.
LOG_PROBABILITY, ADVANTAGE, TARGET = -3, -2, -1

MAX_SEARCH, SEARCH_FADING = 4.0, 0.125
"""In doublings of the exploration hold; the second is per rollout."""

SETTLING_UPDATES = 12

PROGRESS = np.dtype(
    [
        ("filled", "i8"),  # steps in the rollout so far
        ("cuts", "i8"),  # rows past them, for the observations at which an episode was cut off
        ("updates", "i8"),
        ("stage", "i8"),  # of the update under way
        ("blank", "i8"),  # whether this rollout is part of the search, and found nothing
        ("search", "f8"),  # doublings of the exploration hold; below 0 once the reward has been found
        ("value_mean", "f8"),  # V = value_mean + value_scale * the critic's output
        ("value_scale", "f8"),
        ("advantage_scale", "f8"),  # LFA-NPG's fading record of the advantages' deviation
    ]
)


class Rollout(NamedTuple):
    """Row t * n_envs + e is step t of environment e."""

    progress: Record
    observations: np.ndarray  # before scaling
    table: np.ndarray  # float32: what an update needs of each step, side by side
    rewards: np.ndarray
    successors: np.ndarray  # the row of the next observation, or TERMINAL
    values: np.ndarray
    advantages: np.ndarray
    in_order: np.ndarray  # 0, 1, 2, ...
    noise: np.ndarray  # (n_envs, action_size): each environment's current exploration draw, or NaN

    def arrays(self) -> dict[str, np.ndarray]:
        names = "observations", "table", "rewards", "successors", "noise"
        return {f"rollout.{name}": getattr(self, name) for name in names} | {"progress": self.progress.base}


def new_rollout(n_envs: int, n_steps: int, inputs: int, action_size: int) -> Rollout:
    size = n_envs * n_steps
    return Rollout(
        np.array([(0, 0, 0, 0, 0, 0.0, 0.0, 1.0, 0.0)], PROGRESS)[0],
        np.zeros((2 * size, inputs)),
        np.zeros((2 * size, inputs + action_size + 3), np.float32),
        np.zeros(size),
        np.full(size, TERMINAL),
        np.zeros(2 * size),
        np.zeros(size),
        np.arange(2 * size),
        np.full((n_envs, action_size), np.nan, np.float32),
    )


@helper
def encode(actor: Any, observation: np.ndarray, row: np.ndarray) -> None:
    """What the scaler is to see of an observation: all of it, unless the actor has features of its own."""
    for i in range(len(row)):
        row[i] = observation[i]


@helper
def predict(actor: Any, samples: int) -> None:
    """From the scaled observations in `actor.block` to the distribution in `actor.outputs`."""
    raise NotImplementedError


@helper
def present(k: int, samples: int, value: float) -> Vector:
    """`value` for the columns from k on that hold a sample, and 0 for the padding."""
    return where(ramp(LANES) < samples - k, value, 0.0)


@helper
def _take_in(rollout: Rollout, actor: Any, scaler: Scaler, observation: np.ndarray, row: int) -> None:
    encode(actor, observation, rollout.observations[row])
    standardize(scaler, rollout.observations[row], rollout.table[row])


@helper
def choose(batch: Batch, rollout: Rollout, actor: Any, scaler: Scaler, stream: Record, hold: float) -> None:
    """Sample an action for every environment into the next rows of the table.

    An exploration draw is kept for `hold` steps on average.
    """
    table, noise, block, inputs = rollout.table, rollout.noise, actor.block, rollout.observations.shape[1]
    actions = block[inputs:]
    for first in range(0, len(noise), BLOCK):
        samples, start = min(BLOCK, len(noise) - first), rollout.progress.filled + first
        for k in range(samples):
            _take_in(rollout, actor, scaler, batch.observation[first + k], start + k)
            if hold == 1.0 or math.isnan(noise[first + k, 0]) or random(stream) * hold < 1.0:
                for j in range(noise.shape[1]):
                    noise[first + k, j] = random(stream) if actor.discrete else normal(stream)
            for j in range(noise.shape[1]):
                table[start + k, inputs + j] = noise[first + k, j]
        gather(table, rollout.in_order, start, samples, block[:LOG_PROBABILITY])
        predict(actor, samples)
        for k in range(0, samples, LANES):
            distributions.sample(actor.discrete, actor.outputs, actions, k)
            likelihood = distributions.log_probability(actor.discrete, actor.outputs, actions, k)
            for i in range(min(LANES, samples - k)):
                if not math.isfinite(lane(likelihood, i)):
                    halt(batch.frame, 0, DIVERGED)
                table[start + k + i, LOG_PROBABILITY] = lane(likelihood, i)
                for j in range(noise.shape[1]):
                    table[start + k + i, inputs + j] = actions[j, k + i]


@helper
def collect(batch: Batch, rollout: Rollout, actor: Any, scaler: Scaler, stream: Record, hold: float) -> None:
    """Add one step of every environment. The plant gets the clipped action, and the table keeps the sample."""
    progress, count, size = rollout.progress, len(batch.slots), len(rollout.rewards)
    first = progress.filled
    choose(batch, rollout, actor, scaler, stream, hold)
    step(batch, rollout.table[first:], rollout.observations.shape[1])
    for env in range(count):
        slot, following = batch.slots[env], first + env + count
        if slot.terminated:
            following = TERMINAL
        elif slot.truncated or following >= size:
            following = size + progress.cuts
            _take_in(rollout, actor, scaler, batch.last[env] if slot.truncated else batch.observation[env], following)
            progress.cuts += 1
        if ended(slot):
            rollout.noise[env, 0] = math.nan
        rollout.rewards[first + env], rollout.successors[first + env] = slot.reward, following
    progress.filled += count


@helper
def exploration_hold(rollout: Rollout, config: Record) -> float:
    """The setting if there is one; else 1, or more while a sparse reward has yet to be found."""
    return config.exploration_hold if config.exploration_hold else math.pow(2.0, max(rollout.progress.search, 0.0))


@helper
def adjust_search(rollout: Rollout) -> None:
    """A rollout with one reward throughout and no ending teaches nothing, so the next explores farther.

    As the reward is found the search fades, and once it has faded it is over: a policy that has stopped
    failing makes such rollouts too.
    """
    progress = rollout.progress
    blank = progress.search >= 0.0
    if blank:
        for row in range(len(rollout.rewards)):
            blank &= rollout.rewards[row] == rollout.rewards[0] and rollout.successors[row] != TERMINAL
        progress.search = min(progress.search + 1.0, MAX_SEARCH) if blank else progress.search - SEARCH_FADING
    progress.blank = blank


@large_helper
def rescale(rollout: Rollout, scaler: Scaler, table_too: bool) -> None:
    """Bring the rollout's observations into the scaling.

    After the first updates it only widens. As a good policy's states crowd together, a scaling that
    followed them would keep changing that policy.
    """
    for row in range(len(rollout.rewards)):
        track(scaler, rollout.observations[row])
    widen(scaler, 0.0 if rollout.progress.updates < SETTLING_UPDATES else 1.05)
    if table_too:
        for row in range(len(rollout.rewards) + rollout.progress.cuts):
            standardize(scaler, rollout.observations[row], rollout.table[row])


@helper
def weigh(rollout: Rollout, config: Record) -> tuple[float, float, float]:
    """From `values`, put standardised advantages in the table, and leave the lambda-returns in `values`.

    Returns their mean and standard deviation, and the share of their variance that the values explained.
    """
    advantages, values = rollout.advantages, rollout.values
    estimate_advantages(rollout.rewards, values, rollout.successors, config.gamma, config.gae_lambda, advantages)
    mean, deviation = moments(advantages)
    # A blank rollout's advantages are all the critic's error; following them would end the exploration.
    gain = 1.0 / deviation if deviation > 1e-12 * abs(mean) + 1e-300 and not rollout.progress.blank else 0.0
    for row in range(len(advantages)):
        rollout.table[row, ADVANTAGE] = (advantages[row] - mean) * gain
        values[row] += advantages[row]
    center, spread = moments(values[: len(advantages)])
    return center, spread, 1.0 - (deviation / spread) * (deviation / spread) if spread > 0.0 else math.nan
