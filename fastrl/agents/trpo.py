"""Trust region policy optimisation (Schulman et al. 2015)."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from fastrl import checks
from fastrl.agents.actor_critic import (
    Actor,
    ActorCriticAgent,
    ActorCriticConfig,
    Critic,
    add_value_gradient,
    minibatch,
    prepare,
)
from fastrl.agents.config import layers, positive, scheduled, setting
from fastrl.agents.on_policy import FAILED, FINISHED, MORE, Loop, floor_log_std, update
from fastrl.agents.rollout import ADVANTAGE, LOG_PROBABILITY, Rollout, predict, present
from fastrl.envs import Task
from fastrl.kernels import distributions
from fastrl.kernels.adam import Adam, descend, new_adam
from fastrl.kernels.functions import exp
from fastrl.kernels.jit import Record, helper, implements
from fastrl.kernels.linalg import add_multiple, dot, fill
from fastrl.kernels.mlp import (
    BLOCK,
    MLP,
    Jacobian,
    activations,
    backward,
    gather,
    linearize,
    pull_back,
    push_forward,
    whole,
)
from fastrl.kernels.simd import LANES, aligned_zeros, fma, load, splat, total, where

# Rows of `Learner.vectors`.
GRADIENT, STEP, RESIDUAL, DIRECTION, PRODUCT, TRIAL = range(6)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TRPOConfig(ActorCriticConfig):
    net_arch: tuple[int, ...] = setting((32, 32), layers)
    learning_rate: float = setting(3e-3, positive)
    """Adam's step size for the critic."""
    batch_size: int = setting(128, checks.integer, 1)
    target_kl: float = setting(0.01, positive)
    """The trust region: the most that an update may change the policy."""
    cg_max_steps: int = setting(10, checks.integer, 1, 10_000)
    cg_damping: float = setting(0.1, checks.real, 0.0)
    sub_sampling_factor: int = setting(1, checks.integer, 1)
    """The Fisher matrix is estimated on one sample in so many."""
    line_search_shrinking_factor: float = setting(0.8, checks.real, 0.0, 1.0, "()")
    line_search_max_iter: int = setting(10, checks.integer, 1, 10_000)
    n_critic_updates: int = setting(5, checks.integer, 1, 10_000)
    """Epochs of Adam on the critic."""

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        units = task.spaces.observation_size + task.spaces.choices + 3 * task.spaces.action_size
        units += (1 + (task.spaces.choices or task.spaces.action_size)) * (sum(self.net_arch) + 1)
        checks.fits_in_memory(
            "the activations of a rollout of n_envs * n_steps", 5 * self.n_envs * self.n_steps * units
        )


class Learner(NamedTuple):
    actor: Actor
    critic: Critic
    blocks: np.ndarray  # the whole rollout in blocks, shuffled
    values: np.ndarray  # the actor's activations on each block, before the update
    slopes: np.ndarray  # of its Jacobian, on each block that the Fisher matrix is estimated on
    deltas: np.ndarray
    vectors: np.ndarray
    searching: np.ndarray  # (1,): whether the line search has a step yet to try
    adam: Adam
    order: np.ndarray


@helper
def _actor_on(learner: Learner, index: int) -> Actor:
    actor, values = learner.actor, learner.values[index]
    return Actor(actor.network, actor.discrete, learner.blocks[index], values, values[-len(actor.outputs) :])


@helper
def _jacobian_on(learner: Learner, index: int) -> Jacobian:
    return Jacobian(learner.blocks[index], learner.values[index], learner.slopes[index])


@helper
def policy_gradient(learner: Learner, rollout: Rollout) -> float:
    """g = mean(A grad log pi). It keeps the Jacobian for what follows, and returns the mean entropy."""
    size, entropy = len(rollout.rewards), splat(0.0, LANES)
    deltas = learner.deltas[-len(learner.actor.outputs) :]
    fill(learner.vectors, 0.0)
    for index in range(len(learner.blocks)):
        actor, samples = _actor_on(learner, index), min(BLOCK, size - index * BLOCK)
        block, y = actor.block, actor.outputs
        gather(rollout.table, learner.order, index * BLOCK, samples, block)
        predict(actor, whole(samples))
        for k in range(0, whole(samples), LANES):
            share = present(k, samples, 1.0 / size)
            weight = share * load(block, (len(block) + ADVANTAGE, k), LANES)
            actions = block[rollout.observations.shape[1] :]
            distributions.score(actor.discrete, y, actions, k, weight, splat(0.0, LANES), deltas)
            entropy = fma(share, distributions.entropy(actor.discrete, y, k), entropy)
        backward(actor.network, block, actor.values, learner.deltas, learner.vectors[GRADIENT], whole(samples))
        if index < len(learner.slopes):
            linearize(actor.network, _jacobian_on(learner, index), whole(samples))
    return total(entropy)


@helper
def fisher_product(learner: Learner, config: Record, direction: np.ndarray, product: np.ndarray) -> None:
    """(F + damping) direction, where F = mean(J' M J): J is the outputs' Jacobian, and M their Fisher matrix."""
    size = max(len(learner.order) // config.sub_sampling_factor, 1)
    tangents = learner.deltas[-len(learner.actor.outputs) :]
    fill(product, 0.0)
    for first in range(0, size, BLOCK):
        actor, samples = _actor_on(learner, first // BLOCK), min(BLOCK, size - first)
        jacobian = _jacobian_on(learner, first // BLOCK)
        push_forward(MLP(direction, actor.network.layers), jacobian, learner.deltas, whole(samples))
        for k in range(0, whole(samples), LANES):
            distributions.fisher(actor.discrete, actor.outputs, k, present(k, samples, 1.0 / size), tangents)
        pull_back(actor.network, jacobian, learner.deltas, product, whole(samples))
    add_multiple(product, config.cg_damping, direction, product)


@helper
def _conjugate_gradient(learner: Learner, config: Record) -> None:
    """One iteration toward the solution of (F + damping) step = g."""
    vectors, size = learner.vectors, learner.vectors.shape[1]
    residual, direction, product = vectors[RESIDUAL], vectors[DIRECTION], vectors[PRODUCT]
    before = dot(residual, residual, size)
    if before > 1e-10:
        fisher_product(learner, config, direction, product)
        curvature = dot(direction, product, size)
        if curvature > 0.0:
            add_multiple(vectors[STEP], before / curvature, direction, vectors[STEP])
            add_multiple(residual, -before / curvature, product, residual)
            add_multiple(residual, dot(residual, residual, size) / before, direction, direction)


@helper
def _try_step(learner: Learner, inputs: int) -> tuple[float, float]:
    """The mean of (pi / pi_old - 1) A, and the mean KL, with the weights in TRIAL."""
    size, base = len(learner.order), learner.actor
    gain = kl = splat(0.0, LANES)
    for index in range(len(learner.blocks)):
        block, samples = learner.blocks[index], min(BLOCK, size - index * BLOCK)
        actor = Actor(MLP(learner.vectors[TRIAL], base.network.layers), base.discrete, block, base.values, base.outputs)
        old = learner.values[index][-len(actor.outputs) :]
        predict(actor, samples)
        for k in range(0, samples, LANES):
            counts = present(k, samples, 1.0) > 0.0
            new = distributions.log_probability(actor.discrete, actor.outputs, block[inputs:], k)
            ratio = exp(new - load(block, (len(block) + LOG_PROBABILITY, k), LANES))
            gain = gain + where(counts, (ratio - 1.0) * load(block, (len(block) + ADVANTAGE, k), LANES), 0.0)
            kl = kl + where(counts, distributions.divergence(actor.discrete, old, actor.outputs, k), 0.0)
    return total(gain) / size, total(kl) / size


@helper
def _line_search(learner: Learner, loop: Loop, attempt: int, report: Record) -> None:
    """Try the step that would just fill the trust region, shrunk `attempt` times. Keep it if it fits and gains."""
    config, vectors, network = loop.config, learner.vectors, learner.actor.network
    limit = config.target_kl * scheduled(config, report.steps)
    curvature = dot(vectors[STEP], vectors[GRADIENT], vectors.shape[1])  # step' F step, by conjugacy
    if curvature > 0.0:
        length = math.sqrt(2.0 * limit / curvature) * math.pow(config.line_search_shrinking_factor, float(attempt))
        add_multiple(network.weights, length, vectors[STEP], vectors[TRIAL])
        gain, kl = _try_step(learner, loop.rollout.observations.shape[1])
        if gain > 0.0 and kl <= limit:
            add_multiple(network.weights, length, vectors[STEP], network.weights)
            floor_log_std(network)
            report.kl, learner.searching[0] = kl, False


@implements(update, Learner)
def _update(learner: Learner, loop: Loop, report: Record) -> int:
    """The stages: the gradient, each iteration of CG, each try of the line search, each minibatch of the critic."""
    config, stage, vectors, block = loop.config, loop.rollout.progress.stage, learner.vectors, learner.actor.block
    attempt = stage - 1 - config.cg_max_steps
    number = attempt - config.line_search_max_iter
    if stage == 0:
        prepare(learner.critic, block, loop, report)
        minibatch(learner.order, config.batch_size, 0, loop.stream)
        report.entropy = policy_gradient(learner, loop.rollout)
        add_multiple(vectors[RESIDUAL], 1.0, vectors[GRADIENT], vectors[RESIDUAL])
        add_multiple(vectors[DIRECTION], 1.0, vectors[GRADIENT], vectors[DIRECTION])
        report.kl, report.value_loss, learner.searching[0] = 0.0, 0.0, True
    elif attempt < 0:
        _conjugate_gradient(learner, config)
    elif number < 0:
        if learner.searching[0]:
            _line_search(learner, loop, attempt, report)
    else:
        start, stop = minibatch(learner.order, config.batch_size, number, loop.stream)
        error = 0.0
        for first in range(start, stop, BLOCK):
            gather(loop.rollout.table, learner.order, first, min(BLOCK, stop - first), block)
            error += add_value_gradient(learner.critic, block, min(BLOCK, stop - first), 1.0 / (stop - start))
        report.value_loss += (error / (stop - start) - report.value_loss) / (number + 1)
        if not descend(learner.adam, learner.critic.network.weights, config.learning_rate, 0.0):
            return FAILED
    per_epoch = (len(learner.order) + config.batch_size - 1) // config.batch_size
    return FINISHED if number + 1 == config.n_critic_updates * per_epoch else MORE


class TRPO(ActorCriticAgent):
    """One natural-gradient step on each rollout, by conjugate gradients and a line search on the KL."""

    name = "trpo"
    config_type = TRPOConfig
    _diagnostics = ("kl", "entropy", "explained_variance", "value_loss")

    def _build(self) -> None:
        size = self.config.n_envs * self.config.n_steps
        self._build_networks()
        self._build_loop(self._actor_size, size)
        actor, deltas, adam = self._actor(BLOCK), activations(self._actor_network.layers), new_adam(self._critic_size)
        count, last = -(-size // BLOCK), actor.network.layers[-1]
        sampled = -(-count // self.config.sub_sampling_factor)
        self._learner = Learner(
            actor,
            self._critic(actor.values, deltas, adam.gradient),
            aligned_zeros(count, *actor.block.shape),
            aligned_zeros(count, *actor.values.shape),
            aligned_zeros(sampled, last["outputs"], last["row"] + 1, actor.values.shape[1]),
            deltas,
            aligned_zeros(6, len(actor.network.weights)),
            np.zeros(1, np.bool_),
            adam,
            np.arange(size),
        )

    def _arrays(self) -> dict[str, np.ndarray]:
        return super()._arrays() | self._learner.adam.arrays(self._critic_size)
