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
