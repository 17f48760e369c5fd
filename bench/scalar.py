"""The baseline: NM-SARSA on the single pole as one would first write it, in scalar float64 under njit."""

import math

import numpy as np
from numba import njit


@njit
def q_value(w, v, x, a):
    """Q, Q' and Q''. The rows of w are the state's weights, the action's and the biases; v ends with its bias."""
    q, slope, curvature = v[-1], 0.0, 0.0
    for j in range(w.shape[1]):
        z = w[-1, j] + w[-2, j] * a
        for i in range(len(x)):
            z += w[i, j] * x[i]
        h = math.tanh(z)
        q += v[j] * h
        slope += v[j] * w[-2, j] * (1 - h * h)
        curvature -= 2 * v[j] * w[-2, j] ** 2 * h * (1 - h * h)
    return q, slope, curvature


@njit
def select(w, v, x):
    """Algorithm 1, with one pass through the network for each point."""
    best_action, best = 0.0, q_value(w, v, x, 0.0)[0]
    for start in range(5):
        a, previous = -1.0 + 0.5 * start, 11.0
        q, slope, curvature = q_value(w, v, x, a)
        for _ in range(10):
            if curvature != 0.0:
                a = min(max(a - slope / curvature, -1.0), 1.0)
            q, slope, curvature = q_value(w, v, x, a)
            if q > best:
                best_action, best = a, q
            if abs(a - previous) < 0.001:
                break
            previous = a
    return best_action


@njit
def select_all(w, v, states, actions):
    for row in range(len(states)):
        actions[row] = select(w, v, states[row])


@njit
def rates(angle, spin, speed, force):
    sin, cos = math.sin(angle), math.cos(angle)
    push = (force + 0.05 * spin * spin * sin - 5e-4 * np.sign(speed)) / 1.1
    angular = (9.8 * sin - push * cos - 2e-6 * spin / 0.05) / (0.5 * (4 / 3 - 0.1 * cos * cos / 1.1))
    return angular, push - 0.05 * angular * cos / 1.1


@njit
def advance(s, force):
    a1, b1 = rates(s[0], s[1], s[3], force)
    a2, b2 = rates(s[0] + 0.01 * s[1], s[1] + 0.01 * a1, s[3] + 0.01 * b1, force)
    a3, b3 = rates(s[0] + 0.01 * (s[1] + 0.01 * a1), s[1] + 0.01 * a2, s[3] + 0.01 * b2, force)
    a4, b4 = rates(s[0] + 0.02 * (s[1] + 0.01 * a2), s[1] + 0.02 * a3, s[3] + 0.02 * b3, force)
    s[0] += 0.02 * (s[1] + 0.02 / 6 * (a1 + a2 + a3))
    s[2] += 0.02 * (s[3] + 0.02 / 6 * (b1 + b2 + b3))
    s[1] += 0.02 / 6 * (a1 + 2 * a2 + 2 * a3 + a4)
    s[3] += 0.02 / 6 * (b1 + 2 * b2 + 2 * b3 + b4)
    return abs(s[0]) > math.pi / 15 or abs(s[2]) > 2.4


@njit
def choose(w, v, s, scale, x, time, rng):
    for i in range(4):
        x[i] = s[i] / scale[i]
    return min(max(select(w, v, x) + max(1.0 - 0.001 * time, 0.0) * rng.normal(), -1.0), 1.0)


@njit
def train(w, v, scale, steps, rng):
    """Returns the longest episode's length."""
    s, x, following = np.zeros(4), np.zeros(4), np.zeros(4)
    dw, dv = np.zeros_like(w), np.zeros_like(v)
    time = longest = 0
    a = next_a = 0.0
    for _ in range(steps):
        if time == 0:
            s[:] = 0.0
            s[0] = rng.uniform(-0.05, 0.05)
            a = choose(w, v, s, scale, x, 0, rng)
        failed, target = advance(s, 10.0 * a), -1.0
        time += 1
        if not failed:
            next_a = choose(w, v, s, scale, following, time, rng)
            target = 0.9 * q_value(w, v, following, next_a)[0]
        error = 0.06 * (target - q_value(w, v, x, a)[0])
        for j in range(w.shape[1]):
            z = w[-1, j] + w[-2, j] * a
            for i in range(4):
                z += w[i, j] * x[i]
            h = math.tanh(z)
            back = error * v[j] * (1 - h * h)
            for i in range(6):
                dw[i, j] = 0.75 * dw[i, j] + back * (x[i] if i < 4 else a if i == 4 else 1.0)
                w[i, j] += dw[i, j]
            dv[j] = 0.75 * dv[j] + error * h
            v[j] += dv[j]
        dv[-1] = 0.75 * dv[-1] + error
        v[-1] += dv[-1]
        x, following, a, longest = following, x, next_a, max(longest, time)
        time = 0 if failed or time == 6000 else time
    return longest
