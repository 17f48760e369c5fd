"""Plants unlike the built-in tasks, each with a designed controller, to try default settings on.

They have awkward units, offset and lopsided action ranges, several actions, and dense and sparse rewards.
"""

import functools
import math
from types import SimpleNamespace

import numpy as np
import scipy.linalg
from gymnasium.spaces import Box, Discrete

import fastrl

CONTROLLERS = {}
PLANTS = {}


def box(low, high):
    return Box(np.array(low, np.float32), np.array(high, np.float32))


def add(name, controller, **plant):
    PLANTS[name] = fastrl.Plant(name=name, **plant)
    CONTROLLERS[name] = controller


def lqr(step, state, action, state_scale, action_scale):
    """The LQR controller of `step`, linearised about an equilibrium; the scales say what counts as large."""
    state, action = np.array(state, float), np.array(action, float)
    scale = np.array([*state_scale, *action_scale], float)
    quiet = SimpleNamespace(normal=lambda mean, sd: mean)

    def following(point):
        moved = point[: len(state)].copy()
        step(moved, point[len(state) :], None, quiet)
        return moved

    point = np.concatenate([state, action])
    jacobian = np.array([following(point + d) - following(point - d) for d in np.diag(1e-5 * scale)]).T / 2e-5
    jacobian /= scale[: len(state), None]
    a, b = jacobian[:, : len(state)], jacobian[:, len(state) :]
    cost = scipy.linalg.solve_discrete_are(a, b, np.eye(len(state)), np.eye(len(action)))
    gain = np.linalg.solve(np.eye(len(action)) + b.T @ cost @ b, b.T @ cost @ a)
    return lambda x: action - scale[len(state) :] * (gain @ ((x - state) / scale[: len(state)]))


# A mass on a rail, which is to sit at 0.
def slider_reset(state, p, rng):
    state[0] = rng.uniform(-1.0, 1.0)


def slider_step(state, action, p, rng):
    state[1] += 0.05 * (action[0] + rng.normal(0.0, 0.01))
    state[0] += 0.05 * state[1]
    return -(state[0] ** 2), abs(state[0]) > 5.0


add(
    "slider",
    lqr(slider_step, [0, 0], [0], [0.1, 0.6], [2]),
    reset=slider_reset,
    step=slider_step,
    state_size=2,
    action_space=box([-2], [2]),
    max_episode_steps=200,
)


# An oven in kelvin and watts: the element heats the load, which is to hold 450 K.
def oven_reset(state, p, rng):
    state[0] = state[1] = rng.uniform(400.0, 480.0)


def oven_step(state, action, p, rng):
    flow = 60.0 * (state[0] - state[1])
    state[0] += 5.0 * (action[0] - flow) / 2000.0
    state[1] += 5.0 * (flow - 15.0 * (state[1] - 290.0)) / 5000.0 + rng.normal(0.0, 0.05)
    return -10.0 * (state[1] - 450.0) ** 2, False


add(
    "oven",
    lqr(oven_step, [490, 450], [2400], [100, 2], [3000]),
    reset=oven_reset,
    step=oven_step,
    state_size=2,
    action_space=box([0], [10000]),
    max_episode_steps=150,
)


# A ball under a magnet, in metres and amperes. It is unstable, and the reward is for staying in the gap.
def maglev_reset(state, p, rng):
    state[0] = 5e-3 + rng.uniform(-4e-4, 4e-4)


def maglev_step(state, action, p, rng):
    state[1] += 2e-3 * 9.81 * (1.0 - (action[0] / 0.8 * 5e-3 / state[0]) ** 2)
    state[0] += 2e-3 * state[1]
    error = (state[0] - 5e-3) / 2e-3
    return 1e-3 * (1.0 - error * error), abs(error) > 1.0


add(
    "maglev",
    lqr(maglev_step, [5e-3, 0], [0.8], [2e-4, 0.05], [0.3]),
    reset=maglev_reset,
    step=maglev_step,
    state_size=2,
    action_space=box([0], [2]),
    max_episode_steps=300,
)


# Two tanks in series, each with a pump of its own size, in cubic metres a second.
def tanks_reset(state, p, rng):
    state[0], state[1] = rng.uniform(0.1, 1.2), rng.uniform(0.1, 1.2)


def tanks_step(state, action, p, rng):
    across, out = 4e-4 * math.sqrt(state[0]), 1e-3 * math.sqrt(state[1])
    state[0] = max(state[0] + 2.0 * (action[0] - across) / 0.02, 0.0)
    state[1] = max(state[1] + 2.0 * (action[1] + across - out) / 0.05, 0.0)
    return -abs(state[0] - 0.81) - abs(state[1] - 0.36), False


add(
    "tanks",
    lqr(tanks_step, [0.81, 0.36], [3.6e-4, 2.4e-4], [0.02, 0.02], [5e-4, 1e-3]),
    reset=tanks_reset,
    step=tanks_step,
    state_size=2,
    action_space=box([0, 0], [1e-3, 3e-3]),
    max_episode_steps=100,
)


# A drone in a vertical plane, with two rotors that only push.
def drone_reset(state, p, rng):
    state[0], state[1], state[2] = (
        rng.uniform(-1.0, 1.0),
        10.0 + rng.uniform(-1.0, 1.0),
        rng.uniform(-0.2, 0.2),
    )


def drone_step(state, action, p, rng):
    thrust = action[0] + action[1]
    state[3] -= 0.04 * thrust * math.sin(state[2])
    state[4] += 0.04 * (thrust * math.cos(state[2]) - 9.81)
    state[5] += 0.04 * 3.0 * (action[0] - action[1])
    for i in range(3):
        state[i] += 0.04 * state[3 + i]
    distance = math.hypot(state[0], state[1] - 10.0)
    return 1.0 - distance / 4.0, distance > 4.0 or abs(state[2]) > 1.2


add(
    "drone",
    lqr(drone_step, [0, 10, 0, 0, 0, 0], [4.905, 4.905], [0.3, 0.3, 0.5, 1, 1, 3], [3, 3]),
    reset=drone_reset,
    step=drone_step,
    state_size=6,
    action_space=box([0, 0], [12, 12]),
    max_episode_steps=200,
)


# A three-axis stage in millimetres, with lopsided drives and a target that is part of the state.
def stage_reset(state, p, rng):
    for i in range(3):
        state[i], state[6 + i] = 500.0 + rng.uniform(-50.0, 50.0), 500.0 + rng.uniform(-50.0, 50.0)


def stage_step(state, action, p, rng):
    cost = 0.0
    for i, gain in enumerate((300.0, 20.0, 4000.0)):
        state[3 + i] += 0.05 * (gain * action[i] - 2.0 * state[3 + i])
        state[i] += 0.05 * state[3 + i]
        cost += (state[i] - state[6 + i]) ** 2
    return -math.sqrt(cost), False


add(
    "stage",
    lambda x: (100.0 * (x[6:] - x[:3]) - 15.0 * x[3:6]) / [300.0, 20.0, 4000.0],
    reset=stage_reset,
    step=stage_step,
    state_size=9,
    action_space=box([-1, -30, -0.1], [3, 10, 0.1]),
    max_episode_steps=100,
)


# Sparse: a puck earns 1 for each step that it spends on a small pad.
def pad_reset(state, p, rng):
    state[0], state[1] = rng.uniform(-1.0, 1.0), rng.uniform(-1.0, 1.0)


def pad_step(state, action, p, rng):
    state[0] = min(max(state[0] + 0.1 * action[0], -1.5), 1.5)
    state[1] = min(max(state[1] + 0.01 * action[1], -1.5), 1.5)
    return 1.0 if math.hypot(state[0] - 0.4, state[1] + 0.3) < 0.25 else 0.0, False


add(
    "pad",
    lambda x: ([0.4, -0.3] - x) * [10.0, 100.0],
    reset=pad_reset,
    step=pad_step,
    state_size=2,
    action_space=box([-1, -15], [2, 10]),
    max_episode_steps=60,
)


# Sparse: one reward, for bringing a trolley to rest at its dock.
def dock_reset(state, p, rng):
    state[0] = rng.uniform(100.0, 140.0)


def dock_step(state, action, p, rng):
    state[1] += 0.5 * (action[0] / 400.0 - 0.2 * state[1])
    state[0] += 0.5 * state[1]
    docked = abs(state[0] - 120.0) < 1.5 and abs(state[1]) < 0.5
    return 1e4 if docked else 0.0, docked or abs(state[0] - 120.0) > 50.0


add(
    "dock",
    lqr(dock_step, [120, 0], [0], [2, 2], [500]),
    reset=dock_reset,
    step=dock_step,
    state_size=2,
    action_space=box([-600], [1000]),
    max_episode_steps=100,
)


# Discrete: thrusters that fire -1, 0 or 1 hold a satellite's attitude, in radians near 1e-3.
def satellite_reset(state, p, rng):
    state[0], state[1] = rng.uniform(-3e-3, 3e-3), rng.uniform(-2e-4, 2e-4)


def satellite_step(state, action, p, rng):
    state[1] += 4e-5 * action[0] + rng.normal(0.0, 2e-6)
    state[0] += state[1]
    return -abs(state[0]) - 1e-5 * abs(action[0]), False


add(
    "satellite",
    lambda x: -int(np.clip(np.round((x[0] + x[1] * (1 + abs(x[1]) / 8e-5)) / 1e-4), -1, 1)),
    reset=satellite_reset,
    step=satellite_step,
    state_size=2,
    action_space=Discrete(3, start=-1),
    max_episode_steps=100,
)


def mean_return(env, controller, episodes=200):
    """Of a Python function of the observation, in a Gymnasium environment."""
    total = 0.0
    for episode in range(episodes):
        observation, done = env.reset(seed=episode)[0], False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(controller(observation))
            total, done = total + reward, terminated or truncated
    return total / episodes


@functools.cache
def references(name):
    """The mean returns of a random policy and of the designed controller."""
    env = PLANTS[name].to_gymnasium()
    env.action_space.seed(0)
    return mean_return(env, lambda _: env.action_space.sample()), mean_return(env, CONTROLLERS[name])


def gap_closed(agent):
    """0 for an agent as good as a random policy, 1 for one as good as the designed controller."""
    random, designed = references(agent.env.name)
    return (fastrl.evaluate(agent, episodes=200, seed=1).returns.mean() - random) / (designed - random)
