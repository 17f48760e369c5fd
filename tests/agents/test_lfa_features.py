"""LFA-NPG's features, and its printed method."""

import math

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import fastrl
from tests.probes import arrays, assert_same, clock


def papers_features(o):
    return np.array([o[0], o[1], math.sin(o[2]), math.cos(o[2]), o[3], math.sin(o[3]), math.cos(o[3])])


def test_the_papers_features_and_a_users_function(tmp_path):
    agents = [fastrl.LFANPG("CartPole-v0", features=features) for features in ("paper", papers_features)]
    for agent in agents:
        agent.learn(3000)
    assert_same(*agents)
    agents[1].save(tmp_path / "agent.npz")
    with pytest.raises(ValueError, match="pass it again as features="):
        fastrl.load(tmp_path / "agent.npz")
    loaded = fastrl.load(tmp_path / "agent.npz", features=papers_features)
    np.testing.assert_array_equal(fastrl.evaluate(loaded).returns, fastrl.evaluate(agents[0]).returns)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (lambda o: o[7], "failed on a trial: IndexError"),
        (lambda o: o[0], "must return a flat array"),
        (lambda o: o[: 1 + (o[0] > 0)], "another number of features"),
        (lambda o: np.log(o), "NaN or infinity"),
        ("fourrier", "Did you mean 'fourier'"),
    ],
)
def test_bad_features(features, message):
    with pytest.raises((ValueError, fastrl.DivergedError), match=message):
        fastrl.LFANPG("CartPole-v1", features=features).learn(1000)


def target_reset(state, params, rng):
    for i in range(3):
        state[i] = rng.uniform(-1.0, 1.0)


def target_step(state, action, params, rng):
    return -((action[0] - state[0] * state[2]) ** 2), True


PRODUCT = fastrl.Plant(
    reset=target_reset, step=target_step, state_size=3, action_space=Box(-1.0, 1.0, (1,)), max_episode_steps=1
)


@pytest.mark.parametrize(
    ("features", "low", "high"),
    [("raw", -0.13, -0.1), ("polynomial", -0.003, 0), ("fourier", -0.01, 0), ("auto", -0.003, 0)],
)
def test_a_product_needs_nonlinear_features(features, low, high):
    """The best linear policy earns -E[(x0 x2)^2] = -1/9."""
    agent = fastrl.LFANPG(PRODUCT, features=features)
    agent.learn(120_000)
    assert low < fastrl.evaluate(agent, 5000).returns.mean() < high


def test_the_learner_selects_the_feature_that_matters():
    agent = fastrl.LFANPG(PRODUCT, features="auto", n_features=4)
    assert agent.feature_names == ["1", "x0", "x1", "x2"]
    agent.learn(2048)
    assert agent.feature_names == ["1", "x0", "x1", "x2", "x0*x2"]


def test_the_printed_method_estimates_q():
    """With a constant feature, w is Q = 1 / (1 - gamma), and a sample takes 2 / (1 - gamma) - 1 steps."""
    settings = {"critic_samples": 40_000, "critic_learning_rate": 0.01, "learning_rate": 0.5, "gamma": 0.8}
    task = clock(Discrete(2), max_episode_steps=300)
    agent = fastrl.LFANPG(task, method="printed", features=lambda o: (1.0,), initial_weights=[1, 1], **settings)
    history = agent.learn(episodes=1)
    np.testing.assert_allclose(arrays(agent)["actor"], [1 + 0.5 * 5, 1 + 0.5 * 5, 0, 0], rtol=0.02)
    assert history.lengths.tolist() == [300]
    assert history.diagnostics["steps"] == pytest.approx([9 * 40_000], rel=0.02)

    bounded = fastrl.LFANPG(task, method="printed", features=lambda o: (1.0,), max_weight_norm=1.0, **settings)
    bounded.learn(episodes=1)
    assert np.linalg.norm(arrays(bounded)["actor"]) == pytest.approx(0.5, rel=0.05)


def test_the_printed_method_resumes_exactly(tmp_path):
    whole, halves = (fastrl.LFANPG("CartPole-v0", method="printed") for _ in range(2))
    whole.learn(10_000)
    halves.learn(5000)
    halves.save(tmp_path / "agent.npz")
    halves = fastrl.load(tmp_path / "agent.npz")
    halves.learn(5000)
    assert_same(whole, halves)
