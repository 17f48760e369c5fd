"""Proximal policy optimisation (Schulman et al. 2017)."""

import dataclasses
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
from fastrl.agents.config import positive, scheduled, setting
from fastrl.agents.on_policy import FAILED, FINISHED, MORE, Loop, floor_log_std, update
from fastrl.agents.rollout import ADVANTAGE, LOG_PROBABILITY, predict, present
from fastrl.kernels import distributions
from fastrl.kernels.adam import Adam, descend, new_adam
from fastrl.kernels.functions import exp
from fastrl.kernels.jit import Record, helper, implements
from fastrl.kernels.linalg import fill
from fastrl.kernels.mlp import BLOCK, activations, backward, gather, whole
from fastrl.kernels.simd import LANES, fma, load, splat, total, where


@dataclasses.dataclass(frozen=True, kw_only=True)
class PPOConfig(ActorCriticConfig):
    n_epochs: int = setting(4, checks.integer, 1, 10_000)
    clip_range: float = setting(0.2, positive)
    ent_coef: float = setting(0.0, checks.real, 0.0)
    vf_coef: float = setting(0.5, checks.real, 0.0)
    max_grad_norm: float | None = setting(0.5, positive, optional=True)
    """The most that the joint gradient of actor and critic may measure."""
    target_kl: float | None = setting(None, positive)
    """End an update at a minibatch whose KL passes 1.5 times this."""


class Learner(NamedTuple):
    actor: Actor
    critic: Critic
    deltas: np.ndarray  # of the actor
    weights: np.ndarray  # of both
    adam: Adam
    order: np.ndarray


@helper
def add_policy_gradient(learner: Learner, config: Record, samples: int, weight: float) -> tuple[float, float, float]:
    """Add the gradient of -weight * sum(min(r A, clip(r) A) + ent_coef H), with r = pi / pi_old.

    Returns the block's sums of the KL estimate r - 1 - log r, of clipped ratios, and of the entropy H.
    """
    actor, block, y = learner.actor, learner.actor.block, learner.actor.outputs
    actions, deltas = block[actor.network.layers[0].inputs :], learner.deltas[len(learner.deltas) - len(y) :]
    predict(actor, whole(samples))
    kl = clipped = entropy = splat(0.0, LANES)
    for k in range(0, whole(samples), LANES):
        counts = present(k, samples, 1.0)
        old = load(block, (len(block) + LOG_PROBABILITY, k), LANES)
        log_ratio = where(counts > 0.0, distributions.log_probability(actor.discrete, y, actions, k) - old, 0.0)
        ratio, advantage = exp(min(log_ratio, 20.0)), load(block, (len(block) + ADVANTAGE, k), LANES)
        outside = abs(ratio - 1.0) > config.clip_range
        pull = where(outside & ((ratio - 1.0) * advantage > 0.0), 0.0, ratio * advantage)
        share = counts * -weight
        distributions.score(actor.discrete, y, actions, k, share * pull, share * config.ent_coef, deltas)
        kl = kl + (ratio - 1.0 - log_ratio)
        clipped = clipped + where(outside, 1.0, 0.0)
        entropy = fma(counts, distributions.entropy(actor.discrete, y, k), entropy)
    backward(actor.network, block, actor.values, learner.deltas, learner.adam.gradient, whole(samples))
    return total(kl), total(clipped), total(entropy)


@implements(update, Learner)
def _update(learner: Learner, loop: Loop, report: Record) -> int:
    """Each stage is one Adam step on one minibatch. The report holds means over the minibatches."""
    config, stage, actor = loop.config, loop.rollout.progress.stage, learner.actor
    if stage == 0:
        prepare(learner.critic, actor.block, loop, report)
        report.kl = report.clip_fraction = report.entropy = report.value_loss = 0.0
    start, stop = minibatch(learner.order, config.batch_size, stage, loop.stream)
    weight = 1.0 / (stop - start)
    kl = clipped = entropy = error = 0.0
    for first in range(start, stop, BLOCK):
        samples = min(BLOCK, stop - first)
        gather(loop.rollout.table, learner.order, first, samples, actor.block)
        sums = add_policy_gradient(learner, config, samples, weight)
        kl, clipped, entropy = kl + sums[0], clipped + sums[1], entropy + sums[2]
        error += add_value_gradient(learner.critic, actor.block, samples, weight * config.vf_coef)
    report.kl += (kl * weight - report.kl) / (stage + 1)
    report.clip_fraction += (clipped * weight - report.clip_fraction) / (stage + 1)
    report.entropy += (entropy * weight - report.entropy) / (stage + 1)
    report.value_loss += (error * weight - report.value_loss) / (stage + 1)
    if 0.0 < 1.5 * config.target_kl < kl * weight:
        fill(learner.adam.gradient, 0.0)
        return FINISHED
    rate = config.learning_rate * scheduled(config, report.steps)
    if not descend(learner.adam, learner.weights, rate, config.max_grad_norm):
        return FAILED
    floor_log_std(actor.network)
    per_epoch = (len(learner.order) + config.batch_size - 1) // config.batch_size
    return FINISHED if stage + 1 == config.n_epochs * per_epoch else MORE


class PPO(ActorCriticAgent):
    """Several epochs of Adam on each rollout, with the policy's change held back by a clipped objective."""

    name = "ppo"
    config_type = PPOConfig
    _diagnostics = ("kl", "clip_fraction", "entropy", "explained_variance", "value_loss")

    def _build(self) -> None:
        config = self.config
        size = config.n_envs * config.n_steps
        self._build_networks()
        self._build_loop(len(self._weights), 3 * min(config.batch_size, size))
        adam = new_adam(len(self._weights))
        actor, deltas = self._actor(BLOCK), activations(self._actor_network.layers)
        critic = self._critic(actor.values, deltas, adam.gradient[len(actor.network.weights) :])
        self._learner = Learner(actor, critic, deltas, self._weights, adam, np.arange(size))

    def _arrays(self) -> dict[str, np.ndarray]:
        return super()._arrays() | self._learner.adam.arrays(len(self._weights))
