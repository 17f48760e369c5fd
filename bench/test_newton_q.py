"""NewtonQ's speed: whole runs, a fit against plain NumPy, and each maximiser's time for an action."""

import itertools
import time

import numpy as np
import pytest
import threadpoolctl

import fastrl
from bench.plain_newton_q import plain_fit, refit
from bench.plants import PLANTS


@pytest.mark.parametrize("task", ["DoublePole-v0", "Pendulum-v1"])
def test_a_whole_run(benchmark, task):
    seeds = itertools.count()

    def run():
        return fastrl.NewtonQ(task, next(seeds)).learn(episodes=300, until_solved=True).solved

    assert benchmark.pedantic(run, rounds=30, warmup_rounds=1)


def test_a_fit_is_ten_times_quicker_than_plain_numpy(benchmark):
    agent = fastrl.NewtonQ("DoublePole-v0")
    agent.learn(steps=agent.config.batch_size)
    plain = []
    with threadpoolctl.threadpool_limits(1):  # on matrices this small, BLAS threads slow NumPy down
        for _ in range(20):
            start = time.perf_counter()
            plain_fit(agent)
            plain.append(time.perf_counter() - start)
    benchmark(refit, agent)
    ratio = min(plain) / benchmark.stats["min"]
    benchmark.extra_info["times NumPy"] = round(ratio, 1)
    assert ratio >= 10


@pytest.mark.parametrize("maximizer", ["newton", "nelder-mead", "cross-entropy", "grid"])
@pytest.mark.parametrize("plant", ["slider", "stage"])
def test_an_action(benchmark, plant, maximizer):
    agent = fastrl.NewtonQ(PLANTS[plant], maximizer=maximizer)
    agent.learn(1000)
    observations = np.ascontiguousarray(agent._state.replay.rows[0][:1000, : agent.spaces.observation_size])
    benchmark(agent.act, observations)
    benchmark.extra_info["microseconds an action"] = round(1e3 * benchmark.stats["median"], 2)
