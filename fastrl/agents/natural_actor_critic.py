"""LFA-NPG's default update: a least-squares natural actor-critic (after Peters and Schaal 2008), linear throughout."""

import math
from typing import NamedTuple

import numpy as np

from fastrl.agents.config import scheduled
from fastrl.agents.linear_actor import Actor, distribute, expand
from fastrl.agents.on_policy import FAILED, FINISHED, Loop, floor_log_std, update
from fastrl.agents.rollout import ADVANTAGE, Rollout, present, weigh
from fastrl.kernels import distributions
from fastrl.kernels.advantage import TERMINAL, estimate_advantages, moments
from fastrl.kernels.jit import Record, helper, implements
from fastrl.kernels.linalg import add_outer, cholesky, cholesky_solve, dot, fill, multiply, solve
from fastrl.kernels.mlp import gather, whole
from fastrl.kernels.pointers import item, matrix
from fastrl.kernels.simd import LANES, f32, fma, load, splat, store, total

RIDGE = 1e-3
"""Of the critic's least squares, as a share of the diagonal."""
RELATIVE_DAMPING = 0.01
FADING = 0.97
"""Per update, of the advantages' greatest deviation so far."""


class Critic(NamedTuple):
    weights: np.ndarray  # (1, padded features), in units of progress.value_scale
    differences: np.ndarray  # D, a data matrix
    system: np.ndarray  # (features, padded features)
    row: np.ndarray  # (1, samples), scratch


class Gradient(NamedTuple):
    """Gaussian actions are independent, so that each has a block of the Fisher matrix; a softmax has one in all."""

    deltas: np.ndarray  # d log pi by each output
    scores: np.ndarray  # psi of one block, a data matrix
    fisher: np.ndarray  # of one block
    factor: np.ndarray
    vectors: np.ndarray  # (blocks + 1, padded): w of each block, and g
    active: np.ndarray  # which of the policy's features are in use
    merit: np.ndarray  # of each feature that is not


class Learner(NamedTuple):
    actor: Actor
    whole: Actor  # the same, with room for the whole rollout
    critic: Critic
    gradient: Gradient


@helper
def fit_critic(critic: Critic, features: np.ndarray, rollout: Rollout, config: Record) -> bool:
    """LSTD(lambda): find the V = w . phi whose advantages G - D'w are uncorrelated with every feature.

    G_t = r_t + gamma lambda G_(t+1), and D_t = phi_t - gamma phi(s') + gamma lambda D_(t+1).
    Inertia k adds k V_old(s_t) to G_t and k phi_t to D_t. Without it, the fixed point for a policy
    under which the plant runs away can have the wrong sign.
    """
    size, count, width = len(rollout.rewards), len(features), features.shape[1]
    differences, system, weights = critic.differences, critic.system, critic.weights[0]
    fill(rollout.values, 0.0)
    estimate_advantages(
        rollout.rewards, rollout.values, rollout.successors, config.gamma, config.gae_lambda, rollout.advantages
    )
    scale = 1e-300
    multiply(critic.weights, False, features, critic.row, size, False)
    for t in range(size):
        rollout.advantages[t] += config.critic_inertia * rollout.progress.value_scale * critic.row[0, t]
        scale = max(scale, abs(rollout.advantages[t]))
    for t in range(size - 1, -1, -1):
        critic.row[0, t] = rollout.advantages[t] / scale
        following = rollout.successors[t]
        discount = f32(0.0 if following == TERMINAL else config.gamma)
        trace, later = (f32(discount * config.gae_lambda), following) if t < following < size else (f32(0.0), t)
        for i in range(count):
            change = item(features, i * width + t) - discount * item(features, i * width + max(following, 0))
            change += trace * item(differences, i * differences.shape[1] + later)
            store(differences, (i, t), splat(change, 1))
    for i in range(count):
        for k in range(0, size, LANES):
            held = present(k, size, config.critic_inertia) * load(features, (i, k), LANES)
            store(differences, (i, k), load(differences, (i, k), LANES) + held)
    fill(system, 0.0)
    add_outer(features, differences, system, size, False)
    for i in range(count):
        # None for the constant: the values' large offset would leak into slopes, and steer the policy.
        system[i, i] += RIDGE * (abs(system[i, i]) + size) if i else 1e-10
        weights[i] = dot(features[i], critic.row[0], size)
    if not solve(system, weights):
        return False
    rollout.progress.value_scale = scale
    multiply(critic.weights, False, features, critic.row, size + rollout.progress.cuts, False)
    for t in range(size + rollout.progress.cuts):
        rollout.values[t] = scale * critic.row[0, t]
    return True


@helper
def _source(actor: Actor, block: int, row: int) -> tuple[int, int]:
    """The output and the feature that a row of a block's scores pairs. A log sigma goes last, with the constant."""
    layer = actor.network.layers[0]
    output, feature = divmod(row, layer.inputs + 1)
    return (output if actor.discrete else block + output * layer.outputs), feature


@helper
def natural_direction(learner: Learner, block: int, size: int, damping: float) -> float:
    """Solve (F + damping) w = g for one block, with g = sum(psi A) and F = sum(psi psi'). Returns g . w."""
    actor, (deltas, scores, fisher, factor, vectors, active, merit) = learner.whole, learner.gradient
    count, w, g = len(scores), vectors[block], vectors[len(vectors) - 1]
    for row in range(count):
        output, feature = _source(actor, block, row)
        for k in range(0, whole(size), LANES):
            store(scores, (row, k), load(deltas, (output, k), LANES) * load(actor.features, (feature, k), LANES))
        g[row] = dot(scores[row], actor.block[len(actor.block) + ADVANTAGE], size)
    fill(fisher, 0.0)
    add_outer(scores, scores, fisher, size, True)
    for i in range(count):
        used = active[i % len(active)]
        for j in range(i + 1, count):
            factor[i, j] = fisher[i, j] if used and active[j % len(active)] else 0.0
        factor[i, i] = fisher[i, i] * (1.0 + RELATIVE_DAMPING) + damping * size
        w[i] = g[i] if used else 0.0
    if not cholesky(factor):
        fill(w, 0.0)
        return 0.0
    cholesky_solve(factor, w)
    for i in range(count):
        if not active[i % len(active)]:
            unexplained = g[i]
            for j in range(count):
                unexplained -= fisher[min(i, j), max(i, j)] * w[j]
            merit[i % len(active)] += unexplained * unexplained / (fisher[i, i] + 1e-6 * size)
    return dot(g, w, count)


@helper
def _select(gradient: Gradient, outputs: int) -> None:
    """Take up the feature that best explains what is left of the advantages, if it does better than chance.

    This is one step of orthogonal matching pursuit. A useless feature's merit is about chi-squared.
    """
    best = 0
    for feature in range(len(gradient.merit)):
        best = feature if gradient.merit[feature] > gradient.merit[best] else best
    if gradient.merit[best] > outputs + 2.0 * math.log(len(gradient.merit)):
        gradient.active[best] = True
    fill(gradient.merit, 0.0)


@implements(update, Learner)
def _update(learner: Learner, loop: Loop, report: Record) -> int:
    """theta += sqrt(2 KL / (g . w)) w, where w is the natural gradient.

    The step shrinks when the advantages are smaller than they lately were. Once nothing goes wrong they
    are mostly the critic's error, and full steps along them would walk away from a good policy.
    """
    config, rollout, actor, gradient = loop.config, loop.rollout, learner.whole, learner.gradient
    size, layer = len(rollout.rewards), actor.network.layers[0]
    rows = size + rollout.progress.cuts
    gather(rollout.table, rollout.in_order, 0, rows, actor.block)
    expand(actor.basis, actor.block, actor.features, whole(rows), len(actor.basis.products))
    if not fit_critic(learner.critic, actor.features, rollout, config):
        return FAILED
    report.explained_variance = weigh(rollout, config)[2]
    for t in range(size):
        actor.block[len(actor.block) + ADVANTAGE, t] = rollout.table[t, ADVANTAGE]
    distribute(actor, whole(size))
    actions, entropy = actor.block[rollout.observations.shape[1] :], splat(0.0, LANES)
    for k in range(0, whole(size), LANES):
        counts = present(k, size, 1.0)
        distributions.score(actor.discrete, actor.outputs, actions, k, counts, splat(0.0, LANES), gradient.deltas)
        entropy = fma(counts, distributions.entropy(actor.discrete, actor.outputs, k), entropy)
    report.entropy, report.kl = total(entropy) / size, 0.0
    blocks, gain = len(gradient.vectors) - 1, 0.0
    for block in range(blocks):
        gain += natural_direction(learner, block, size, config.damping) / size
    if gain > 1e-12:
        deviation = moments(rollout.advantages)[1]
        rollout.progress.advantage_scale = max(deviation, FADING * rollout.progress.advantage_scale)
        stakes = deviation / rollout.progress.advantage_scale
        report.kl = config.target_kl * scheduled(config, report.steps) * stakes * stakes
        length = math.sqrt(2.0 * report.kl / gain)
        theta = matrix(actor.network.weights, 0, layer.outputs, layer.inputs)
        for block in range(blocks):
            for row in range(len(gradient.scores)):
                output, feature = _source(actor, block, row)
                if feature:
                    theta[output, feature - 1] += length * gradient.vectors[block, row]
                else:
                    actor.network.weights[layer.biases + output] += length * gradient.vectors[block, row]
        floor_log_std(actor.network)
    _select(gradient, layer.outputs)
    return FINISHED if math.isfinite(gain) else FAILED
