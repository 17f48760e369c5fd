"""More plants like those in plants.py: slower, of higher order, or nonlinear. Importing this file adds them."""

import math

import numpy as np

from bench.plants import add, box, lqr


# A ball on a beam whose tilt rate is the action. Rolling off costs much.
def beam_reset(state, p, rng):
    state[0] = rng.uniform(-0.3, 0.3)


def beam_step(state, action, p, rng):
    state[2] += 0.03 * action[0]
    state[1] -= 0.03 * 7.0 * math.sin(state[2])
    state[0] += 0.03 * state[1]
    fell = abs(state[0]) > 0.5
    return -100.0 if fell else -(state[0] ** 2), fell


add(
    "beam",
    lqr(beam_step, [0, 0, 0], [0], [0.05, 0.3, 0.3], [1]),
    reset=beam_reset,
    step=beam_step,
    state_size=3,
    action_space=box([-1], [1]),
    max_episode_steps=300,
)


# An exothermic stirred tank, to be held at its unstable steady state by the coolant's temperature.
def reactor_reset(state, p, rng):
    state[0], state[1] = rng.uniform(0.45, 0.55), rng.uniform(345.0, 355.0)


def reactor_step(state, action, p, rng):
    for _ in range(5):
        rate = min(7.2e10 * math.exp(-8750.0 / state[1]), 100.0) * state[0]
        state[0] += 0.005 * (1.0 - state[0] - rate)
        state[1] += 0.005 * (350.0 - state[1] + 209.2 * rate + 2.092 * (action[0] - state[1]))
    return -abs(state[1] - 350.0), False


add(
    "reactor",
    lqr(reactor_step, [0.5, 350], [300], [1, 1], [15]),
    reset=reactor_reset,
    step=reactor_step,
    state_size=2,
    action_space=box([270], [340]),
    max_episode_steps=200,
)


# A two-link arm with damped joints reaches for a target.
def arm_reset(state, p, rng):
    state[0], state[1] = rng.uniform(-0.5, 0.5), rng.uniform(0.7, 1.7)
    state[4], state[5] = rng.uniform(0.2, 0.5), rng.uniform(0.1, 0.5)


def arm_error(state):
    x = 0.4 * math.cos(state[0]) + 0.35 * math.cos(state[0] + state[1])
    y = 0.4 * math.sin(state[0]) + 0.35 * math.sin(state[0] + state[1])
    return state[4] - x, state[5] - y


def arm_step(state, action, p, rng):
    state[2] += 0.04 * (action[0] / 2.0 - 4.0 * state[2])
    state[3] += 0.04 * (action[1] / 0.5 - 4.0 * state[3])
    state[0] += 0.04 * state[2]
    state[1] += 0.04 * state[3]
    dx, dy = arm_error(state)
    return -math.hypot(dx, dy), False


def arm_controller(x):
    elbow = math.acos((x[4] ** 2 + x[5] ** 2 - 0.4**2 - 0.35**2) / (2 * 0.4 * 0.35))
    shoulder = math.atan2(x[5], x[4]) - math.atan2(0.35 * math.sin(elbow), 0.4 + 0.35 * math.cos(elbow))
    return (60.0 * ([shoulder, elbow] - x[:2]) - 9.0 * x[2:4]) * [2.0, 0.5]


add(
    "arm",
    arm_controller,
    reset=arm_reset,
    step=arm_step,
    state_size=6,
    action_space=box([-20, -5], [20, 5]),
    max_episode_steps=100,
)


# A DC motor in amperes, rad/s and volts follows a set speed.
def motor_reset(state, p, rng):
    state[2] = rng.uniform(100.0, 400.0)


def motor_step(state, action, p, rng):
    state[0] += 1e-3 * (action[0] - 2.0 * state[0] - 0.04 * state[1]) / 8e-3
    state[1] += 1e-3 * (0.04 * state[0] - 2e-5 * state[1]) / 5e-5 + rng.normal(0.0, 0.2)
    return -((state[1] - state[2]) ** 2), False


add(
    "motor",
    lambda x: [0.041 * x[2] + 1.5 * (x[2] - x[1]) - 3.0 * (x[0] - 5e-4 * x[2])],
    reset=motor_reset,
    step=motor_step,
    state_size=3,
    action_space=box([0], [24]),
    max_episode_steps=400,
)


# A crane moves its swinging load to the origin.
def crane_reset(state, p, rng):
    state[0] = rng.uniform(-5.0, 5.0)


def crane_step(state, action, p, rng):
    push = action[0] / 1000.0
    state[1] += 0.05 * (push - 0.1 * state[1])
    state[3] -= 0.05 * (9.81 * math.sin(state[2]) + push * math.cos(state[2])) / 4.0
    state[0] += 0.05 * state[1]
    state[2] += 0.05 * state[3]
    return -((state[0] + 4.0 * math.sin(state[2])) ** 2) - 10.0 * state[2] ** 2, False


add(
    "crane",
    lqr(crane_step, [0, 0, 0, 0], [0], [1, 3, 0.3, 3], [1500]),
    reset=crane_reset,
    step=crane_step,
    state_size=4,
    action_space=box([-2000], [2000]),
    max_episode_steps=400,
)


# A car keeps 30 m behind a leader. The brakes are stronger than the engine.
def convoy_reset(state, p, rng):
    state[0], state[1], state[2] = rng.uniform(20.0, 60.0), rng.uniform(22.0, 28.0), 25.0


def convoy_step(state, action, p, rng):
    state[2] += 0.01 * (25.0 - state[2]) + rng.normal(0.0, 0.05)
    state[1] = max(state[1] + 0.1 * (action[0] - 0.4 * state[1] ** 2) / 1500.0, 0.0)
    state[0] += 0.1 * (state[2] - state[1])
    return math.exp(-abs(state[0] - 30.0) / 10.0), state[0] < 0.0 or state[0] > 150.0


add(
    "convoy",
    lambda x: np.array([250.0 + 1500.0 * (0.5 * (x[0] - 30.0) + 1.5 * (x[2] - x[1]))]),
    reset=convoy_reset,
    step=convoy_step,
    state_size=3,
    action_space=box([-8000], [3000]),
    max_episode_steps=1000,
)
