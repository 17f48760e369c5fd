"""What holds for every algorithm: budgets, seeds, time limits, units, faults and bad input."""

import signal
import threading

import numpy as np
import pytest
from gymnasium.spaces import Box

import fastrl
from fastrl.agents import policy
from tests.probes import AGENTS, SERVO, Recorder, arrays, assert_same, clock, run_python, start_python

pytestmark = pytest.mark.parametrize("kind", AGENTS)


def value(agent, observation):
    if hasattr(agent, "q_value"):
        return agent.q_value(observation, agent.act(observation))
    return agent.value(observation)


def test_a_time_limit_bootstraps_from_the_last_observation(kind):
    agent = kind(clock(visible=0), gamma=0.98)
    agent.learn(20_000 if kind.name == "newton-q" else 300_000)
    assert value(agent, [0.0, 0.0]) == pytest.approx(50, rel=0.05)


def test_terminating_on_the_last_step_neither_bootstraps_nor_succeeds(kind):
    agent = kind(clock(chance=1), gamma=0.5)
    history = agent.learn(5000 if kind.name == "newton-q" else 100_000)
    assert not history.survived.any()
    assert value(agent, [7.0, 7.0]) == pytest.approx(1, abs=0.2)
    assert value(agent, [0.0, 0.0]) == pytest.approx(2, abs=0.2)
    assert not kind(clock(chance=1, goal="survive")).learn(500, until_solved=True).solved


def test_stopping_on_a_run_of_successes(kind):
    agent = kind(clock(chance=0.5, end=3, goal="survive"), **{"n_envs": 1} if kind.takes_discrete_actions else {})
    history = agent.learn(episodes=5000, until_solved=True, successes=4)
    assert history.solved
    assert np.convolve(history.survived, np.ones(4), "valid").tolist().index(4) == agent.episodes - 4


@pytest.mark.parametrize("bounds", [([0.0], [1.0]), ([0.0], [1e4]), ([-0.1, 50.0], [0.7, 50.1])], ids=str)
def test_actions_span_their_range_and_stay_inside_it(kind, bounds):
    space = Box(*np.array(bounds), dtype=np.float64)
    env = Recorder(space)
    agent = kind(env)
    agent.learn(3000)
    shares = (np.array(env.actions) - space.low) / (space.high - space.low)
    assert (shares.min(axis=0) < 0.1).all()
    assert (shares.max(axis=0) > 0.9).all()
    greedy = agent.act(np.random.default_rng(0).normal(0, 100, (300, 2)))
    assert greedy.dtype == np.float32
    assert all(space.contains(action) for action in [*env.actions, *greedy])


@pytest.mark.parametrize(
    "units", [{"offset": 1000.0, "price": 1e4, "low": 0.0, "high": 1e4}, {"unit": 1e-4, "price": 1e-6}], ids=str
)
def test_it_learns_in_any_units(kind, units):
    scores = []
    for seed in range(3):
        agent = kind(fastrl.make(SERVO, **units), seed)
        agent.learn(3000 if kind.name == "newton-q" else 40_000)
        scores.append(fastrl.evaluate(agent).returns.mean() / units["price"])
    assert np.median(scores) > -1.0


def test_budgets_are_never_overrun(kind):
    env = Recorder()
    agent, width = kind(env), getattr(kind(env).config, "n_envs", 1)
    for total in 100, 200, 300:
        agent.learn(steps=100)
        assert agent.steps == len(env.actions) == total // width * width
    before = agent.episodes
    for count in 3, 1, 20:
        assert len(agent.learn(steps=10**6, episodes=count).returns) == count
    assert agent.episodes == before + 24


def test_the_result_does_not_depend_on_how_the_run_is_cut(kind, monkeypatch):
    whole, pieces, interleaved = (kind(SERVO, seed=3) for _ in range(3))
    expected = whole.learn(5000)
    monkeypatch.setattr(policy, "CHUNK_SECONDS", 1e-6)
    returns = []
    for steps in 1, 7, 992, 0, 4000:
        returns += pieces.learn(steps).returns.tolist()
        fastrl.evaluate(pieces, 3)
        pieces.act([[0.5], [1e6]])
    assert_same(whole, pieces)
    assert returns == expected.returns.tolist()
    assert (np.diff(expected.steps) >= 0).all()
    assert (np.diff(expected.seconds) >= 0).all()
    interleaved = kind(fastrl.make(SERVO, reward_threshold=1.0), seed=3)
    assert not interleaved.learn(5000, until_solved=True).solved
    assert_same(whole, interleaved)


def test_threads_do_not_disturb_one_another(kind):
    agents = [kind(SERVO) for _ in range(3)]
    threads = [threading.Thread(target=agent.learn, args=(4000,)) for agent in agents[1:]]
    agents[0].learn(4000)
    for action in threading.Thread.start, threading.Thread.join:
        list(map(action, threads))
    assert_same(agents[0], agents[1])
    assert_same(agents[0], agents[2])


def test_no_stream_is_shared(kind):
    env = Recorder()
    agents = [kind(env, seed, **{"n_envs": 4} if kind.takes_discrete_actions else {}) for seed in (0, 1)]
    for agent in agents:
        agent.learn(40)
        fastrl.evaluate(agent, 4, agent.seed)
    assert len(env.seeds) == len(set(env.seeds)) >= 10


def test_solved_means_the_greedy_mean_reaches_the_threshold(kind):
    agent = kind(fastrl.make(SERVO, reward_threshold=-1.5), seed=1)
    untrained = agent.learn(0)
    assert agent.learn(300_000, until_solved=True).solved
    assert agent.steps < 100_000
    assert fastrl.evaluate(agent, 1000).returns.mean() > -2.0
    assert agent.learn(0).solved
    assert not untrained.solved


def test_evaluation_has_no_lean_to_early_finishers(kind):
    agent = kind(clock(chance=0.5, end=1, max_episode_steps=100, reward=3))
    agent.learn(500)
    before = arrays(agent)
    scores = fastrl.evaluate(agent, 4000, seed=1)
    assert scores.lengths.mean() == pytest.approx(50.5, abs=2.5)
    np.testing.assert_array_equal(scores.returns, 3 * scores.lengths)
    np.testing.assert_array_equal(scores.lengths[:5], fastrl.evaluate(agent, 5, seed=1).lengths)
    np.testing.assert_equal(arrays(agent), before)


def spoiled_step(state, action, p, rng):
    state[0] += 1.0
    state[1] = p.state / (state[0] - 7.0) if p.state else 0.0
    return p.reward / (state[0] - 7.0) if p.reward else 0.0, False


SPOILED = fastrl.Plant(
    reset=lambda state, p, rng: None,
    step=spoiled_step,
    state_size=2,
    action_space=Box(-1.0, 1.0, (1,)),
    max_episode_steps=10,
    params={"state": 0.0, "reward": 0.0},
    name="spoiled",
)


@pytest.mark.parametrize(("part", "quantity"), [("state", r"state\[1\] = inf"), ("reward", "reward = inf")])
def test_a_plant_that_is_not_finite_is_named(kind, part, quantity):
    agent = kind(fastrl.make(SPOILED, **{part: 1.0}))
    for call in lambda: agent.learn(1000), lambda: fastrl.evaluate(agent):
        with pytest.raises(fastrl.DivergedError, match=f"spoiled gave {quantity} at step 7"):
            call()


def test_weights_that_are_not_finite_are_noticed(kind):
    agent = kind(SERVO)
    agent.learn(2500)
    for name, view in agent._arrays().items():
        if view.dtype == np.float32 and not name.startswith("rollout"):
            view[...] = np.nan
    for call in lambda: agent.act([0.0]), lambda: fastrl.evaluate(agent), lambda: agent.learn(5000):
        with pytest.raises(fastrl.DivergedError):
            call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda kind: kind(SERVO, gama=0.9), "Did you mean 'gamma'"),
        (lambda kind: kind(SERVO, gamma=1.5), r"gamma must be in [\[(]0, 1[\])]"),
        (lambda kind: kind(SERVO, gamma="0.9"), "gamma must be a number"),
        (lambda kind: kind(SERVO, price=2), "give it to fastrl.make"),
        (lambda kind: kind(SERVO, observation_scale=[1, 2]), "has 2 numbers, but servo observes 1"),
        (lambda kind: kind(SERVO, seed=-1), "seed must be"),
        (lambda kind: kind(SERVO, seed=0.5), "seed must be"),
        (lambda kind: kind(SERVO, net_arch=[10**6]), "net_arch"),
        (lambda kind: kind(SERVO, n_steps=10**12), "n_steps"),
        (lambda kind: kind("Pendulum-v0"), "Did you mean 'Pendulum-v1'"),
        (lambda kind: kind(SERVO).learn(), "say how long"),
        (lambda kind: kind(SERVO).learn(-5), "steps must be"),
        (lambda kind: kind(SERVO).learn(10, until_solved=True), "servo has neither"),
        (lambda kind: kind(SERVO).act([1.0, 2.0]), r"shape \(1,\), or \(n, 1\) for a batch, not \(2,\)"),
        (lambda kind: kind(SERVO).act([[1.0], [2.0, 3.0]]), "array of numbers"),
        (lambda kind: kind(SERVO).act(["1"]), "array of numbers"),
        (lambda kind: kind(SERVO).act([np.nan]), "NaN or infinity"),
        (lambda kind: fastrl.evaluate(kind(SERVO), 0), "episodes must be"),
        (lambda kind: fastrl.evaluate(kind(SERVO), env="Pendulum-v1"), "size 1, but Pendulum-v1 gives 3"),
    ],
)
def test_bad_input_is_refused_by_name(kind, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(kind)


def test_act_takes_any_layout(kind):
    agent = kind("Pendulum-v1")
    agent.learn(2500)
    batch = np.random.default_rng(0).normal(size=(3, 100)).astype(np.float32).T
    batch.flags.writeable = False
    singles = [agent.act(row) for row in batch]
    assert singles[0].shape == (1,)
    np.testing.assert_array_equal(agent.act(batch), singles)
    np.testing.assert_array_equal(agent.act(batch.tolist()), singles)
    assert agent.act(np.zeros((0, 3))).shape == (0, 1)


@pytest.mark.parametrize("env", ["'Pendulum-v1'", "gymnasium.make('Pendulum-v1')"])
def test_ctrl_c_stops_a_long_run(kind, env):
    process = start_python(f"""
        import fastrl, gymnasium
        agent = fastrl.{kind.__name__}({env})
        agent.learn(16)
        try:
            print("ready", flush=True)
            agent.learn(10**12)
        except KeyboardInterrupt:
            print(len(agent.learn(episodes=2).returns))
    """)
    assert process.stdout.readline() == "ready\n"
    threading.Timer(0.2, process.send_signal, [signal.SIGINT]).start()
    assert process.communicate(timeout=60) == ("2\n", "")


def test_a_run_uses_one_thread(kind):
    """Thread pools exist once NumPy is imported; a run must leave them idle."""
    code = f"""
        import time, fastrl
        agent = fastrl.{kind.__name__}("Pendulum-v1")
        agent.learn(2500)
        time.sleep(0.5)
        others = time.process_time() - time.thread_time()
        own = time.thread_time()
        agent.learn(10_000 if agent.name == "newton-q" else 200_000)
        print((time.process_time() - time.thread_time() - others) / (time.thread_time() - own))
    """
    assert float(run_python(code, OMP_NUM_THREADS="16", OPENBLAS_NUM_THREADS="16")) < 0.05


def test_the_progress_bar(kind, capsys):
    kind(SERVO).learn(640, progress=True)
    assert "640 steps, 32 episodes" in capsys.readouterr().err
