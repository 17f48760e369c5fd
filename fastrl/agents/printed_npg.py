"""LFA-NPG as printed (Srikanth 2024, Algorithms 1 and 2): Q-NPG of Agarwal et al. 2021.

    T times:  w = 0
              N times:  sample (s, a, Qhat);  w = project(w - 2 alpha (w . phi - Qhat) phi)
              theta += eta mean(w)

phi holds the features of s in a's block. The sampler cuts its episodes short, so each iteration ends with
one whole episode of the new policy, and only that one is logged.
"""

import math
from typing import NamedTuple

import numpy as np

from fastrl.agents.config import scheduled
from fastrl.agents.linear_actor import Actor
from fastrl.agents.on_policy import REPORTS, Loop
from fastrl.agents.rollout import choose
from fastrl.envs.batch import DIVERGED, RESET, Batch, advance, ended, halt, reset, running, set_action, step
from fastrl.kernels.jit import Record, helper, kernel
from fastrl.kernels.linalg import fill
from fastrl.kernels.random import random

WALKING, SUMMING, SCORING = 0, 1, 2
SAMPLER = np.dtype([("phase", "i8"), ("samples", "i8"), ("estimate", "f8")])


class Learner(NamedTuple):
    actor: Actor
    sampler: Record
    phi: np.ndarray  # each of these three is laid out like theta
    w: np.ndarray
    w_sum: np.ndarray


@helper
def _regress(learner: Learner, config: Record) -> None:
    """One step of SGD on (w . phi - Qhat)^2, projected onto |w| <= W."""
    phi, w, error, square = learner.phi, learner.w, -learner.sampler.estimate, 0.0
    for i in range(len(w)):
        error += w[i] * phi[i]
    for i in range(len(w)):
        w[i] -= 2.0 * config.critic_learning_rate * error * phi[i]
        square += w[i] * w[i]
    shrink = config.max_weight_norm / max(math.sqrt(square), config.max_weight_norm)
    for i in range(len(w)):
        w[i] *= shrink
        learner.w_sum[i] += w[i]
    learner.sampler.samples += 1


@helper
def _improve(learner: Learner, config: Record, steps: int) -> None:
    rate = config.learning_rate * scheduled(config, steps) / learner.sampler.samples
    for i in range(len(learner.w)):
        learner.actor.network.weights[i] += rate * learner.w_sum[i]
    fill(learner.w, 0.0)
    fill(learner.w_sum, 0.0)
    learner.sampler.samples = 0


@kernel
def train(batch: Batch, loop: Loop, learner: Learner) -> None:
    config, actor, sampler, slot = loop.config, learner.actor, learner.sampler, batch.slots[0]
    table, inputs, count = loop.rollout.table, loop.rollout.observations.shape[1], actor.network.layers[0].inputs
    while running(batch) and loop.reported[0] < REPORTS:
        choose(batch, loop.rollout, actor, loop.scaler, loop.stream, 1.0)
        if sampler.phase == SCORING:
            step(batch, table, inputs)
            sampler.phase = WALKING if ended(slot) else SCORING
            continue
        set_action(batch, batch.bounds, 0, table[0], inputs)
        advance(batch, 0, 1)
        batch.frame.steps += 1
        # Walk on with probability gamma; then sum rewards from that pair on, again with probability gamma.
        if sampler.phase == WALKING and (ended(slot) or random(loop.stream) >= config.gamma):
            sampler.phase, sampler.estimate = SUMMING, 0.0
            fill(learner.phi, 0.0)
            for i in range(count):
                learner.phi[int(table[0, inputs]) * count + i] = actor.features[1 + i, 0]
        if sampler.phase == SUMMING:
            sampler.estimate += slot.reward
            if ended(slot) or random(loop.stream) >= config.gamma:
                _regress(learner, config)
                if not math.isfinite(learner.w[0]):
                    halt(batch.frame, 0, DIVERGED)
                reset(batch, 0, RESET)
                sampler.phase = SCORING if sampler.samples >= config.critic_samples else WALKING
                if sampler.phase == SCORING:
                    _improve(learner, config, batch.frame.steps)
                    loop.reports[loop.reported[0]].steps = batch.frame.steps
                    loop.reported[0] += 1
