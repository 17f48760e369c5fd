"""Tiny plants and environments whose right answers are known, and helpers that many tests share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

import fastrl
from fastrl.agents import ALGORITHMS, algorithm

ROOT = Path(__file__).parent.parent
AGENTS = [algorithm(name) for name in ALGORITHMS]
DISCRETE_AGENTS = [kind for kind in AGENTS if kind.takes_discrete_actions]


def clock_reset(state, p, rng):
    state[1] = p.end if rng.random() < p.chance else 1e9


def clock_step(state, action, p, rng):
    state[0] += 1.0
    return p.reward, state[0] >= state[1]


def clock_observe(state, observation, p):
    observation[0] = state[0] * p.visible
    observation[1] = observation[0]


def clock(actions=None, **settings):
    """Pays `reward` for each step. With probability `chance` an episode terminates at step `end`."""
    plant = fastrl.Plant(
        reset=clock_reset,
        step=clock_step,
        observe=clock_observe,
        state_size=2,
        action_space=actions or Box(-1.0, 1.0, (1,)),
        max_episode_steps=8,
        params={"reward": 1.0, "end": 8.0, "chance": 0.0, "visible": 1.0},
    )
    return fastrl.make(plant, **settings)


def servo_reset(state, p, rng):
    state[0] = p.offset + p.unit * rng.uniform(-1.0, 1.0)


def servo_step(state, action, p, rng):
    error = (state[0] - p.offset) / p.unit
    error = min(max(error + 0.3 * (2.0 * (action[0] - p.low) / (p.high - p.low) - 1.0), -2.0), 2.0)
    state[0] = p.offset + p.unit * error
    return -p.price * error * error, False


SERVO = fastrl.Plant(
    reset=servo_reset,
    step=servo_step,
    state_size=1,
    action_space=lambda p: Box(p.low, p.high, (1,)),
    max_episode_steps=20,
    params={"offset": 0.0, "unit": 1.0, "price": 1.0, "low": -1.0, "high": 1.0},
    name="servo",
)
"""An integrator in any units. In units of `price`, doing nothing earns -6.7 and the best policy -0.15."""


class Recorder(gymnasium.Env):
    """A random walk that keeps every action and observation, in all of its copies together."""

    def __init__(self, action_space=None, observation_space=None, reuse=False, limit=10):
        self.action_space = action_space or Box(-1.0, 1.0, (1,))
        self.observation_space = observation_space or Box(-1.0, 1.0, (2,))
        self.reuse, self.limit, self.actions, self.seeds = reuse, limit, [], []
        self.buffer = np.zeros(2, np.float32)

    def __deepcopy__(self, memo):
        twin = Recorder(self.action_space, self.observation_space, self.reuse, self.limit)
        twin.actions, twin.seeds = self.actions, self.seeds
        return twin

    def observe(self):
        if self.observation_space.shape != (2,):
            return self.observation_space.sample()
        self.buffer[:] = self.np_random.uniform(-1, 1, 2)
        return self.buffer if self.reuse else self.buffer.copy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds += [] if seed is None else [seed]
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.actions.append(action)
        self.time += 1
        return self.observe(), float(self.np_random.normal()), False, self.time >= self.limit, {}


def arrays(agent):
    """Everything that an agent would save."""
    return agent._snapshot()[1]


def assert_same(first, second):
    assert (first.steps, first.episodes) == (second.steps, second.episodes)
    mine, theirs = arrays(first), arrays(second)
    assert mine.keys() == theirs.keys()
    for name in mine.keys() - {key for key in mine if key.startswith("env.log.")}:  # stale once collected
        np.testing.assert_array_equal(mine[name], theirs[name], name)


def start_python(code, cwd=None, path=ROOT, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)],
        cwd=cwd or path,
        env={**os.environ, "PYTHONPATH": str(path), **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output(process):
    out, errors = process.communicate(timeout=400)
    assert process.returncode == 0, errors
    return out.strip()


def run_python(code, **options):
    return output(start_python(code, **options))


THREE_CHOICES = Discrete(3, start=-1)
