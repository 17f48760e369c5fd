"""NM-SARSA's and CACLA's updates against plain NumPy, on the transitions that the agents really saw."""

import math

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

import fastrl
from tests.probes import Recorder, arrays
from tests.reference import Shallow

SETTINGS = {"normalize_observations": False, "normalize_rewards": False, "learning_rate": 0.02, "gamma": 0.9}


class Logged(gymnasium.Wrapper):
    """Its episodes terminate and run out by turns."""

    def __init__(self, env):
        super().__init__(env)
        self.transitions, self.count = [], 0

    def reset(self, **options):
        self.count += 1
        self.observation, info = self.env.reset(**options)
        return self.observation, info

    def step(self, action):
        following, reward, _, ended, info = self.env.step(action)
        terminated = ended and self.count % 2 == 1
        self.transitions.append((self.observation, action, reward, following, terminated, ended))
        self.observation = following
        return following, reward, terminated, ended and not terminated, info


def assert_matches(network, agent, name):
    np.testing.assert_allclose(Shallow(arrays(agent), name, 0).weights, network.weights, atol=2e-4)


def test_nm_sarsa():
    env = Logged(Recorder())
    agent = fastrl.NMSarsa(env, exploration=0.0, **SETTINGS)
    q, grid = Shallow(arrays(agent), "q", 0.75), np.linspace(-1, 1, 2001)
    agent.learn(40)
    for t, (state, action, reward, following, terminated, ended) in enumerate(env.transitions):
        if not terminated:
            best = max(q([*following, a])[0] for a in grid)
            if not ended:
                assert q([*following, *env.transitions[t + 1][1]])[0] == pytest.approx(best, abs=1e-4)
            reward += 0.9 * best
        q.move([*state, *action], 0.02 * (reward - q([*state, *action])))
    assert_matches(q, agent, "q")
    assert agent.q_value([0.1, 0.2], [0.3]) == pytest.approx(q([0.1, 0.2, 0.3])[0], abs=1e-3)


def test_nm_sarsa_bootstraps_from_the_action_it_takes():
    env = Logged(Recorder(limit=100))
    agent = fastrl.NMSarsa(env, exploration=1.0, **SETTINGS)
    q = Shallow(arrays(agent), "q", 0.75)
    agent.learn(30)
    after_thirty = Shallow(arrays(agent), "q", 0)
    agent.learn(1)
    for (state, action, reward, following, *_), (_, next_action, *_) in zip(env.transitions, env.transitions[1:]):
        q.move([*state, *action], 0.02 * (reward + 0.9 * q([*following, *next_action]) - q([*state, *action])))
    np.testing.assert_allclose(after_thirty.weights, q.weights, atol=2e-4)


def test_cacla_with_its_variance_rule():
    env = Logged(Recorder(Box(-1.0, 1.0, (2,))))
    agent = fastrl.CACLA(env, exploration=1.0, actor_learning_rate=0.01, variance_rate=0.05, **SETTINGS)
    actor, critic = (Shallow(arrays(agent), name, 0.75) for name in ("actor", "critic"))
    agent.learn(60)
    variance, repeats = 1.0, set()
    for state, action, reward, following, terminated, _ in env.transitions:
        delta = reward + (not terminated) * 0.9 * critic(following) - critic(state)
        critic.move(state, 0.02 * delta)
        variance = 0.95 * variance + 0.05 * delta[0] ** 2
        repeats.add(count := max(0, math.ceil(delta[0] / math.sqrt(variance))))
        for _ in range(count):
            actor.move(state, 0.01 * (action - actor(state)))
    assert repeats >= {0, 1, 2}
    assert_matches(actor, agent, "actor")
    assert_matches(critic, agent, "critic")


def exploration(episodes, **settings):
    """The noise in each step of each episode, for an actor that stays at 0."""
    env = Recorder(limit=20)
    fastrl.CACLA(env, output_init=1e-30, actor_learning_rate=1e-30, exploration=0.2, **settings).learn(20 * episodes)
    return np.reshape(env.actions, (episodes, 20)).round(12)


def test_the_papers_exploration_schedules():
    fading = exploration(1500, exploration_decay=0.1).std(axis=0)
    np.testing.assert_allclose(fading, 0.2 * np.maximum(1 - 0.1 * np.arange(20), 0), rtol=0.07)
    assert np.flatnonzero(~exploration(30, greedy_every=10).any(axis=1)).tolist() == [9, 19, 29]
    assert exploration(4, explore_after_success=False).any(axis=1).tolist() == [True, False, False, False]


@pytest.mark.parametrize(("kind", "papers_median"), [(fastrl.NMSarsa, 98), (fastrl.CACLA, 129)])
@pytest.mark.parametrize("noise", [{}, {"gaussian_action_noise": 0.1}, {"uniform_action_noise": 0.5}], ids=str)
def test_the_single_pole_is_solved_as_in_the_paper(kind, papers_median, noise):
    agents = [kind(fastrl.make("SinglePole-v0", **noise), seed) for seed in range(70_000, 70_200)]
    histories = [agent.learn(episodes=1000, until_solved=True) for agent in agents]
    assert np.mean([history.solved for history in histories]) >= 0.95
    assert np.median([agent.episodes for agent in agents]) <= papers_median
    for history in histories:
        assert np.flatnonzero(history.survived).tolist() == [len(history.lengths) - 1] * history.solved
