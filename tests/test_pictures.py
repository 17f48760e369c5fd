"""Trajectories, robustness tables and the pictures of both."""

import numpy as np
import pytest
from PIL import Image

import fastrl
from fastrl.envs import TASKS
from tests.probes import SERVO, Recorder


@pytest.fixture(scope="module")
def trained():
    agent = fastrl.NMSarsa("SinglePole-v0")
    return agent, agent.learn(episodes=1000, until_solved=True)


@pytest.mark.parametrize("env", [fastrl.make("Pendulum-v1", observation_noise=0.1), "CartPole-v1", Recorder()], ids=str)
def test_a_trajectory_is_an_episode_of_evaluate(env):
    agent = fastrl.PPO(env)
    agent.learn(2048)
    scores, recorded = fastrl.evaluate(agent, 3, seed=7), fastrl.record(agent, episode=2, seed=7)
    assert recorded.rewards.sum() == pytest.approx(scores.returns[2])
    assert len(recorded.actions) == len(recorded.observations) - 1 == scores.lengths[2]
    assert recorded.terminated != scores.survived[2]


def test_a_trajectory_obeys_the_plant(trained):
    recorded, env = fastrl.record(trained[0]), trained[0].env.to_gymnasium()
    env.reset()
    for t in 0, 1, 50:
        env.state = recorded.states[t]
        env.step(recorded.actions[t])
        np.testing.assert_array_equal(env.state, recorded.states[t + 1])


def test_robustness_is_evaluate_on_a_grid(trained, tmp_path):
    agent = trained[0]
    table = fastrl.robustness(agent, {"half_length": [0.5, 5.0], "gaussian_action_noise": np.linspace(0, 2, 3)}, 5)
    expected = fastrl.evaluate(agent, 5, env=fastrl.make("SinglePole-v0", half_length=5, gaussian_action_noise=1))
    np.testing.assert_array_equal(table.lengths[1, 1], expected.lengths)
    assert table.records()[4]["mean_length"] == expected.lengths.mean()
    assert len(str(table).splitlines()) == 7
    image = fastrl.plot.robustness(table, tmp_path / "map.png").axes[0].images[0].get_array()
    np.testing.assert_array_equal(image, 100 * table.survived.mean(axis=2).T)
    assert image[0, 0] > image[2, 1]
    for grid, message in ({"pole_mas": [1]}, "Did you mean 'pole_mass'"), ({"dt": []}, "cells"), ([], "must be a dict"):
        with pytest.raises(ValueError, match=message):
            fastrl.robustness(agent, grid)


@pytest.mark.parametrize(("settings", "panels"), [(1, 1), (3, 3)])
def test_robustness_with_other_numbers_of_settings(settings, panels, tmp_path):
    grid = dict(list({"price": [1, 2], "unit": [1, 2], "observation_noise": [0, 0.1]}.items())[:settings])
    table = fastrl.robustness(fastrl.CACLA(SERVO), grid, 4)
    np.testing.assert_allclose(table.returns[1], 2 * table.returns[0])
    assert len(fastrl.plot.robustness(table, tmp_path / "map.svg").axes) == panels


def test_charts_show_the_data(trained, tmp_path):
    agent, history = trained
    curve = fastrl.plot.learning_curve({"_$a^$": history}, tmp_path / "curve.png", x="episodes").axes[0]
    np.testing.assert_array_equal(curve.lines[1].get_ydata()[::-1], history.lengths)
    assert len(curve.get_legend().texts) == 1

    recorded = fastrl.record(agent)
    panels = fastrl.plot.trajectory(recorded, tmp_path / "episode.pdf").axes
    np.testing.assert_array_equal(panels[4].lines[0].get_ydata(), recorded.actions[:, 0])

    line, marker = fastrl.plot.q_values(agent, [0.02, 0, 0, 0], tmp_path / "q.png").axes[0].lines
    assert marker.get_xdata() == agent.act([0.02, 0, 0, 0])
    assert marker.get_ydata()[0] == pytest.approx(line.get_ydata().max(), abs=1e-4)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["curve.png", "episode.pdf", "q.png"]


@pytest.mark.parametrize("name", TASKS)
def test_every_built_in_task_animates(name, tmp_path):
    fastrl.plot.animate(fastrl.record(fastrl.PPO(name)), tmp_path / "episode.gif", seconds=0.2)
    with Image.open(tmp_path / "episode.gif") as gif:
        assert (gif.format, gif.size) == ("GIF", (480, 300))
        assert gif.n_frames >= 2
        assert (np.ptp(np.array(gif.convert("RGB")), axis=2) > 100).sum() > 100  # something in colour


def test_wrong_arguments(trained, tmp_path):
    agent, history = trained
    for call, message in [
        (lambda: fastrl.plot.learning_curve(agent), "what `learn` returns"),
        (lambda: fastrl.plot.learning_curve(history, x="step"), "Did you mean 'steps'"),
        (lambda: fastrl.plot.learning_curve(agent.learn(0)), "no episode has finished"),
        (lambda: fastrl.plot.q_values(fastrl.CACLA(SERVO), [0.0]), "NMSarsa or NewtonQ"),
        (lambda: fastrl.plot.trajectory(fastrl.record(agent), labels=["a"]), "1 labels for 4"),
        (lambda: fastrl.plot.animate(fastrl.record(fastrl.CACLA(SERVO)), tmp_path / "a.gif"), "only the built-in"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
