"""The maximisers by name, and the critic: a Q network together with one of them.

Each maximiser is a named tuple of its own, so that a kernel compiles only the one that it is given.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrl.kernels import derivative_free, newton
from fastrl.kernels.jit import helper, implements
from fastrl.kernels.projected_newton import Climber, climb, new_climber
from fastrl.kernels.shallow import Network
from fastrl.kernels.simd import aligned_zeros, f32, load, store
from fastrl.kernels.surface import WIDTH, Surface, even_points, keep_best, maximize, new_surface, spread

CLIMB_STEPS = 20


class Safeguarded(NamedTuple):
    """Newton's method for one action."""

    actions: int = 1


class Printed(NamedTuple):
    """The paper's Algorithm 1."""

    actions: int = 1


class Projected(NamedTuple):
    """Newton's method for several actions, from each of `starts`."""

    starts: np.ndarray  # (m, a multiple of WIDTH)
    points: np.ndarray  # (m, WIDTH)
    climber: Climber


@helper
def _section(surface: Surface, z: np.ndarray) -> newton.Section:
    network = surface.network
    return newton.Section(z, network.hidden[surface.observed], network.output[0], network.units, surface.convex)


@implements(maximize, Safeguarded)
def _safeguarded(search: Safeguarded, surface: Surface, z: np.ndarray, action: np.ndarray) -> float:
    action[0], value = newton.safeguarded(_section(surface, z))
    return value


@implements(maximize, Printed)
def _printed(search: Printed, surface: Surface, z: np.ndarray, action: np.ndarray) -> float:
    action[0], value = newton.printed(_section(surface, z))
    return value


@implements(maximize, Projected)
def _projected(search: Projected, surface: Surface, z: np.ndarray, action: np.ndarray) -> float:
    spread(surface, z)
    points, best = search.points, f32(-math.inf)
    for first in range(0, search.starts.shape[1], WIDTH):
        for i in range(len(points)):
            store(points, (i, 0), load(search.starts, (i, first), WIDTH))
        best = keep_best(climb(search.climber, surface, 0, points, 0, CLIMB_STEPS), points, 0, best, action)
    return best


def _new_newton(actions: int) -> Safeguarded | Projected:
    if actions == 1:
        return Safeguarded()
    # Stretched and clipped, so that many starts lie on the faces and corners, as many maxima do.
    starts = np.clip(1.5 * even_points(actions, WIDTH * (1 if actions < 3 else 2)), -1.0, 1.0)
    return Projected(starts, aligned_zeros(actions, WIDTH), new_climber(actions))


class Maximizer(NamedTuple):
    new: Callable[[int], Any]
    most_actions: int


MAXIMIZERS = {
    "newton": Maximizer(_new_newton, 32),
    "newton-printed": Maximizer(Printed, 1),
    "nelder-mead": Maximizer(derivative_free.new_nelder_mead, 8),
    "cross-entropy": Maximizer(derivative_free.new_cross_entropy, 32),
    "grid": Maximizer(derivative_free.new_grid, derivative_free.GRID_ACTIONS),
}


class Critic(NamedTuple):
    search: Any  # a named tuple that implements `maximize`
    surface: Surface
    hidden: np.ndarray  # scratch, a number for each unit


def new_critic(network: Network, convex: bool, actions: int, maximizer: str) -> Critic:
    """It shares the network's weights, and has scratch arrays of its own."""
    search = MAXIMIZERS[maximizer].new(actions)
    return Critic(search, new_surface(network, convex, actions), aligned_zeros(network.hidden.shape[1]))


@helper
def best_action(critic: Critic, x: np.ndarray, action: np.ndarray) -> float:
    """Write the greedy action at the scaled observation x, or NaN if Q is not finite. Returns Q there."""
    surface = critic.surface
    newton.fix_state(surface.network, x, surface.observed, critic.hidden)
    value = maximize(critic.search, surface, critic.hidden, action) + surface.network.offset[0]
    if not math.isfinite(value):
        action[0] = math.nan
    return value
