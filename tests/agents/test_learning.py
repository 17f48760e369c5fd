"""The on-policy learners really learn: a few seeds of what `python -m bench.quality` measures on many."""

import gymnasium
import numpy as np
import pytest

import fastrl
from bench import plants

pytestmark = pytest.mark.parametrize("kind", [fastrl.PPO, fastrl.TRPO, fastrl.LFANPG])


@pytest.mark.parametrize("name", ["CartPole-v1", "Acrobot-v1", "Pendulum-v1"])
def test_standard_tasks_are_solved_and_the_policy_carries_over_to_gymnasium(kind, name):
    agents = [kind(name, seed) for seed in range(80_000, 80_010)]
    solved = [agent for agent in agents if agent.learn(300_000, until_solved=True).solved]
    assert len(solved) >= 9
    ours, theirs = (
        fastrl.evaluate(solved[0], 300).returns,
        fastrl.evaluate(solved[0], 30, env=gymnasium.make(name)).returns,
    )
    assert abs(ours.mean() - theirs.mean()) <= 4 * ours.std() / np.sqrt(30)


@pytest.mark.parametrize("name", ["oven", "drone", "pad", "satellite"])
def test_defaults_work_on_awkward_plants(kind, name):
    agents = [kind(plants.PLANTS[name], seed) for seed in range(80_000, 80_003)]
    for agent in agents:
        agent.learn(150_000)
    assert np.median([plants.gap_closed(agent) for agent in agents]) >= 0.9


def far_step(state, action, params, rng):
    state[0] = max(state[0] + 0.1 * action[0], 0.0)
    return float(state[0] > 3.0), state[0] > 3.0


FAR = fastrl.Plant(
    reset=lambda state, params, rng: None,
    step=far_step,
    state_size=1,
    action_space=gymnasium.spaces.Box(-1.0, 1.0, (1,)),
    max_episode_steps=60,
)


def test_a_reward_out_of_reach_of_white_noise_is_found(kind):
    assert not kind(FAR, exploration_hold=1).learn(20_000).returns.any()
    assert kind(FAR).learn(40_000).returns[-50:].mean() > 0.9
