import copy
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import fastrl
from fastrl.envs import TASKS
from tests.probes import SERVO

RANGES = {
    "CartPole-v0": ([-2.5, -3, -0.22, -3], [2.5, 3, 0.22, 3]),
    "CartPole-v1": ([-2.5, -3, -0.22, -3], [2.5, 3, 0.22, 3]),
    "Acrobot-v1": ([-np.pi, -np.pi, -12, -28], [np.pi, np.pi, 12, 28]),
    "Pendulum-v1": ([-20, -8], [20, 8]),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "MountainCarContinuous-v0": ([-1.2, -0.07], [0.6, 0.07]),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")


@pytest.mark.parametrize("name", RANGES)
def test_a_step_is_gymnasiums(name):
    ours, theirs, rng = fastrl.make(name).to_gymnasium(), gymnasium.make(name), np.random.default_rng(0)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.spec.max_episode_steps == theirs.spec.max_episode_steps
    assert ours.spec.reward_threshold == (theirs.spec.reward_threshold or -200)
    theirs.action_space.seed(0)
    endings = 0
    for _ in range(3000):
        ours.reset(), theirs.reset()
        ours.state = theirs.unwrapped.state = rng.uniform(*RANGES[name])
        action = theirs.action_space.sample()
        mine, expected = ours.step(action), theirs.step(action)
        np.testing.assert_allclose(mine[0], expected[0], rtol=1e-6, atol=1e-6)
        assert mine[1] == pytest.approx(expected[1], rel=1e-6)
        assert mine[2:4] == expected[2:4]
        endings += mine[2]
    assert endings > 50 or name == "Pendulum-v1"


@pytest.mark.parametrize("name", RANGES)
def test_starts_are_gymnasiums(name):
    envs = fastrl.make(name).to_gymnasium(), gymnasium.make(name)
    mine, expected = (np.array([env.reset(seed=seed)[0] for seed in range(1500)]) for env in envs)
    quantiles = [np.quantile(starts, [0, 0.25, 0.5, 0.75, 1], axis=0) for starts in (mine, expected)]
    assert (np.abs(quantiles[0] - quantiles[1]) <= 0.06 * np.ptp(expected, axis=0)).all()


@pytest.mark.parametrize("task", [*TASKS, SERVO], ids=str)
@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_check_env(task, noise):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(infinity|symmetric and normalized)")
        warnings.filterwarnings("error", ".*not within the observation space")
        check_env(fastrl.make(task, observation_noise=noise).to_gymnasium())


def test_the_time_limit_and_copies():
    env = fastrl.make("Pendulum-v1", max_episode_steps=3, gaussian_action_noise=0.5).to_gymnasium()
    env.reset(seed=1)
    env.step([1.0])
    twin = copy.deepcopy(env)
    steps = [[one.step([1.0]) for _ in range(2)] for one in (env, twin)]
    assert [step[3] for step in steps[0]] == [False, True]
    np.testing.assert_equal(*steps)


@pytest.mark.parametrize("action", [2, 0.5, [0, 1], np.nan])
def test_a_bad_action_is_refused(action):
    env = fastrl.make("CartPole-v1").to_gymnasium()
    env.reset()
    with pytest.raises(ValueError, match="not an action"):
        env.step(action)
