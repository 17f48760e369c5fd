"""The pole tasks against Lagrange's equations, integrated by SciPy."""

import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import fastrl

WIDE = {"max_angle": 1e9, "max_position": 1e9}
OTHER = {"cart_mass": 2.0, "pole_mass": 0.3, "half_length": 0.7, "gravity": 5.0, "pole_friction": 1e-3}


def poles(p):
    masses = [p["pole_mass"], *([p["short_pole_mass"]] if "short_pole_mass" in p else [])]
    return np.array(masses), np.array([p["half_length"], p.get("short_half_length")][: len(masses)])


def mass_matrix(state, p):
    """For the coordinates (angles..., x); each pole is a uniform rod."""
    m, length = poles(p)
    matrix = np.diag([*(4 / 3 * m * length**2), p["cart_mass"] + m.sum()])
    matrix[-1, :-1] = matrix[:-1, -1] = m * length * np.cos(state[:-2:2])
    return matrix


def rates(_, state, force, p):
    (m, length), angles, spins = poles(p), state[:-2:2], state[1:-2:2]
    torques = m * length * p["gravity"] * np.sin(angles) - p["pole_friction"] * spins
    push = force - p["cart_friction"] * np.sign(state[-1]) + (m * length * spins**2 * np.sin(angles)).sum()
    return np.column_stack([state[1::2], np.linalg.solve(mass_matrix(state, p), [*torques, push])]).ravel()


def energy(state, p):
    m, length = poles(p)
    return state[1::2] @ mass_matrix(state, p) @ state[1::2] / 2 + p["gravity"] * m @ (length * np.cos(state[:-2:2]))


@pytest.mark.parametrize("name", ["SinglePole-v0", "DoublePole-v0"])
@pytest.mark.parametrize(("changes", "tolerance"), [({}, 3e-3), (OTHER | {"dt": 0.002, "cart_friction": 0.5}, 1e-7)])
def test_a_step_agrees_with_scipy(name, changes, tolerance):
    task, rng = fastrl.make(name, **changes), np.random.default_rng(0)
    env = task.to_gymnasium()
    for _ in range(50):
        env.reset(seed=0)
        start, force = rng.uniform(-0.2, 0.2, task.state_size), rng.uniform(-10, 10)
        start[-1] = rng.choice([-1, 1])  # the friction's sign does not change within the step
        env.state = start
        env.step([force])
        exact = solve_ivp(rates, (0, task.params["dt"]), start, args=(force, task.params), rtol=1e-11, atol=1e-12)
        np.testing.assert_allclose(env.state, exact.y[:, -1], rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["SinglePole-v0", "DoublePole-v0"])
def test_energy_is_conserved_without_friction(name):
    task = fastrl.make(name, cart_friction=0, pole_friction=0, dt=0.001, start_angle=0.5, **WIDE)
    env = task.to_gymnasium()
    env.reset(seed=0)
    start, farthest = energy(env.state, task.params), 0.0
    for _ in range(3000):
        env.step([0.0])
        farthest = max(farthest, abs(env.state[0]))
    assert farthest > math.pi
    assert energy(env.state, task.params) == pytest.approx(start, rel=1e-7)


@pytest.mark.parametrize(("name", "entries"), [("SinglePole-v0", [0, 2]), ("DoublePole-v0", [0, 2, 4])])
def test_failure_and_reward(name, entries):
    env = fastrl.make(name, dt=1e-6).to_gymnasium()
    for entry in entries:
        limit = 2.4 if entry == entries[-1] else math.radians(12)
        for factor, expected in (0.99, (0.0, False)), (1.01, (-1.0, True)), (-1.01, (-1.0, True)):
            env.reset(seed=0)
            env.state[entry] = factor * limit
            assert env.step([0.0])[1:3] == expected


def test_starts_and_parameters():
    single = fastrl.make("SinglePole-v0").to_gymnasium()
    starts = np.array([single.reset(seed=seed)[0] for seed in range(300)])
    assert 0.048 < starts[:, 0].max() <= 0.05
    assert -0.05 <= starts[:, 0].min() < -0.048
    assert not starts[:, 1:].any()
    np.testing.assert_allclose(fastrl.make("DoublePole-v0").to_gymnasium().reset()[0], [math.radians(1), *[0] * 5])
    assert fastrl.make("DoublePole-v0", max_force=25).action_space.high == 25
    assert fastrl.make("DoublePole-v0").action_space.high == 40
