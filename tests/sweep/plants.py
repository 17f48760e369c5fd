"""Small tasks for the sweep's tests, written as a user would write them."""

import os
import time

import gymnasium
import numpy as np

import fastrl

PUSH = 0.05


def reset(state, params, rng):
    state[0] = rng.uniform(-1.0, 1.0)
    if state[0] > params.raise_above:
        raise ValueError("the cart is off the bench")


def step(state, action, params, rng):
    state[1] += PUSH * action[0] / params.mass
    state[0] += 0.05 * state[1]
    return (np.nan if state[0] < params.nan_below else -(state[0] ** 2)), False


slider = fastrl.Plant(
    reset=reset,
    step=step,
    state_size=2,
    params={"mass": 1.0, "raise_above": 9.0, "nan_below": -99.0},
    action_space=gymnasium.spaces.Box(-2.0, 2.0, (1,)),
    max_episode_steps=20,
)


class Drift(gymnasium.Env):
    """It draws from NumPy's global generator, and its reward depends on how much it has been used.

    Its first step adds the process's id to the file `log`. It fails while the file `fault` exists.
    """

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,))

    def __init__(self, pause=0.0, log="", fault="", tag=""):
        self.pause, self.log, self.fault, self.tag, self.used = pause, log, fault, tag, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.age = self.np_random.uniform(-1, 1), 0
        return np.array([self.position], np.float32), {}

    def step(self, action):
        if self.log and not self.used:
            with open(self.log, "a") as file:
                print(os.getpid(), file=file)
        if self.fault and os.path.exists(self.fault):
            raise RuntimeError(self.tag or "the rig is unplugged")
        time.sleep(self.pause)
        self.position += 0.1 * float(action[0]) + np.random.normal(0.0, 0.01)
        self.age, self.used = self.age + 1, self.used + 1
        reward = -abs(self.position) - 1e-3 * self.used
        return np.array([self.position], np.float32), reward, False, self.age == 5, {}


class ThreadCounter(Drift):
    """Its reward is the most threads that any BLAS or OpenMP library may use."""

    def step(self, action):
        import threadpoolctl

        observation, *_ = super().step(action)
        return observation, max(pool["num_threads"] for pool in threadpoolctl.threadpool_info()), True, False, {}
