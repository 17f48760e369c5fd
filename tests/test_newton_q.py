"""NewtonQ: its step against plain NumPy, its values against closed forms, and what it learns."""

import numpy as np
import pytest

import fastrl
from bench import hard_plants, plants  # noqa: F401
from bench.plain_newton_q import plain_fit, refit
from fastrl.agents.replay import LIVE, TERMINAL
from tests.probes import SERVO, assert_same, clock
from tests.test_maximizers import AIM


def test_a_convex_fit_agrees_with_plain_numpy():
    agent = fastrl.NewtonQ("DoublePole-v0", n_sweeps=5)
    agent.learn(episodes=4)
    assert agent.steps < agent.config.batch_size
    before = agent._network.hidden[:, :8].copy()
    hidden, offset = plain_fit(agent)
    refit(agent)
    moved = np.abs(hidden - before).max()
    assert moved > 0.01
    np.testing.assert_allclose(agent._network.hidden[:, :8], hidden, atol=0.02 * moved)
    assert agent._network.offset[0] == pytest.approx(offset, abs=0.02 * moved)


@pytest.mark.parametrize(("task", "median"), [("SinglePole-v0", 10), ("DoublePole-v0", 16)])
def test_it_balances_the_poles_in_a_few_episodes(task, median):
    agents = [fastrl.NewtonQ(task, seed) for seed in range(31)]
    assert all(agent.learn(episodes=200, until_solved=True).solved for agent in agents)
    assert np.median([agent.episodes for agent in agents]) <= median


@pytest.mark.parametrize("network", ["hyperbolic", "tanh"])
def test_it_swings_the_pendulum_up_and_keeps_it(network):
    steps, returns = [], []
    for seed in range(5):
        agent = fastrl.NewtonQ("Pendulum-v1", seed, network=network)
        assert agent.learn(6000, until_solved=True).solved
        steps.append(agent.steps)
        agent.learn(10_000 - agent.steps)
        returns.append(fastrl.evaluate(agent).returns.mean())
    assert np.median(steps) <= 2000
    assert np.median(returns) >= -200


def test_a_large_cost_for_falling_does_not_hide_the_small_ones():
    shares = []
    for seed in range(5):
        agent = fastrl.NewtonQ(plants.PLANTS["costly"], seed)
        agent.learn(20_000)
        shares.append(plants.gap_closed(agent))
    assert np.median(shares) > 0.95


def test_one_step_episodes_with_two_actions_give_their_reward_as_q():
    """Advantage learning doubles the gaps and more, and `q_value` must take that back."""
    agent = fastrl.NewtonQ(AIM)
    agent.learn(4000)
    x, actions = np.linspace(-0.8, 0.8, 9)[:, None], np.linspace([-0.3, 8.0], [0.3, 0.0], 9)
    np.testing.assert_allclose(agent.act(x) / [1, 10], np.c_[0.5 * x, np.full(9, 0.5)], atol=0.1)
    rewards = -((actions[:, 0] - 0.5 * x[:, 0]) ** 2) - (actions[:, 1] / 10 - 0.5) ** 2
    np.testing.assert_allclose(agent.q_value(x, actions), rewards, atol=0.04)


def test_a_maximizer_without_derivatives_drives_the_fit_too():
    agent = fastrl.NewtonQ("SinglePole-v0", maximizer="grid")
    assert agent.learn(episodes=100, until_solved=True).solved
    forces = agent.act(np.random.default_rng(0).normal(0, 0.03, (50, 4)))
    np.testing.assert_allclose(forces, forces.round(), atol=1e-5)


def test_rare_terminations_keep_their_true_weight():
    """One step in 50 ends the episode, and such steps fill a quarter of each sample. V = 1 / (1 - 0.98 gamma)."""
    plant = clock(visible=0, chance=0.02, end=1, max_episode_steps=1)
    agent = fastrl.NewtonQ(plant, batch_size=128, advantage=0, gamma=0.9)
    agent.learn(20_000)
    assert agent.q_value([0, 0], 0.0) == pytest.approx(1 / (1 - 0.98 * 0.9), rel=0.1)


@pytest.mark.parametrize("reward", [0.0, 3.0, -2.0])
def test_the_convex_network_values_survival_in_the_plants_units(reward):
    agent = fastrl.NewtonQ(clock(goal="survive", reward=reward), gamma=0.9)
    agent.learn(300)
    assert agent.config.network == "convex"
    assert agent.q_value([2, 2], 0.0) == pytest.approx(10 * reward)


def test_an_endless_episode_is_learnt_from_in_a_bounded_fair_memory():
    agent = fastrl.NewtonQ(fastrl.make(SERVO, max_episode_steps=10**9), buffer_size=500, batch_size=256)
    agent.learn(5000)
    assert fastrl.evaluate(agent, env=SERVO).returns.mean() > -1.0
    agent = fastrl.NewtonQ(clock(max_episode_steps=10**9), buffer_size=1000)
    agent.learn(100_000)
    replay = agent._state.replay
    assert (replay.seen[LIVE], replay.seen[TERMINAL]) == (100_000, 0)
    counts, _ = np.histogram(replay.rows[LIVE][:, 0], 4, (0, 100_000))
    np.testing.assert_allclose(counts, 250, atol=50)


def test_a_fit_that_is_cut_short_resumes_bit_for_bit(tmp_path):
    whole, cut = (fastrl.NewtonQ("Pendulum-v1", batch_size=256) for _ in range(2))
    whole.learn(1000)
    cut._sweeps_per_call = 7

    def interrupt(agent):
        if agent.steps == 600 and agent._fit.cursor["sweep"] == 14:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cut.learn(1000, callback=interrupt)
    cut.save(tmp_path / "agent.npz")
    for agent in cut, fastrl.load(tmp_path / "agent.npz"):
        agent.learn(400)
        assert_same(whole, agent)


@pytest.mark.parametrize(("name", "value"), [("replay.seen", -5), ("progress", (7, 0))])
def test_counters_out_of_range_are_refused_on_loading(name, value, tmp_path):
    agent = fastrl.NewtonQ("Pendulum-v1")
    agent._arrays()[name][...] = value
    agent.save(tmp_path / "agent.npz")
    with pytest.raises(ValueError, match="out of range"):
        fastrl.load(tmp_path / "agent.npz")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": "convx"}, "Did you mean 'convex'"),
        ({"net_arch": 1000}, "fits at most 2,048"),
        ({"buffer_size": 10**12}, "GB"),
        ({"gamma": 1.0}, r"gamma must be in \[0, 1\)"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        fastrl.NewtonQ("Pendulum-v1", **settings)
