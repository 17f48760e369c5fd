"""fastrl's side."""

import math
import statistics
import time

import numpy as np

import fastrl
from bench.peers import work
from bench.timing import seconds, side_by_side
from fastrl.agents import algorithm

SAME = {"net_arch": (64, 64), "gamma": 0.99, "gae_lambda": 0.95, "exploration_hold": 1, "schedule_steps": None}


def ppo_rate(task, rollouts=196):
    def run():
        fastrl.PPO(task, clip_range=0.2, log_std_init=0.0, **SAME, **work.PPO).learn(rollouts * work.ROLLOUT)

    return rollouts * work.ROLLOUT / side_by_side(run, rounds=5)[0]


def trpo_rate(task, rollouts=49):
    def run():
        fastrl.TRPO(task, target_kl=0.01, log_std_init=0.0, **SAME, **work.TRPO).learn(rollouts * work.ROLLOUT)

    return rollouts * work.ROLLOUT / side_by_side(run, rounds=3)[0]


def share_of_peak(task):
    """A forward pass in the rollout, and forward and backward in each epoch, over the core's rate of FMAs."""
    from bench.peers.peak import multiply_adds_per_second

    spaces = fastrl.make(task).spaces
    first, outputs = 2 * 64 * spaces.observation_size, (spaces.choices or spaces.action_size) + 1
    forward = first + 2 * 64 * 64 + 64 * outputs
    per_step = forward + work.PPO["n_epochs"] * (3 * forward - first)
    return statistics.median(per_step * ppo_rate(task, 49) / multiply_adds_per_second() for _ in range(3))


def time_to_solve(task, name, seeds=31):
    """The median of making an agent and training it: without the checks, and with them."""
    kind, times = algorithm(name), []
    kind(task).learn(work.BUDGET, until_solved=True)
    for seed in range(work.FIRST_SEED, work.FIRST_SEED + seeds):
        start = time.perf_counter()
        agent = kind(task, seed)
        history = agent.learn(work.BUDGET, until_solved=True)
        checked = time.perf_counter() - start
        training = seconds(lambda seed=seed, steps=agent.steps: kind(task, seed).learn(steps))
        times.append((training, checked) if history.solved else (math.inf, math.inf))
    return np.median(times, axis=0).tolist()


def solve_cart_pole(seed):
    assert fastrl.LFANPG("CartPole-v1", seed).learn(work.BUDGET, until_solved=True).solved


def act_seconds(name):
    """The median, and the 99.9th percentile."""
    agent = algorithm(name)("Pendulum-v1", **{"net_arch": (64, 64)} if name in ("ppo", "trpo") else {})
    agent.learn(4096)
    observations = np.random.default_rng(0).normal(size=(20_000, 3)).astype(np.float32)
    times = [seconds(lambda observation=observation: agent.act(observation)) for observation in observations]
    return np.quantile(times[1:], [0.5, 0.999]).tolist()


def step_rate(task, count):
    from bench.stepping import random_stepper

    wander = random_stepper(task, count)
    return 1_024_000 / side_by_side(lambda: wander(1_024_000 // count))[0]


def lunar_lander_rates(rollouts=30):
    """PPO's steps per second, and those of a bare loop that replays the very same actions."""
    import gymnasium

    calls, steps = [], rollouts * work.ROLLOUT

    class Taped(gymnasium.Wrapper):
        def __init__(self):
            super().__init__(gymnasium.make("LunarLander-v3"))
            self.tape = []
            calls.append(self.tape)

        def reset(self, *, seed=None):
            self.tape.append((False, seed))
            return self.env.reset(seed=seed)

        def step(self, action):
            self.tape.append((True, action))
            return self.env.step(action)

    fastrl.PPO(Taped, **work.PPO).learn(steps)

    def bare():
        for tape in calls:
            env = gymnasium.make("LunarLander-v3")
            for stepping, value in tape:
                env.step(value) if stepping else env.reset(seed=value)

    times = side_by_side(lambda: fastrl.PPO("LunarLander-v3", **work.PPO).learn(steps), bare, rounds=3)
    return [steps / duration for duration in times]
