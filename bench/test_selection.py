"""Action selection: the Newton paper's budget of 2 ms, and the gain over plain scalar code."""

import time

import numpy as np
import pytest

import fastrl
from bench import scalar
from bench.timing import note, side_by_side
from fastrl.agents import ALGORITHMS, algorithm
from fastrl.kernels.jit import kernel
from fastrl.kernels.maximizers import best_action

BUDGET = 0.002
MAXIMIZERS = ["newton", "newton-printed"]
SEEDS = range(100, 110)


@kernel
def select_all(critic, states, actions):
    for row in range(len(states)):
        best_action(critic, states[row], actions[row])


def weights(agent):
    arrays = agent._arrays()
    return arrays["q.hidden"].astype(float), np.append(arrays["q.output"], arrays["q.offset"]).astype(float)


@pytest.mark.parametrize("maximizer", MAXIMIZERS)
def test_selection_in_the_kernel(benchmark, maximizer):
    """On trained networks, at states that their policies visit."""
    cases = []
    for seed in SEEDS:
        agent = fastrl.NMSarsa("SinglePole-v0", seed, maximizer=maximizer)
        agent.learn(episodes=1000, until_solved=True)
        states = fastrl.record(agent, env=fastrl.make(agent.env, uniform_action_noise=0.5)).observations
        states = np.resize(states, (1000, 4)) / agent.config.observation_scale
        cases.append((agent._model(), states.astype(np.float32), weights(agent), states))
    ours, theirs = np.zeros((1000, 1), np.float32), np.zeros(1000)

    def vectorised():
        for critic, states, _, _ in cases:
            select_all(critic, states, ours)

    def plain():
        for _, _, (w, v), states in cases:
            scalar.select_all(w, v, states, theirs)

    fast, slow = side_by_side(vectorised, plain)
    benchmark(vectorised)
    count = 1000 * len(cases)
    note(benchmark, nanoseconds=1e9 * fast / count, scalar_nanoseconds=1e9 * slow / count, speedup=slow / fast)
    assert np.median(abs(ours[:, 0] - theirs)) < 1e-3
    assert fast / count < BUDGET
    assert slow / fast >= 8


@pytest.mark.parametrize("maximizer", MAXIMIZERS)
def test_a_whole_nm_sarsa_step(benchmark, maximizer):
    """The first 10,000 steps of ten runs, from the same initial weights."""
    steps, longest = 10_000, []

    def vectorised():
        for seed in SEEDS:
            fastrl.NMSarsa("SinglePole-v0", seed, maximizer=maximizer).learn(steps)

    def plain():
        for seed in SEEDS:
            agent = fastrl.NMSarsa("SinglePole-v0", seed)
            scale = np.array(agent.config.observation_scale)
            longest.append(scalar.train(*weights(agent), scale, steps, np.random.default_rng(seed)))

    fast, slow = side_by_side(vectorised, plain)
    benchmark(vectorised)
    count = steps * len(SEEDS)
    note(benchmark, nanoseconds=1e9 * fast / count, scalar_nanoseconds=1e9 * slow / count, speedup=slow / fast)
    assert max(longest) == 6000  # the baseline learns too
    assert slow / fast >= 6


@pytest.mark.parametrize("name", ALGORITHMS)
def test_act(benchmark, name):
    agent = algorithm(name)("Pendulum-v1")
    agent.learn(2048)
    observations = np.random.default_rng(0).normal(size=(20_000, 3)).astype(np.float32)
    agent.act(observations[0])
    benchmark(agent.act, observations[0])
    stamps = [time.perf_counter()]
    for observation in observations:
        agent.act(observation)
        stamps.append(time.perf_counter())
    median, rare = np.quantile(np.diff(stamps), [0.5, 0.999])
    (batch,) = side_by_side(lambda: agent.act(observations))
    note(benchmark, microseconds=1e6 * median, one_in_a_thousand=1e6 * rare, in_a_batch=1e6 * batch / len(observations))
    assert rare < BUDGET
