"""Plants that fail easily or pay rarely. Importing this file adds them to those in plants.py."""

import math

from bench.plants import add, box, lqr


# A cart and pole with no goal="survive": paid for staying up, or charged for errors and for falling.
def cart_reset(state, p, rng):
    for i in range(4):
        state[i] = rng.uniform(-0.05, 0.05)


def alive_step(state, action, p, rng):
    sin, cos = math.sin(state[2]), math.cos(state[2])
    push = (action[0] + 0.05 * state[3] ** 2 * sin) / 1.1
    turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos * cos / 1.1))
    state[0] += 0.02 * state[1]
    state[1] += 0.02 * (push - 0.05 * turn * cos / 1.1)
    state[2] += 0.02 * state[3]
    state[3] += 0.02 * turn
    return 1.0, abs(state[0]) > 2.4 or abs(state[2]) > 0.21


def costly_step(state, action, p, rng):
    fell = alive_step(state, action, p, rng)[1]
    return -200.0 if fell else -0.1 * state[0] ** 2 - 5.0 * state[2] ** 2 - 0.001 * action[0] ** 2, fell


for name, step in ("alive", alive_step), ("costly", costly_step):
    controller = lqr(step, [0] * 4, [0], [1, 2, 0.1, 1], [5])
    add(
        name,
        controller,
        reset=cart_reset,
        step=step,
        state_size=4,
        action_space=box([-10], [10]),
        max_episode_steps=500,
    )


# A helicopter in a plane, with two rotors, which is to hover at the origin.
def rotors_reset(state, p, rng):
    state[0], state[1], state[2] = rng.uniform(-1.0, 1.0), rng.uniform(-1.0, 1.0), rng.uniform(-0.2, 0.2)


def rotors_step(state, action, p, rng):
    lift = (action[0] + action[1]) / 0.5
    state[3] -= 0.03 * lift * math.sin(state[2])
    state[4] += 0.03 * (lift * math.cos(state[2]) - 9.81)
    state[5] += 0.3 * (action[0] - action[1])
    for i in range(3):
        state[i] += 0.03 * state[3 + i]
    lost = abs(state[0]) > 3.0 or abs(state[1]) > 3.0 or abs(state[2]) > 1.2
    return math.exp(-(state[0] ** 2) - state[1] ** 2), lost


add(
    "rotors",
    lqr(rotors_step, [0] * 6, [2.4525] * 2, [0.3, 0.3, 0.5, 2, 2, 4], [1, 1]),
    reset=rotors_reset,
    step=rotors_step,
    state_size=6,
    action_space=box([0, 0], [6, 6]),
    max_episode_steps=200,
)


# A car whose brakes are stronger than its engine. It is paid only within 0.5 m/s of a set speed.
def cruise_reset(state, p, rng):
    state[0], state[1] = rng.uniform(10.0, 35.0), rng.uniform(15.0, 30.0)


def cruise_step(state, action, p, rng):
    state[0] = max(state[0] + 0.2 * (action[0] - 0.4 * state[0] ** 2 - 150.0) / 1400.0, 0.0)
    return 1.0 if abs(state[0] - state[1]) < 0.5 else 0.0, False


add(
    "cruise",
    lambda x: [0.4 * x[0] ** 2 + 150.0 + 5000.0 * (x[1] - x[0])],
    reset=cruise_reset,
    step=cruise_step,
    state_size=2,
    action_space=box([-8000], [3000]),
    max_episode_steps=200,
)
