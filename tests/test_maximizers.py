"""Each maximiser against something independent: a fine grid, plain NumPy, finite differences and SciPy."""

import numpy as np
import pytest
import scipy.optimize
from gymnasium.spaces import Box

import fastrl
from fastrl.kernels import newton, projected_newton
from fastrl.kernels.jit import kernel
from fastrl.kernels.maximizers import best_action, new_critic
from fastrl.kernels.shallow import zero_network
from fastrl.kernels.simd import LANES, load, splat, store
from fastrl.kernels.surface import WIDTH, score, spread

OBSERVED = 3


def random_network(rng, actions, units=12, sharpness=1.0, observed=OBSERVED):
    network = zero_network(observed + actions, units, 1)
    network.hidden[:, :units] = rng.uniform(-sharpness, sharpness, (observed + actions + 1, units))
    network.output[0, :units] = rng.uniform(-0.5, 0.5, units)
    return network


def section(network, x, convex=False):
    """Q(a) at the state x and its gradient, in float64; a may be a batch."""
    hidden, v = network.hidden[:, : network.units].astype(float), network.output[0, : network.units].astype(float)
    z, u = x @ hidden[: len(x)] + hidden[-1], hidden[len(x) : -1]

    def q(a):
        inputs = z + a @ u
        return (np.hypot(1, inputs) - 1 if convex else np.tanh(inputs)) @ v + network.offset[0]

    def gradient(a):
        inputs = z + a @ u
        return u @ (v * (inputs / np.hypot(1, inputs) if convex else 1 - np.tanh(inputs) ** 2))

    return q, gradient


@kernel
def _best_actions(critic, states, actions, values):
    for row in range(len(states)):
        values[row] = best_action(critic, states[row], actions[row])


def maximize(network, states, maximizer="newton", convex=False):
    size = len(network.hidden) - 1 - states.shape[1]
    actions, values = np.zeros((len(states), size), np.float32), np.zeros(len(states))
    _best_actions(new_critic(network, convex, size, maximizer), states.astype(np.float32), actions, values)
    return actions, values


def shortfalls(network, states, maximizer="newton", convex=False):
    """How far each answer is below the best of a 2,001-point grid."""
    grid = np.linspace(-1, 1, 2001)[:, None]
    actions, _ = maximize(network, states, maximizer, convex)
    sections = [section(network, x, convex)[0] for x in states]
    return np.array([q(grid).max() - q(a) for q, a in zip(sections, actions)])


def scipy_best(network, x, convex, rng, starts=12):
    q, gradient = section(network, x, convex)
    size = len(network.hidden) - 1 - len(x)
    return -min(
        scipy.optimize.minimize(lambda a: (-q(a), -gradient(a)), start, jac=True, bounds=[(-1, 1)] * size).fun
        for start in rng.uniform(-1, 1, (starts, size))
    )


@pytest.mark.parametrize(("convex", "sharpness"), [(False, 0.25), (False, 1.0), (False, 10.0), (True, 3.0)])
def test_one_action_matches_a_fine_grid_on_new_networks(convex, sharpness):
    rng = np.random.default_rng(0)
    networks = [random_network(rng, 1, sharpness=sharpness) for _ in range(100)]
    lost = np.array([shortfalls(network, rng.normal(size=(15, OBSERVED)), convex=convex) for network in networks])
    assert np.mean(lost <= 1e-4) >= 0.999


@pytest.mark.parametrize("task", ["SinglePole-v0", "Pendulum-v1"])
def test_one_action_matches_a_fine_grid_on_trained_networks(task):
    rng, lost = np.random.default_rng(0), []
    for seed in range(5):
        agent = fastrl.NMSarsa(task, seed)
        agent.learn(20_000)
        lost.append(shortfalls(agent._network, rng.normal(size=(300, agent.spaces.observation_size))))
    assert np.mean(np.array(lost) <= 1e-4) >= 0.999


def algorithm_1(network, x):
    q, gradient = section(network, x)
    best = np.zeros(1)
    for start in np.linspace(-1, 1, 5):
        a, previous = np.array([start]), 11.0
        for _ in range(10):
            a = np.clip(a - gradient(a) / ((gradient(a + 1e-6) - gradient(a - 1e-6)) / 2e-6), -1, 1)
            best = a if q(a) > q(best) else best
            if abs(a - previous) < 0.001:
                break
            previous = a
    return best


def test_the_printed_method_is_algorithm_1():
    rng, same, beaten = np.random.default_rng(1), [], []
    for _ in range(30):
        network, states = random_network(rng, 1), rng.normal(size=(10, OBSERVED))
        expected = [algorithm_1(network, x) for x in states]
        same.append(np.abs(maximize(network, states, "newton-printed")[0] - expected) < 2e-3)
        beaten.append(shortfalls(network, states, "newton-printed") > 1e-3)
    assert np.mean(same) >= 0.99  # a step from near an inflection magnifies float32's rounding
    assert np.mean(beaten) > 0.02


@kernel
def _derivatives(critic, x, points, one, values):
    surface = critic.surface
    network = surface.network
    newton.fix_state(network, x, len(x), critic.hidden)
    spread(surface, critic.hidden)
    store(values, 0, score(surface, 0, points, 0))
    projected_newton.derivatives(critic.search.climber, surface, points, 0, splat(1.0, WIDTH) > 0.0)
    line = newton.Section(critic.hidden, network.hidden[len(x)], network.output[0], network.units, surface.convex)
    for order, vector in enumerate(newton.derivatives(line, load(points, (0, 0), LANES))):
        store(one, (order, 0), vector)


@pytest.mark.parametrize("convex", [False, True])
def test_derivatives_agree_with_finite_differences(convex):
    rng = np.random.default_rng(2)
    network, x = random_network(rng, 3, units=11), rng.normal(size=OBSERVED).astype(np.float32)
    critic, points = new_critic(network, convex, 3, "newton"), rng.uniform(-1, 1, (3, WIDTH)).astype(np.float32)
    one, values = np.zeros((3, LANES), np.float32), np.zeros(WIDTH, np.float32)
    _derivatives(critic, x, points, one, values)
    q, steps, climber = section(network, x, convex)[0], 1e-4 * np.eye(3), critic.search.climber

    def slope(a, i):
        return (q(a + steps[i]) - q(a - steps[i])) / 2e-4

    def curvature(a, i, k):
        return (slope(a + steps[k], i) - slope(a - steps[k], i)) / 2e-4

    np.testing.assert_allclose(values, q(points.T), atol=1e-5)
    for i in range(3):
        np.testing.assert_allclose(climber.slope[i], slope(points.T, i), atol=1e-5)
        for k in range(i + 1):
            np.testing.assert_allclose(-climber.matrices[i, k], curvature(points.T, i, k), atol=1e-5)
    axis = points.T[:LANES] * [1, 0, 0]
    np.testing.assert_allclose(one, [q(axis), slope(axis, 0), curvature(axis, 0, 0)], atol=1e-5)


@pytest.mark.parametrize("actions", [1, 2, 3, 4])
def test_newton_is_as_good_as_scipy(actions):
    rng, good = np.random.default_rng(actions), []
    for trial in range(100):
        network, x, convex = random_network(rng, actions, 16), rng.normal(size=OBSERVED), trial % 2 == 1
        (action,), (value,) = maximize(network, x[None], convex=convex)
        assert value == pytest.approx(section(network, x, convex)[0](action), abs=1e-5)
        good.append(value >= scipy_best(network, x, convex, rng, 6) - 1e-4)
    assert np.mean(good) >= 0.99


@pytest.mark.parametrize("actions", [1, 3])
@pytest.mark.parametrize(
    ("maximizer", "tolerance"), [("newton", 1e-3), ("nelder-mead", 5e-3), ("cross-entropy", 0.1), ("grid", 0.084)]
)
def test_each_maximizer_finds_a_known_peak(maximizer, tolerance, actions):
    """Q = -sum_i h(2 (a_i - x_i)), whose best action is the state, clipped."""
    network = zero_network(2 * actions, actions, 1)
    network.hidden[:-1, :actions] = np.vstack([-2 * np.eye(actions), 2 * np.eye(actions)])
    network.output[0, :actions] = -1
    states = np.random.default_rng(3).uniform(-1.3, 1.3, (200, actions))
    found, _ = maximize(network, states, maximizer, True)
    assert np.abs(found).max() <= 1
    assert np.abs(found - states.clip(-1, 1)).max() <= tolerance
    np.testing.assert_array_equal(maximize(network, states[::-1], maximizer, True)[0], found[::-1])
    network.output[0] = 0
    assert np.abs(maximize(network, states, maximizer)[0]).max() <= 1
    network.output[0, 0] = np.nan
    assert np.isnan(maximize(network, states, maximizer)[0]).any(axis=1).all()


def _aim_reset(state, p, rng):
    state[0] = rng.uniform(-1.0, 1.0)


def _aim_step(state, action, p, rng):
    return -((action[0] - 0.5 * state[0]) ** 2) - (action[1] / 10.0 - 0.5) ** 2, True


AIM = fastrl.Plant(
    reset=_aim_reset,
    step=_aim_step,
    state_size=1,
    action_space=Box(np.float32([-1, -10]), np.float32([1, 10])),
    max_episode_steps=1,
    name="aim",
)


def test_nm_sarsa_learns_two_actions():
    agent = fastrl.NMSarsa(AIM)
    agent.learn(100_000)
    assert fastrl.evaluate(agent).returns.mean() > -0.03  # the middle of the range earns -0.33


@pytest.mark.parametrize("kind", [fastrl.NMSarsa, fastrl.NewtonQ])
def test_a_maximizer_that_does_not_fit_is_refused(kind):
    with pytest.raises(ValueError, match="takes one action, but aim has 2"):
        kind(AIM, maximizer="newton-printed")
    with pytest.raises(ValueError, match="Did you mean 'nelder-mead'"):
        kind(AIM, maximizer="neldermead")
