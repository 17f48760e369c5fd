"""Steps per second of each plant and each learner, over a range of shapes; and memory over long runs."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import fastrl
from bench.stepping import random_stepper
from bench.timing import note, side_by_side
from fastrl.agents import ALGORITHMS, algorithm
from fastrl.envs import TASKS


def median(benchmark, function, rounds=3):
    benchmark.pedantic(function, rounds=rounds, warmup_rounds=1)
    return benchmark.stats.stats.median


def chain_reset(state, p, rng):
    for i in range(len(state)):
        state[i] = rng.uniform(-1.0, 1.0)


def chain_step(state, action, p, rng):
    cost = 0.0
    for i in range(len(state)):
        state[i] = 0.95 * state[i] + 0.1 * action[i % len(action)]
        cost += state[i] * state[i]
    return -cost, False


def chain(observations=4, actions=1):
    """A user's plant of any size."""
    space = gymnasium.spaces.Box(-1.0, 1.0, (actions,))
    return fastrl.Plant(
        reset=chain_reset, step=chain_step, state_size=observations, action_space=space, max_episode_steps=100
    )


@pytest.mark.parametrize("count", [1, 1024])
@pytest.mark.parametrize("task", [*TASKS, chain()], ids=lambda task: getattr(task, "name", task))
def test_a_plant_step(benchmark, task, count):
    wander = random_stepper(task, count)
    note(benchmark, nanoseconds=1e9 * median(benchmark, lambda: wander(204_800 // count)) / 204_800)


PAIRS = [
    (n, t)
    for n in ALGORITHMS
    for t in TASKS
    if algorithm(n).takes_discrete_actions or not fastrl.make(t).spaces.choices
]


def time_learning(benchmark, name, task, steps, **settings):
    steps = steps // 10 if name == "newton-q" else steps
    seconds = median(benchmark, lambda: algorithm(name)(task, **settings).learn(steps))
    note(benchmark, microseconds=1e6 * seconds / steps)
    return seconds / steps


@pytest.mark.parametrize(("name", "task"), PAIRS)
def test_a_training_step(benchmark, name, task):
    time_learning(benchmark, name, task, 20_480)


@pytest.mark.parametrize(("observations", "actions"), [(2, 1), (12, 2), (60, 6)])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_sizes_of_plant(benchmark, name, observations, actions):
    time_learning(benchmark, name, chain(observations, actions), 10_240)


@pytest.mark.parametrize("net_arch", [(7,), (7, 7, 7), (100,), (100, 100), (256, 256), (256, 256, 256)], ids=str)
@pytest.mark.parametrize("name", ["ppo", "trpo"])
def test_sizes_of_network(benchmark, name, net_arch):
    per_step = time_learning(benchmark, name, chain(), 4096, net_arch=net_arch)
    note(benchmark, nanoseconds_per_weight=1e9 * per_step / np.dot((4, *net_arch), (*net_arch, 1)))


@pytest.mark.parametrize("n_envs", [1, 3, 16, 100, 1024])
@pytest.mark.parametrize("name", ["ppo", "trpo", "lfa-npg"])
def test_numbers_of_environments(benchmark, name, n_envs):
    time_learning(benchmark, name, chain(), 20_480, n_envs=n_envs, n_steps=2048 // n_envs)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_around_learning(benchmark, name, tmp_path):
    """Making an agent, evaluating it, saving it and loading it."""
    kind, path = algorithm(name), tmp_path / "agent.npz"
    agent = kind("Pendulum-v1")
    agent.learn(3000)
    calls = lambda: kind("Pendulum-v1"), lambda: agent.save(path), lambda: fastrl.load(path)
    make, save, load = (1e3 * seconds for seconds in side_by_side(*calls))
    evaluate = median(benchmark, lambda: fastrl.evaluate(agent, 100))
    note(benchmark, make_ms=make, save_ms=save, load_ms=load, evaluate_nanoseconds_per_step=1e9 * evaluate / 20_000)


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1"])
def test_the_bridge_keeps_up_with_a_bare_loop(benchmark, name):
    env, steps = gymnasium.make(name), 20_000
    actions = [env.action_space.sample() for _ in range(steps)]
    actions = [action if action.ndim else int(action) for action in actions]
    wander = random_stepper(lambda: gymnasium.make(name), 1)

    def bare():
        env.reset()
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    ours, theirs = side_by_side(lambda: wander(steps), bare)
    median(benchmark, lambda: wander(steps))
    note(benchmark, share_of_bare_rate=theirs / ours)
    assert theirs / ours >= 0.8


@pytest.mark.parametrize(("name", "steps"), [("LFANPG", 10**8), ("CACLA", 10**7), ("PPO", 10**7), ("NewtonQ", 10**6)])
def test_memory_stays_flat(benchmark, name, steps):
    """The growth of a process's peak memory, which includes the call's history of episodes and updates."""
    code = f"""if True:
        import fastrl
        # Not getrusage, whose peak starts at that of the parent process.
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        agent = fastrl.{name}({"CartPole-v1" if name in ("LFANPG", "PPO") else "Pendulum-v1"!r})
        agent.learn({steps // 100})
        before = peak()
        agent.learn({steps})
        print(peak() / before)"""
    command = [sys.executable, "-c", code]
    growth = float(benchmark.pedantic(lambda: subprocess.check_output(command), rounds=1))
    note(benchmark, peak_over_start=growth)
    assert growth < 1.5
