"""The MLP actor and the MLP critic of PPO and TRPO."""

import dataclasses
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.agents.config import layers, positive, setting
from fastrl.agents.on_policy import Loop, OnPolicyAgent, OnPolicyConfig, act_greedily
from fastrl.agents.policy import greedy
from fastrl.agents.rollout import TARGET, predict, present, weigh
from fastrl.envs import Task
from fastrl.kernels import distributions
from fastrl.kernels.advantage import moments
from fastrl.kernels.jit import Record, helper, implements, kernel, large_helper
from fastrl.kernels.linalg import data_matrix
from fastrl.kernels.mlp import BLOCK, MLP, activations, backward, draw_hidden_weights, forward, gather, plan, whole
from fastrl.kernels.random import below
from fastrl.kernels.simd import LANES, aligned_zeros, fma, load, padded, splat, store, total

VALUE_SCALE_RATE = 0.1
"""How fast the critic's units follow the returns, per rollout."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ActorCriticConfig(OnPolicyConfig):
    net_arch: tuple[int, ...] = setting((64, 64), layers)
    """The widths of the hidden tanh layers, of the actor and of the separate critic."""
    learning_rate: float = setting(1e-3, positive)
    """Adam's step size."""
    batch_size: int = setting(256, checks.integer, 1)
    """Samples in a minibatch; the last of an epoch may have fewer."""

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        sizes = task.spaces.observation_size, *self.net_arch, task.spaces.choices or task.spaces.action_size
        weights = sum(inputs * outputs for inputs, outputs in itertools.pairwise(sizes))
        checks.fits_in_memory(f"net_arch={self.net_arch}", 48 * weights)


class Actor(NamedTuple):
    network: MLP
    discrete: bool
    block: np.ndarray  # rows of the rollout's table, as columns
    values: np.ndarray  # of all units
    outputs: np.ndarray  # the last rows of `values`


class Critic(NamedTuple):
    network: MLP
    values: np.ndarray
    deltas: np.ndarray
    gradient: np.ndarray


implements(greedy, Actor)(act_greedily)


@implements(predict, Actor)
def _predict(actor: Actor, samples: int) -> None:
    forward(actor.network, actor.block, actor.values, samples)
    if actor.discrete:
        for k in range(0, samples, LANES):
            distributions.normalize(actor.outputs, k)


@helper
def _value(critic: Critic, progress: Record, k: int) -> float:
    return float(progress.value_mean + progress.value_scale * critic.values[len(critic.values) - 1, k])


@helper
def prepare(critic: Critic, block: np.ndarray, loop: Loop, report: Record) -> None:
    """Fill in the table's advantages and the critic's targets.

    V = offset + scale * output. The offset takes up the mean error at once. The scale follows the returns'
    deviation, and the output layer is rewritten so that this leaves V as it is (van Hasselt et al. 2016).
    """
    rollout, progress = loop.rollout, loop.rollout.progress
    size = len(rollout.rewards)
    for first in range(0, size + progress.cuts, BLOCK):
        samples = min(BLOCK, size + progress.cuts - first)
        gather(rollout.table, rollout.in_order, first, samples, block[: rollout.observations.shape[1]])
        forward(critic.network, block, critic.values, samples)
        for k in range(samples):
            rollout.values[first + k] = _value(critic, progress, k)
    center, spread, report.explained_variance = weigh(rollout, loop.config)
    if loop.config.normalize_rewards:
        progress.value_mean += moments(rollout.advantages)[0]
        old, rate = progress.value_scale, max(VALUE_SCALE_RATE, 1.0 / (progress.updates + 1))
        variance = (1.0 - rate) * old * old + rate * spread * spread
        progress.value_scale = max(math.sqrt(variance), 0.01 * abs(center), 1e-30)
        last = critic.network.layers[len(critic.network.layers) - 1]
        for i in range(last.weights, last.biases + 1):
            critic.network.weights[i] *= old / progress.value_scale
    for row in range(size):
        rollout.table[row, TARGET] = (rollout.values[row] - progress.value_mean) / progress.value_scale


@helper
def add_value_gradient(critic: Critic, block: np.ndarray, samples: int, weight: float) -> float:
    """Add the gradient of `weight` times the block's sum of squared errors, and return that sum."""
    forward(critic.network, block, critic.values, whole(samples))
    last, squares = len(critic.values) - 1, splat(0.0, LANES)
    for k in range(0, whole(samples), LANES):
        error = load(critic.values, (last, k), LANES) - load(block, (len(block) + TARGET, k), LANES)
        error = error * present(k, samples, 1.0)
        squares = fma(error, error, squares)
        store(critic.deltas, (last, k), error * (2.0 * weight))
    backward(critic.network, block, critic.values, critic.deltas, critic.gradient, whole(samples))
    return total(squares)


@large_helper
def minibatch(order: np.ndarray, size: int, number: int, stream: Record) -> tuple[int, int]:
    """Where minibatch `number` of the update starts and stops in `order`, which each epoch shuffles anew."""
    count = len(order)
    first = number % ((count + size - 1) // size) * size
    if first == 0:
        for i in range(count):
            other = below(stream, i + 1)
            order[i] = order[other]
            order[other] = i
    return first, min(first + size, count)


@kernel
def _values(critic: Critic, progress: Record, block: np.ndarray, values: np.ndarray) -> None:
    forward(critic.network, block, critic.values, len(values))
    for k in range(len(values)):
        values[k] = _value(critic, progress, k)


class ActorCriticAgent(OnPolicyAgent):
    def _build_networks(self) -> None:
        """The actor's weights and then the critic's, each padded, in one array."""
        spaces, config = self.spaces, self.config
        sizes = spaces.observation_size, *config.net_arch
        free = 0 if spaces.choices else spaces.action_size
        actor, self._actor_size = plan((*sizes, spaces.choices or free), free)
        critic, self._critic_size = plan((*sizes, 1))
        split = padded(self._actor_size)
        self._weights = aligned_zeros(split + padded(self._critic_size))
        self._weights[self._actor_size - free : self._actor_size] = config.log_std_init
        self._actor_network, self._critic_network = (
            MLP(self._weights[:split], actor),
            MLP(self._weights[split:], critic),
        )
        draw_hidden_weights(self._actor_network, self._stream)
        draw_hidden_weights(self._critic_network, self._stream)

    def _actor(self, samples: int) -> Actor:
        spaces, network = self.spaces, self._actor_network
        block = data_matrix(spaces.observation_size + spaces.action_size + 3, samples)
        values = activations(network.layers, samples)
        return Actor(network, spaces.choices > 0, block, values, values[-network.layers["units"][-1] :])

    def _critic(self, values: np.ndarray, deltas: np.ndarray, gradient: np.ndarray) -> Critic:
        """It borrows the actor's scratch arrays, so that an update stays in the CPU's cache."""
        units = self._critic_network.layers["units"].sum()
        return Critic(self._critic_network, values[:units], deltas[:units], gradient)

    def _values(self, inputs: np.ndarray) -> np.ndarray:
        scratch = activations(self._critic_network.layers)
        critic, values = self._critic(scratch, scratch, self._weights), np.empty(len(inputs))
        block = data_matrix(inputs.shape[1], BLOCK)
        for first in range(0, len(inputs), BLOCK):
            rows = inputs[first : first + BLOCK]
            block[:, : len(rows)] = rows.T
            _values(critic, self._loop.rollout.progress, block, values[first : first + BLOCK])
        return values

    def _arrays(self) -> dict[str, Any]:
        actor, critic = (
            self._actor_network.weights[: self._actor_size],
            self._critic_network.weights[: self._critic_size],
        )
        return {"actor": actor, "critic": critic} | self._loop.rollout.arrays()
