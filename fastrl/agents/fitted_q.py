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

from fastrl.agents.replay import LIVE, TERMINAL, Replay, draw, kind_of, share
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

NETWORKS = ("convex", "hyperbolic", "tanh")
CONVEX = NETWORKS.index("convex")

SWEEPS_PER_SAMPLE = 5
"""So many sweeps share one sample, its weights and its Cholesky factor."""
EARLY_STEPS = 1000
"""Up to this step there is far to go: a fit has twice the sweeps, and leaves the first half out of its mean."""
RADIUS = 0.4
"""The longest step of the unknowns."""
ACTION_DECAY, BIAS_DECAY, OUTPUT_DECAY = 0.04, 0.3, 0.6
"""As shares of `weight_decay`. An action moves Q little, and decay would hide that."""
CLIFF_DECAY = 3.0
"""Decay is so many times stronger once an episode has terminated: fitting that jump in Q would bend it everywhere."""

CURSOR = np.dtype(
    [
        *((name, "i8") for name in ("sweep", "ends", "count", "columns", "factored")),
        ("strength", "f8"),  # what the weight decay is multiplied by
        ("stream", STREAM),
    ]
)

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
    unknowns: np.ndarray  # (2, unknowns): those weights, and their mean over the sweeps
    spare: np.ndarray  # (2, room for the units or the inputs)


def new_fit(config: Any, observed: int, actions: int) -> Fit:
    units, size, convex = config.net_arch[0], config.batch_size, config.network == "convex"
    problem = new_regression(observed + actions, units, not convex, size)
    problem.inputs[-1] = 1.0
    inner = (observed + actions + 1) * units
    problem.decay[:inner] = config.weight_decay
    problem.decay[inner - units : inner] *= BIAS_DECAY
    problem.decay[observed * units : inner - units] *= ACTION_DECAY
    problem.decay[inner + 1 : len(problem.factor)] = OUTPUT_DECAY * config.weight_decay
    network = zero_network(observed + actions, units, 1)
    return Fit(
        np.zeros(1, CURSOR)[0],
        new_climber(actions) if config.maximizer == "newton" else MAXIMIZERS[config.maximizer].new(actions),
        new_surface(network, config.network != "tanh", actions, size),
        new_surface(network, config.network != "tanh", actions),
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
    cursor.columns = -(-cursor.count // WIDTH) * WIDTH
    for column in range(cursor.columns):
        n = min(column, cursor.count - 1)
        terminal = n < cursor.ends
        row = replay.rows[kind_of(cursor.ends, n)][sample.picks[n]]
        for first, states in ((0, inputs), (observed + actions, sample.following)):
            standardize(scaler, row[first : first + observed], x)
            for i in range(observed):
                states[i, column] = x[i]
        for i in range(actions):
            inputs[observed + i, column] = row[observed + i]
            sample.greedy[i, column] = sample.greedy[actions + i, column] = row[observed + i]
        discount = 0.0 if terminal else config.gamma
        reward = (row[len(row) - 1] - (1.0 - discount) * units.shift) / units.unit
        sample.numbers[REWARD, column] = -1.0 if terminal and config.network == CONVEX else reward
        sample.numbers[DISCOUNT, column] = discount


@helper
def _best_outputs(search: Any, fit: Fit, points: np.ndarray, steps: int, row: int) -> None:
    """max_a of the output, less c, at each of the surface's states."""
    z, action, surface = fit.spare[0], fit.spare[1], fit.surface
    for column in range(fit.cursor.columns):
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
        fix_states(surface, states, fit.cursor.columns)
        if row == NEXT_VALUE or config.advantage > 0.0:
            _best_outputs(fit.search, fit, points, steps, row)
    for column in range(0, count, WIDTH):
        q = score(surface, column, problem.inputs[surface.observed :], column) + offset
        value = load(numbers, (VALUE, column), WIDTH) + offset
        following = load(numbers, (NEXT_VALUE, column), WIDTH) + offset
        slope, excess = splat(1.0, WIDTH), splat(0.0, WIDTH)
        if config.network == CONVEX:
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
def _weigh_survival(fit: Fit) -> None:
    """K = 1 / (p (1 - p)) with p = -Q, as in Fisher scoring of the log-loss, but kept finite.

    A failure counts for little: the plant has left the region where a controller works.
    """
    q = fit.sample.numbers[PREDICTION]
    for n in range(fit.cursor.count):
        fit.problem.weights[n] = (0.005 if n < fit.cursor.ends else 1.0) / ((0.002 - q[n]) * (1.001 + q[n]))


@helper
def _weigh_returns(fit: Fit, replay: Replay) -> float:
    """K = 1 / (gap + 0.25 mean gap)^2 with gap = max V - Q, scaled to a mean of 1. Returns the mean of K e^2.

    So it is the relative error that counts, and the fit is finest near the best states, where values differ least.
    """
    weights, numbers, ends, count = fit.problem.weights, fit.sample.numbers, fit.cursor.ends, fit.cursor.count
    best, mean, total, square = -math.inf, 1e-12, 0.0, 0.0
    for n in range(count):
        best = max(best, numbers[REWARD if n < ends else NEXT_VALUE, n])
    for n in range(count):
        mean += max(best - numbers[PREDICTION, n], 0.0) / count
    for n in range(count):
        weights[n] = share(replay, ends, count, n) / (max(best - numbers[PREDICTION, n], 0.0) / mean + 0.25) ** 2
        total += weights[n]
        square += weights[n] * fit.problem.errors[n] ** 2
    for n in range(count):
        weights[n] *= count / total
    return square / total


@helper
def _prepare(fit: Fit, config: Record, replay: Replay) -> None:
    """Weigh a new sample, and factor its normal equations."""
    cursor, size = fit.cursor, math.sqrt(fit.cursor.count / 300)
    fill(fit.problem.weights, 0.0)
    if config.network == CONVEX:
        _weigh_survival(fit)
        cursor.strength, damping = size, 0.02 * size
    else:
        # As under a Gaussian prior, decay is in proportion to the error's variance: a Q that the network
        # can match is fitted finely, and one that it cannot is smoothed.
        noise = min(1000.0 * _weigh_returns(fit, replay) + 1e-9, 2.5) * (CLIFF_DECAY if cursor.ends else 1.0)
        cursor.strength, damping = size * noise, 0.07 * size * math.sqrt(noise)
    cursor.factored = factorize(fit.problem, cursor.columns, cursor.strength, damping)


@helper
def advance_fit(
    fit: Fit, config: Record, replay: Replay, scaler: Scaler, units: Record, network: Network, seed: int, sweeps: int
) -> bool:
    """Run up to `sweeps` more sweeps. After the last, give `network` the mean of their weights and return True.

    The mean damps the swings of Q-iteration.
    """
    cursor, trial = fit.cursor, fit.surface.network
    w, mean = fit.unknowns[0], fit.unknowns[1]
    seen = replay.seen[LIVE] + replay.seen[TERMINAL]
    if cursor.sweep == 0:
        seed_stream(cursor.stream, seed, LEARNER, seen)
        exchange(network, w, False)
        fill(mean, 0.0)
        for j in range(network.units):
            trial.output[0, j] = network.output[0, j]
    skipped = config.n_sweeps if seen <= EARLY_STEPS else 0
    stop = skipped + config.n_sweeps
    for sweep in range(cursor.sweep, min(cursor.sweep + sweeps, stop)):
        fresh = sweep % SWEEPS_PER_SAMPLE == 0
        if fresh:
            _gather(fit, config, replay, scaler, units)
        exchange(trial, w, True)
        _measure(fit, config, units, 2 if fresh else 1)
        if fresh:
            _prepare(fit, config, replay)
        if cursor.factored:
            improve(fit.problem, cursor.columns, cursor.strength, RADIUS, w)
        if sweep >= skipped:
            for i in range(len(w)):
                mean[i] += w[i] / config.n_sweeps
        cursor.sweep += 1
    if cursor.sweep < stop:
        return False
    exchange(network, mean, True)
    cursor.sweep = 0
    return True
