"""One fit of NewtonQ's network: Q-iteration on remembered transitions, with a Gauss-Newton step per sweep.

    y = r + gamma clip(V(s')) - alpha (V(s) - Q(s, a)),    V(s) = max_a Q(s, a),  and 0 once terminated

Values are in the network's units: a return is shift + unit * Q. The clip is to the returns that the
rewards seen allow. The last term is advantage learning (Baird 1995): it leaves V and the greedy action as
they are, and widens the gap to the other actions by 1 / (1 - alpha).

A fit works on a copy of the weights and a random stream of its own, and changes the agent only when it is
done. So it may be spread over many calls, and one that is cut short can begin again with the same result.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastrl.agents.replay import LIVE, TERMINAL, Replay, draw
from fastrl.kernels.gauss_newton import Regression, exchange, factorize, improve, new_regression
from fastrl.kernels.jit import Record, helper, implements
from fastrl.kernels.linalg import data_matrix, fill
from fastrl.kernels.maximizers import MAXIMIZERS
from fastrl.kernels.projected_newton import Climber, climb, new_climber
from fastrl.kernels.random import LEARNER, STREAM, seed_stream
from fastrl.kernels.scaling import Scaler, standardize
from fastrl.kernels.shallow import Network, zero_network
from fastrl.kernels.simd import Vector, aligned_zeros, fma, load, padded, splat, store
from fastrl.kernels.surface import WIDTH, Surface, fix_states, maximize, new_surface, score

UNITS = np.dtype([(name, "f8") for name in ("shift", "unit", "floor", "ceiling")])
"""A return is shift + unit * Q, and Q lies from floor to ceiling. unit is 0 until returns can differ."""

CURSOR = np.dtype([*((name, "i8") for name in ("sweep", "ends", "count", "factored")), ("stream", STREAM)])

REWARD, DISCOUNT, VALUE, NEXT_VALUE, PREDICTION = range(5)


class Sample(NamedTuple):
    """The transitions in use, one in each column. Their observations and actions are the regression's inputs."""

    picks: np.ndarray
    following: np.ndarray  # (observed, samples): the next observations
    greedy: np.ndarray  # (2 m, samples): the best actions found, at each observation and at the next
    numbers: np.ndarray  # (5, samples): REWARD to PREDICTION


class Fit(NamedTuple):
    """All of it is scratch."""

    cursor: Record
    search: Any  # a Climber, or any maximiser
    surface: Surface  # of the weights that are being fitted
    single: Surface  # the same, for a maximiser that takes one state at a time
    sample: Sample
    problem: Regression
    unknowns: np.ndarray  # (2, unknowns): those weights, and their sum over the later sweeps
    spare: np.ndarray  # (2, room for the units or the inputs)


def new_fit(config: Any, observed: int, actions: int) -> Fit:
    units, size, convex = config.net_arch[0], config.batch_size, config.network == "convex"
    problem = new_regression(observed + actions, units, not convex, size)
    problem.inputs[-1] = 1.0
    inner = (observed + actions + 1) * units
    problem.decay[:inner] = config.weight_decay
    problem.decay[inner - units : inner] *= config.db
    problem.decay[observed * units : inner - units] *= config.da
    problem.decay[inner + 1 : len(problem.factor)] = config.dv * config.weight_decay
    network = zero_network(observed + actions, units, 1)
    return Fit(
        np.zeros(1, CURSOR)[0],
        new_climber(actions) if config.maximizer == "newton" else MAXIMIZERS[config.maximizer].new(actions),
        new_surface(network, convex, actions, size),
        new_surface(network, convex, actions),
        Sample(np.zeros(size, np.int64), *(data_matrix(rows, size) for rows in (observed, 2 * actions, 5))),
        problem,
        aligned_zeros(2, len(problem.factor)),
        aligned_zeros(2, padded(max(units, observed + actions))),
    )


@helper
def squash(output: Vector) -> Vector:
    """The convex network's Q, in (-1, 0]: -f / (1 + f), where f = max(-output, 0)."""
    below = (output - abs(output)) * 0.5
    return below / (1.0 - below)


@helper
def _gather(fit: Fit, config: Record, replay: Replay, scaler: Scaler, units: Record) -> None:
    """Draw a new sample and scale it. The last transition also fills the columns up to a whole vector."""
    cursor, sample, inputs, x = fit.cursor, fit.sample, fit.problem.inputs, fit.spare[0]
    observed, actions = fit.surface.observed, fit.surface.actions
    cursor.ends, cursor.count = draw(replay, cursor.stream, sample.picks)
    for column in range(-(-cursor.count // WIDTH) * WIDTH):
        n = min(column, cursor.count - 1)
        terminal = n < cursor.ends
        row = replay.rows[TERMINAL if terminal else LIVE][sample.picks[n]]
        for first, states in ((0, inputs), (observed + actions, sample.following)):
            standardize(scaler, row[first : first + observed], x)
            for i in range(observed):
                states[i, column] = x[i]
        for i in range(actions):
            inputs[observed + i, column] = row[observed + i]
            sample.greedy[i, column] = sample.greedy[actions + i, column] = row[observed + i]
        discount = 0.0 if terminal else config.gamma
        reward = (row[len(row) - 1] - (1.0 - discount) * units.shift) / units.unit
        sample.numbers[REWARD, column] = -1.0 if terminal and fit.surface.convex else reward
        sample.numbers[DISCOUNT, column] = discount


@helper
def _best_outputs(search: Any, fit: Fit, points: np.ndarray, steps: int, row: int) -> None:
    """max_a of the output, less c, at each of the surface's states."""
    z, action, surface = fit.spare[0], fit.spare[1], fit.surface
    for column in range(-(-fit.cursor.count // WIDTH) * WIDTH):
        for j in range(len(surface.z)):
            z[j] = surface.z[j, column]
        fit.sample.numbers[row, column] = maximize(search, fit.single, z, action)


@implements(_best_outputs, Climber)
def _track(climber: Climber, fit: Fit, points: np.ndarray, steps: int, row: int) -> None:
    """Weights change little in a sweep, so Newton's method goes on from its last answers, a state in each lane."""
    for column in range(0, fit.cursor.count, WIDTH):
        store(fit.sample.numbers, (row, column), climb(climber, fit.surface, column, points, column, steps))


@helper
def _measure(fit: Fit, config: Record, units: Record, steps: int) -> None:
    """The errors y - Q(s, a) and the derivatives of Q(s, a), at the current weights."""
    surface, sample, problem, count = fit.surface, fit.sample, fit.problem, fit.cursor.count
    numbers, m, offset = sample.numbers, surface.actions, surface.network.offset[0]
    for row, states, points in (
        (NEXT_VALUE, sample.following, sample.greedy[m:]),
        (VALUE, problem.inputs, sample.greedy[:m]),
    ):
        fix_states(surface, states, -(-count // WIDTH) * WIDTH)
        if row == NEXT_VALUE or config.advantage > 0.0:
            _best_outputs(fit.search, fit, points, steps, row)
    for column in range(0, count, WIDTH):
        q = score(surface, column, problem.inputs[surface.observed :], column) + offset
        value = load(numbers, (VALUE, column), WIDTH) + offset
        following = load(numbers, (NEXT_VALUE, column), WIDTH) + offset
        slope, excess = splat(1.0, WIDTH), splat(0.0, WIDTH)
        if surface.convex:
            # Above 0 the squash is flat. The output is pulled back all the same, or it would stay there.
            excess, q, value, following = max(q, 0.0), squash(q), squash(value), squash(following)
            slope = (1.0 + q) * (1.0 + q)
        following = max(min(following, units.ceiling), units.floor)
        target = fma(load(numbers, (DISCOUNT, column), WIDTH), following, load(numbers, (REWARD, column), WIDTH))
        if config.advantage > 0.0:
            target -= config.advantage * max(value - q, 0.0)
        store(problem.errors, column, target - q - excess)
        store(numbers, (NEXT_VALUE, column), following)
        store(numbers, (PREDICTION, column), q)
        store(problem.features, (0, column), slope)
        for j in range(len(problem.back)):
            store(problem.back, (j, column), slope * load(surface.layer, (1, j, 0), WIDTH))
        for j in range(len(problem.features) - 1):
            store(problem.features, (1 + j, column), load(surface.layer, (0, j, 0), WIDTH))


@helper
def _weigh(fit: Fit, config: Record, replay: Replay) -> None:
    """Errors count for most near the best states, where a controller spends its time and values differ least.

    convex:  1 / ((p + 0.0005) (1.001 - p)) with p = -Q, as in Fisher scoring of the log-loss
    tanh:    1 / (gap + 0.3 mean gap)^2 with gap = max V - Q, so that it is the relative error that counts
    """
    weights, ends, count = fit.problem.weights, fit.cursor.ends, fit.cursor.count
    q = fit.sample.numbers[PREDICTION]
    fill(weights, 0.0)
    if fit.surface.convex:
        for n in range(count):
            weights[n] = (config.omega if n < ends else 1.0) / ((config.peps - q[n]) * (1.001 + q[n]))
        return
    best, mean, total = -math.inf, 0.0, 0.0
    for n in range(count):
        best = max(best, fit.sample.numbers[NEXT_VALUE, n] if n >= ends else fit.sample.numbers[REWARD, n])
    for n in range(count):
        mean += max(best - q[n], 0.0) / count
    for n in range(count):
        stands_for = replay.seen[TERMINAL] / ends if n < ends else replay.seen[LIVE] / (count - ends)
        weights[n] = stands_for / (max(best - q[n], 0.0) / (mean + 1e-12) + config.rel) ** 2
        total += weights[n]
    for n in range(count):
        weights[n] *= count / total


@helper
def advance_fit(
    fit: Fit, config: Record, replay: Replay, scaler: Scaler, units: Record, network: Network, seed: int, sweeps: int
) -> bool:
    """Run up to `sweeps` more sweeps. After the last, give `network` the result and return True."""
    cursor, problem, trial = fit.cursor, fit.problem, fit.surface.network
    w, w_sum = fit.unknowns[0], fit.unknowns[1]
    if cursor.sweep == 0:
        seed_stream(cursor.stream, seed, LEARNER, replay.seen[LIVE] + replay.seen[TERMINAL])
        exchange(network, w, len(w), False)
        fill(w_sum, 0.0)
        for j in range(network.units):
            trial.output[0, j] = network.output[0, j]
    averaged = max(int(config.n_sweeps * config.avg), 1)
    for sweep in range(cursor.sweep, min(cursor.sweep + sweeps, config.n_sweeps)):
        fresh = sweep % config.its == 0
        if fresh:
            _gather(fit, config, replay, scaler, units)
        exchange(trial, w, len(w), True)
        _measure(fit, config, units, config.first if fresh else 1)
        columns, strength = -(-cursor.count // WIDTH) * WIDTH, (cursor.count / 300) ** config.spow
        if fresh:
            _weigh(fit, config, replay)
            cursor.factored = factorize(problem, columns, strength, config.damping)
        if cursor.factored:
            improve(problem, columns, strength, config.radius, w)
        if sweep >= config.n_sweeps - averaged:
            for i in range(len(w)):
                w_sum[i] += w[i] / averaged
        cursor.sweep += 1
    if cursor.sweep < config.n_sweeps:
        return False
    exchange(network, w_sum, len(w), True)
    cursor.sweep = 0
    return True
