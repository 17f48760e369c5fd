"""Maximisers that only score Q: a grid, the cross-entropy method, and Nelder-Mead."""

import functools
import math
import statistics
from typing import NamedTuple

import numpy as np

from fastrl.kernels.jit import helper, implements, large_helper
from fastrl.kernels.simd import Vector, aligned_zeros, any_lane, f32, fma, load, padded, splat, store, total, where
from fastrl.kernels.surface import WIDTH, Surface, even_points, keep_best, maximize, score, spread

GRID_LEVELS, GRID_POINTS, GRID_ACTIONS = 21, 2500, 7
"""The most levels of an action, points in all, and actions: seven still have three levels each."""
GENERATIONS, ELITE_SHARE = 6, 0.25
SIMPLEX_EDGE, SIMPLEX_TOLERANCE, SIMPLEX_MOVES = 0.25, 1e-3, 30


@large_helper
def _score(surface: Surface, points: np.ndarray, first: int) -> Vector:
    return score(surface, 0, points, first)


class Grid(NamedTuple):
    points: np.ndarray


def new_grid(actions: int) -> Grid:
    levels = next(n for n in range(GRID_LEVELS, 1, -2) if n**actions <= GRID_POINTS)
    points = np.array(np.meshgrid(*[np.linspace(-1.0, 1.0, levels)] * actions), np.float32).reshape(actions, -1)
    return Grid(np.pad(points, ((0, 0), (0, padded(points.shape[1]) - points.shape[1])), "edge"))


@implements(maximize, Grid)
def _grid(grid: Grid, surface: Surface, z: np.ndarray, action: np.ndarray) -> float:
    spread(surface, z)
    best = f32(-math.inf)
    for first in range(0, grid.points.shape[1], WIDTH):
        best = keep_best(_score(surface, grid.points, first), grid.points, first, best, action)
    return best


class CrossEntropy(NamedTuple):
    draws: np.ndarray  # (m, GENERATIONS * population): standard normal, and the same at every call
    points: np.ndarray  # (m, population)
    scores: np.ndarray  # (2, population): Q, and each point's weight in the next mean
    gaussian: np.ndarray  # (2, m): the mean and the deviation


@functools.cache
def _normal_draws(actions: int, count: int) -> np.ndarray:
    quantile = np.vectorize(statistics.NormalDist().inv_cdf)
    return np.array(quantile(np.clip(0.5 + 0.5 * even_points(actions, count), 1e-4, 1.0 - 1e-4)), np.float32)


def new_cross_entropy(actions: int) -> CrossEntropy:
    population = WIDTH * min(2 * actions - 1, 8)
    draws = _normal_draws(actions, GENERATIONS * population)
    return CrossEntropy(
        draws, aligned_zeros(actions, population), aligned_zeros(2, population), aligned_zeros(2, actions)
    )


@helper
def _fit_elite(search: CrossEntropy) -> None:
    """The mean and deviation of the best points; those that tie with one of them count too."""
    scores, population = search.scores, search.scores.shape[1]
    count = f32(0.0)
    for first in range(0, population, WIDTH):
        values, rank = load(scores, (0, first), WIDTH), splat(0.0, WIDTH)
        for other in range(population):
            rank += where(values < scores[0, other], 1.0, 0.0)
        elite = where(rank < ELITE_SHARE * population, 1.0, 0.0)
        store(scores, (1, first), elite)
        count += total(elite)
    for i in range(len(search.points)):
        shift = square = splat(0.0, WIDTH)
        for first in range(0, population, WIDTH):
            moved = (load(search.points, (i, first), WIDTH) - search.gaussian[0, i]) * load(scores, (1, first), WIDTH)
            shift, square = shift + moved, fma(moved, moved, square)
        # The deviation is taken about the old mean, so that it cannot collapse while the mean still moves.
        search.gaussian[0, i] += total(shift) / count
        search.gaussian[1, i] = math.sqrt(total(square) / count)


@implements(maximize, CrossEntropy)
def _cross_entropy(search: CrossEntropy, surface: Surface, z: np.ndarray, action: np.ndarray) -> float:
    """Draw from a Gaussian, clip, fit the Gaussian to the best quarter, and repeat. The best point seen wins."""
    spread(surface, z)
    points, gaussian = search.points, search.gaussian
    population, best = points.shape[1], f32(-math.inf)
    for i in range(len(points)):
        gaussian[0, i], gaussian[1, i] = 0.0, 1.0
    for generation in range(GENERATIONS):
        if generation:
            _fit_elite(search)
        for first in range(0, population, WIDTH):
            for i in range(len(points)):
                draw = load(search.draws, (i, generation * population + first), WIDTH)
                store(points, (i, first), max(min(fma(draw, gaussian[1, i], gaussian[0, i]), 1.0), -1.0))
            values = _score(surface, points, first)
            store(search.scores, (0, first), values)
            best = keep_best(values, points, first, best, action)
    return best


class NelderMead(NamedTuple):
    """A simplex in each lane."""

    starts: np.ndarray  # (m, WIDTH)
    vertices: np.ndarray  # (m + 3, m + 1, WIDTH): the simplex, best first, then two trials; each a point and its Q


def new_nelder_mead(actions: int) -> NelderMead:
    return NelderMead(even_points(actions, WIDTH), aligned_zeros(actions + 3, actions + 1, WIDTH))


@helper
def _rate(surface: Surface, vertex: np.ndarray) -> Vector:
    value = _score(surface, vertex, 0)
    store(vertex, (surface.actions, 0), value)
    return value


@helper
def _swap(one: np.ndarray, other: np.ndarray, lanes: Vector) -> None:
    for i in range(len(one)):
        a, b = load(one, (i, 0), WIDTH), load(other, (i, 0), WIDTH)
        store(one, (i, 0), where(lanes, b, a))
        store(other, (i, 0), where(lanes, a, b))


@helper
def _try(surface: Surface, vertices: np.ndarray, trial: int, reach: Vector) -> Vector:
    """Score centre + reach (centre - worst), clipped, where the centre is that of all vertices but the worst."""
    m = surface.actions
    for i in range(m):
        centre = splat(0.0, WIDTH)
        for k in range(m):
            centre = fma(load(vertices, (k, i, 0), WIDTH), 1.0 / m, centre)
        point = fma(reach, centre - load(vertices, (m, i, 0), WIDTH), centre)
        store(vertices, (trial, i, 0), max(min(point, 1.0), -1.0))
    return _rate(surface, vertices[trial])


@helper
def _move(surface: Surface, vertices: np.ndarray, live: Vector) -> None:
    """One move of each sorted simplex: reflect (1), expand (2), contract (1/2 or -1/2), or else shrink by half."""
    m = surface.actions
    best, worst = load(vertices, (0, m, 0), WIDTH), load(vertices, (m, m, 0), WIDTH)
    reflected = _try(surface, vertices, m + 1, splat(1.0, WIDTH))
    expand, contract = reflected > best, reflected <= load(vertices, (m - 1, m, 0), WIDTH)
    second = _try(surface, vertices, m + 2, where(expand, 2.0, where(reflected > worst, 0.5, -0.5)))
    gained = (expand | contract) & (second > max(reflected, worst))
    shrink = live & contract & ~gained
    _swap(vertices[m + 1], vertices[m + 2], gained)
    _swap(vertices[m], vertices[m + 1], live & ~shrink)
    if any_lane(shrink):
        for k in range(1, m + 1):
            for i in range(m):
                point = load(vertices, (k, i, 0), WIDTH)
                store(vertices, (k, i, 0), where(shrink, 0.5 * (point + load(vertices, (0, i, 0), WIDTH)), point))
            _rate(surface, vertices[k])


@implements(maximize, NelderMead)
def _nelder_mead(search: NelderMead, surface: Surface, z: np.ndarray, action: np.ndarray) -> float:
    """From WIDTH starts, each until its simplex is smaller than the tolerance."""
    spread(surface, z)
    vertices, m = search.vertices, surface.actions
    for k in range(m + 1):
        for i in range(m):
            start = load(search.starts, (i, 0), WIDTH)
            edge = SIMPLEX_EDGE if i == k else 0.0
            store(vertices, (k, i, 0), start + where(start > 0.0, -edge, edge))
        _rate(surface, vertices[k])
    for left in range(SIMPLEX_MOVES * m, -1, -1):
        for last in range(1, m + 1):
            for k in range(last, 0, -1):
                ahead = load(vertices, (k, m, 0), WIDTH) > load(vertices, (k - 1, m, 0), WIDTH)
                _swap(vertices[k - 1], vertices[k], ahead)
        size = splat(0.0, WIDTH)
        for k in range(1, m + 1):
            for i in range(m):
                size = max(size, abs(load(vertices, (k, i, 0), WIDTH) - load(vertices, (0, i, 0), WIDTH)))
        if left == 0 or not any_lane(size > SIMPLEX_TOLERANCE):
            break
        _move(surface, vertices, size > SIMPLEX_TOLERANCE)
    return keep_best(load(vertices, (0, m, 0), WIDTH), vertices[0][:m], 0, f32(-math.inf), action)
