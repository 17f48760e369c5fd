"""Python environments behind the compiled learners."""

import signal
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple

import fastrl
from tests.probes import AGENTS, DISCRETE_AGENTS, THREE_CHOICES, Recorder, assert_same


@pytest.mark.parametrize(
    "env",
    ["FrozenLake-v1", gymnasium.make("FrozenLake-v1"), lambda: gymnasium.make("FrozenLake-v1")],
    ids=["id", "object", "function"],
)
def test_every_form_gives_the_same_run(env):
    agents = [fastrl.PPO(one, n_envs=2, n_steps=32) for one in (env, "frozenlake-v1")]
    for agent in agents:
        agent.learn(300)
    assert_same(*agents)
    assert (agents[0].env.reward_threshold, agents[0].env.max_episode_steps) == (0.7, 100)


def test_keywords_go_to_gymnasium():
    agent = fastrl.PPO(fastrl.make("FrozenLake-v1", is_slippery=False), n_steps=64)
    assert agent.learn(30_000, until_solved=True).solved
    assert fastrl.evaluate(agent, 5).returns.tolist() == [1.0] * 5


@pytest.mark.parametrize("kind", AGENTS)
def test_a_reused_observation_array_changes_nothing(kind):
    agents = [kind(Recorder(reuse=reuse)) for reuse in (False, True)]
    for agent in agents:
        agent.learn(2100)
    assert_same(*agents)


@pytest.mark.parametrize("kind", DISCRETE_AGENTS)
def test_discrete_actions_keep_their_start(kind):
    env = Recorder(THREE_CHOICES)
    agent = kind(env, n_envs=2, n_steps=50)
    agent.learn(300)
    assert set(env.actions) == {-1, 0, 1}
    assert type(agent.act([0.0, 0.0])) is int
    assert set(agent.act(np.random.default_rng(0).normal(0, 3, (500, 2)))) <= {-1, 0, 1}


@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.parametrize(
    "space",
    [
        Discrete(5, start=2),
        Box(0, 1, (2, 3)),
        Dict(b=Box(0, 1, (2,)), a=Discrete(2)),
        Tuple([Discrete(2), Discrete(3)]),
    ],
    ids=str,
)
def test_observations_are_flattened_as_gymnasium_does(kind, space, tmp_path):
    space.seed(0)
    agent = kind(Recorder(observation_space=space))
    agent.learn(100)
    batch = [space.sample() for _ in range(3)]
    np.testing.assert_array_equal(agent.spaces.flatten(batch)[0], [gymnasium.spaces.flatten(space, o) for o in batch])
    agent.save(tmp_path / "agent.npz")
    np.testing.assert_array_equal(fastrl.load(tmp_path / "agent.npz").act(batch), [agent.act(one) for one in batch])
    with pytest.raises((ValueError, TypeError), match="observation"):
        agent.act({"c": 1})


class Faulty(Recorder):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def step(self, action):
        outcome = super().step(action)
        return self.fault(outcome) if len(self.actions) == 7 else outcome


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (lambda o: 1 / 0, ZeroDivisionError, "in Faulty at step 7"),
        (lambda o: signal.raise_signal(signal.SIGINT), KeyboardInterrupt, None),
        (lambda o: o[:4], ValueError, "step must return"),
        (lambda o: (np.zeros(1), *o[1:]), ValueError, r"must have shape \(2,\).* not \(1,\)"),
        (lambda o: (o[0], None, *o[2:]), TypeError, "the reward"),
        (lambda o: (o[0], np.inf, *o[2:]), fastrl.DivergedError, "Faulty gave reward = inf at step 7"),
        (lambda o: (o[0] * [1, np.nan], *o[1:]), fastrl.DivergedError, r"observation\[1\] = nan at step 7"),
    ],
)
def test_a_fault_reaches_the_caller_and_the_agent_lives_on(fault, error, message):
    agent = fastrl.CACLA(Faulty(fault))
    with pytest.raises(error, match=message):
        agent.learn(100)
    assert agent.steps == 6
    assert agent.learn(30).lengths.tolist() == [10, 10, 10]


def test_environments_that_cannot_be_multiplied():
    class Locked(gymnasium.Wrapper):
        def __init__(self):
            super().__init__(Recorder())
            self.lock = threading.Lock()

    shared = Recorder()
    assert fastrl.PPO(Locked(), n_envs=1).learn(20).lengths.tolist() == [10, 10]
    with pytest.raises(ValueError, match="cannot be copied"):
        fastrl.PPO(Locked())
    with pytest.raises(ValueError, match="a new environment each time"):
        fastrl.PPO(lambda: shared)


def test_copies_behave_as_the_original_or_are_refused():
    class Remade(gymnasium.utils.EzPickle, gymnasium.Env):
        action_space = observation_space = Discrete(2)

        def __init__(self):
            super().__init__()
            self.pay = 1.0

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, self.pay, True, False, {}

    env = Remade()
    env.pay = 5.0
    assert set(fastrl.PPO(env).learn(16).returns) == {5.0}
    base = gymnasium.make("Pendulum-v1")
    with pytest.raises(ValueError, match="would go on reading the original"):
        fastrl.PPO(gymnasium.wrappers.TransformReward(base, lambda reward: base.unwrapped.state[0]))


def test_an_environment_that_was_used_in_between_begins_a_new_episode():
    env = Recorder(limit=30)
    agent = fastrl.CACLA(lambda: env)
    agent.learn(10)
    fastrl.evaluate(agent, 1)
    assert agent.learn(episodes=2).lengths.tolist() == [30, 30]


def test_limits_and_keywords_of_a_factory():
    def pendulum(horizon=50, goal=0.0):
        return gymnasium.make("Pendulum-v1", max_episode_steps=horizon, g=goal)

    task = fastrl.make(pendulum, goal=3.0)
    assert (task.goal, task.params) == (None, {"goal": 3.0})
    assert fastrl.robustness(fastrl.CACLA(task), {"horizon": [20, 100]}, 1).lengths.ravel().tolist() == [20, 100]
    with pytest.raises(ValueError, match="ends its own episodes at 50 steps"):
        fastrl.make(task, max_episode_steps=1000)


def test_an_early_truncation_is_no_success():
    history = fastrl.CACLA(fastrl.make(Recorder(limit=3), max_episode_steps=5, goal="survive")).learn(
        30, until_solved=True
    )
    assert not history.solved
    assert history.survived.tolist() == [False] * 10
