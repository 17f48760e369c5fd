"""The figures in docs/newton-q.md: python -m bench.quality_newton_q [poles noise pendulum plants maximizers ablations]

No seed here was used to choose the defaults.
"""

import math
import sys

import numpy as np

import fastrl
from bench import hard_plants, more_plants  # noqa: F401  (they add their plants)
from bench.plants import PLANTS, add, box, gap_closed, lqr
from tests.test_maximizers import maximize, scipy_best

FIRST_SEED = 70_000


# A free mass in a plane, sampled at 50 Hz: one action changes little, and a poor policy drifts far away.
def mass_reset(state, p, rng):
    state[0], state[1] = rng.uniform(-1.0, 1.0), rng.uniform(-1.0, 1.0)


def mass_step(state, action, p, rng):
    for i in range(2):
        state[2 + i] += 0.02 * action[i]
        state[i] += 0.02 * state[2 + i]
    return -(state[0] ** 2 + state[1] ** 2) - 0.01 * (action[0] ** 2 + action[1] ** 2), False


# Four rooms that share heat, each with a heater of its own size, and a noisy reward.
def rooms_reset(state, p, rng):
    for i in range(4):
        state[i] = rng.uniform(12.0, 28.0)


def rooms_step(state, action, p, rng):
    mean, cost = (state[0] + state[1] + state[2] + state[3]) / 4.0, rng.normal(0.0, 3.0)
    for i in range(4):
        state[i] += 0.1 * (action[i] / (400.0 * (1 + i)) + 0.3 * (mean - state[i]) + 0.1 * (5.0 - state[i]))
        cost += (state[i] - 19.0 - i) ** 2
    return -cost, False


def thermostats(x):
    return 400.0 * np.arange(1, 5) * (5.0 * (np.arange(19, 23) - x) + 0.1 * (x - 5.0))


mass = {"reset": mass_reset, "step": mass_step, "action_space": box([-2, -2], [2, 2]), "max_episode_steps": 250}
add("mass", lqr(mass_step, [0] * 4, [0, 0], [1, 1, 99, 99], [10, 10]), state_size=4, **mass)
rooms = {"reset": rooms_reset, "step": rooms_step, "action_space": box([0] * 4, [2000, 4000, 5000, 8000])}
add("rooms", thermostats, state_size=4, max_episode_steps=100, **rooms)


def agents(task, count, **settings):
    return (fastrl.NewtonQ(task, FIRST_SEED + seed, **settings) for seed in range(count))


def balance(name, changes, successes=1, count=200, **settings):
    rows = []
    for agent in agents(fastrl.make(name, **changes), count, **settings):
        solved = agent.learn(episodes=1000, until_solved=True, successes=successes).solved
        rows.append((solved, agent.episodes, successes > 1 and solved and fastrl.evaluate(agent, 10).survived.all()))
    solved, episodes, tested = np.array(rows).T
    testing = f", testing {tested.mean():.1%}" if successes > 1 else ""
    print(f"{name} {changes} {settings}: solved {solved.mean():.1%}, median {np.median(episodes):g}{testing}")


def poles():
    for name in "SinglePole-v0", "DoublePole-v0":
        balance(name, {})
        params = fastrl.make(name).params
        for kind in "half_length", "pole_mass":
            for factor in 0.7, 1.3:
                balance(name, {key: round(factor * value, 6) for key, value in params.items() if key.endswith(kind)})


def noise():
    for changes in {}, {"gaussian_action_noise": 0.1}, {"uniform_action_noise": 0.5}:
        balance("SinglePole-v0", changes, 10)
    for changes in {"gaussian_action_noise": 0.1}, {"uniform_action_noise": 0.5, "max_angle": math.radians(36)}:
        balance("DoublePole-v0", changes, 10)


def pendulum(count=200):
    rows = []
    for agent in agents("Pendulum-v1", count):
        solved, steps = agent.learn(10_000, until_solved=True).solved, agent.steps
        agent.learn(10_000 - steps)
        rows.append((solved, steps, fastrl.evaluate(agent, 100, agent.seed).returns.mean()))
    solved, steps, final = np.array(rows).T
    print(f"Pendulum-v1: reached {solved.mean():.1%}, median {np.median(steps):g} steps;", end=" ")
    print(f"at 10,000 steps {np.mean(final >= -200):.1%}, median return {np.median(final):.0f}")


def gaps(name, count, **settings):
    shares = []
    for agent in agents(PLANTS[name], count, **settings):
        agent.learn(20_000)
        shares.append(gap_closed(agent))
    print(f"{name} {settings}: median {np.median(shares):.1%}, worst {min(shares):.0%}")


def plants():
    for name, plant in PLANTS.items():
        if not plant.spaces.choices:
            gaps(name, 15)


def maximizers():
    """On trained networks, at states from their memories: the share within 1e-4 of SciPy's best of 12 starts."""
    rng = np.random.default_rng(0)
    for name in "slider", "drone", "stage", "rooms":
        lost = {maximizer: [] for maximizer in ("newton", "nelder-mead", "cross-entropy", "grid")}
        for agent in agents(PLANTS[name], 3):
            agent.learn(3000)
            scaler, network = agent._scaler, agent._network
            states = (agent._state.replay.rows[0][:2500:25, : len(scaler.mean)] - scaler.mean) * scaler.gain
            best = [scipy_best(network, x, True, rng) for x in states]
            for maximizer, values in lost.items():
                values.extend(best - maximize(network, states, maximizer, True)[1])
        print(name, ", ".join(f"{key} {np.mean(np.array(values) <= 1e-4):.1%}" for key, values in lost.items()))


def ablations():
    for settings in {"gamma": 0.9}, {"exploration": 0.0}, {"normalize_observations": False}:
        balance("DoublePole-v0", {}, count=20, **settings)
    for settings in {"network": "tanh"}, {"advantage": 0.0}, {"exploration": 0.2}:
        gaps("mass", 15, **settings)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (poles, noise, pendulum, plants, maximizers, ablations)}
    for part in sys.argv[1:] or parts:
        parts[part]()
