"""Users' plants: what they may do, and what they are told when they make a mistake."""

import math
import random
import types

import numba
import numpy as np
import pytest
import scipy.stats
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import fastrl
from fastrl.envs.physics import rk4, sin_cos, wrap_angle
from tests.probes import run_python


def rest(state, params, rng):
    pass


def echo(state, action, params, rng):
    state[0], state[1] = action[0], 1.0
    return 0.0, False


def plant(step=echo, **changes):
    defaults = {"reset": rest, "state_size": 4, "action_space": Box(0.0, 10.0, (1,)), "max_episode_steps": 10**6}
    return fastrl.Plant(step=step, **{"params": {"mass": 1.0}, "name": "rig"} | defaults | changes)


def observations(task, action, count):
    env = task.to_gymnasium()
    env.reset(seed=0)
    return np.array([env.step(action)[0] for _ in range(count)], float)


@pytest.mark.parametrize(
    ("noise", "entry", "law"),
    [
        ({"gaussian_action_noise": 0.2}, 0, scipy.stats.norm(10, 1)),
        ({"uniform_action_noise": 0.5}, 0, scipy.stats.uniform(7.5, 5)),
        ({"observation_noise": 0.1}, 1, scipy.stats.uniform(0.9, 0.2)),
    ],
)
def test_noise_is_added_after_clipping(noise, entry, law):
    seen = observations(fastrl.make(plant(), **noise), [50.0], 5000)
    assert scipy.stats.kstest(seen[:, entry], law.cdf).pvalue > 0.001
    if entry:
        assert abs(np.corrcoef(seen[:, 0], seen[:, 1])[0, 1]) < 0.05


def test_rng():
    def draw(state, action, params, rng):
        state[0], state[1], state[2] = rng.random(), rng.normal(3.0, scale=2.0), rng.integers(-1, 2)
        state[3:5] = rng.uniform(2.0, 3.0, 2)
        state[5:] = rng.uniform(np.zeros(2), np.array([1.0, 5.0]))
        return 0.0, False

    seen = observations(plant(draw, state_size=7), [0.0], 4000)
    uniform = scipy.stats.uniform
    laws = [uniform(), scipy.stats.norm(3, 2), None, uniform(2, 1), uniform(2, 1), uniform(0, 1), uniform(0, 5)]
    for values, law in zip(seen.T, laws):
        assert law is None or scipy.stats.kstest(values, law.cdf).pvalue > 0.001
    assert set(seen[:, 2]) == {-1, 0, 1}
    assert np.abs(np.corrcoef(seen.T) - np.eye(7)).max() < 0.06


def test_everyday_idioms():
    def step(state, action, params, rng):
        state[0], state[1] = np.clip(action[0], 1.0, 2.0), np.clip(action[0], None, 3)
        state[2], state[3] = np.clip(action[0], 9.0, None), float(action[0] > 4.0)
        return 0.0, False

    assert observations(plant(step), [5.0], 1).tolist() == [[2, 3, 9, 1]]


def decay(x, control, params):
    return -x


def scaled(x, *, by=2.0):
    return by * x


def test_more_ways_of_writing_a_plant():
    def step(state, action, params, rng, *, dt=0.1):
        rk4(decay, np.ones(2), state, action, params, dt)
        state[2] = scaled(params.mass**-1, by=3.0) + state[params.index] + rng.normal(mean=1.0, sd=0.0)
        state[3] = rng.uniform([5.0, 6.0], [5.0, 6.0])[1]
        return 0.0, False

    seen = observations(plant(step, params={"mass": 2, "index": 0}), [0.0], 1)[0]
    np.testing.assert_allclose(seen, [math.exp(-0.1)] * 2 + [2.5 + math.exp(-0.1), 6], rtol=1e-6)


def test_the_observation_starts_at_zero():
    def count(state, action, params, rng):
        state[0] += 1.0
        return 0.0, False

    def one_hot(state, observation, params):
        observation[int(state[0])] = 1.0

    np.testing.assert_array_equal(observations(plant(count, observe=one_hot), [0.0], 3), np.eye(4)[1:])


def test_a_task_cannot_be_changed():
    task = fastrl.make("Pendulum-v1")
    for change in (
        lambda: task.params.update(gravity=30.0),
        lambda: setattr(task, "gravity", 30.0),
        lambda: setattr(task, "max_episode_steps", 50),
        lambda: setattr(fastrl.CACLA(task), "env", task),
    ):
        with pytest.raises((TypeError, AttributeError), match=r"cannot be changed|no setter"):
            change()


GAIN = 2.0
FORCES = np.array([-5.0, 0.0, 7.0])
settings = types.ModuleType("settings")


def amplify(x, extra=0.0):
    return GAIN * x + extra


@numba.njit
def compiled_helper(x):
    return x + 1.0


def test_helpers_arrays_and_edits(monkeypatch):
    offset = np.array([100.0])
    settings.shift = amplify

    def step(state, action, params, rng):
        state[0] = amplify(FORCES[action[0]], extra=offset[0])
        state[1] = settings.shift(compiled_helper(params.mass))
        for _ in range(params.repeats):
            state[2:] = params.matrix @ np.ones(2) + state[2:]
        return 0, 0

    task = plant(step, action_space=Discrete(3), params={"mass": 1, "repeats": 2, "matrix": [[1, 2], [3, 4]]})
    assert observations(task, 2, 1).tolist() == [[114, 4, 6, 14]]
    assert observations(fastrl.make(task, mass=1.5, repeats=1.0, matrix=np.eye(2)), 0, 1).tolist() == [[90, 5, 1, 1]]
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    offset[0] = 200.0
    assert observations(task, 2, 1).tolist() == [[221, 6, 6, 14]]


def test_an_edit_reaches_an_agent_that_exists(monkeypatch):
    agent = fastrl.CACLA(plant(lambda state, action, params, rng: (GAIN, True)))
    assert agent.learn(episodes=1).returns == [2.0]
    monkeypatch.setitem(globals(), "GAIN", 5.0)
    assert agent.learn(episodes=1).returns == [5.0]


def test_a_plant_with_no_source_file():
    code = """
        import fastrl, gymnasium
        exec("def reset(s, p, rng): pass\\ndef step(s, a, p, rng): return 3.0, True")
        plant = fastrl.Plant(reset=reset, step=step, state_size=1, action_space=gymnasium.spaces.Discrete(2),
                             max_episode_steps=5)
        env = plant.to_gymnasium(); env.reset(); print(env.step(0)[1])
    """
    assert run_python(code) == "3.0"


def overruns(state, action, params, rng):
    state[4] = 1.0
    return 0.0, False


def raises_later(state, action, params, rng):
    state[0] += 1.0
    if state[0] == 7.0:
        raise ValueError("too hot")
    return 0.0, False


def always_raises(state, action, params, rng):
    raise RuntimeError("not written yet")


def rebinds(state, action, params, rng):
    state = state + 1.0
    return state[0], False


def rebinds_a_captured_name(state, action, params, rng):
    state = np.array([state[i] + 1.0 for i in range(4)])
    return state[0], False


def writes_params(state, action, params, rng):
    params.mass = 2.0
    return 0.0, False


TABLE = {"a": 1.0}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (overruns, r"(?s)step \(overruns\) failed at step 1 .*index 4 is out of bounds.*state\[4\] = 1.0"),
        (raises_later, r"step \(raises_later\) failed at step 7 .*ValueError: too hot"),
        (always_raises, r"always_raises.*not written yet"),
        (rebinds, r"rebinds.*state\[:\] ="),
        (rebinds_a_captured_name, "assigns to `state`"),
        (lambda s, a, p, rng: (np.array([[0, 1], [-p.mass, 0]])[0, 0], False), "write them as floats"),
        (writes_params, "writes to params"),
        (lambda s, a, p, rng: 1.0, r"must return \(reward, terminated\)"),
        (lambda s, a, p, rng: (False, 1.0), r"must return \(reward, terminated\)"),
        (lambda s, a, p, rng: (-(a**2), False), r"must return \(reward, terminated\).*array"),
        (lambda s, a, p, rng: (p.mas, False), "unknown parameter 'mas'. Did you mean 'mass'"),
        (lambda s, a, p, rng: (TABLE["a"], False), "`TABLE` is not a number"),
        (lambda s, a, p, rng: (undefined, False), "undefined"),  # noqa: F821
        (lambda s, a, p, rng: (rng.poisson(), False), r"rng has no poisson\(\)"),
        (lambda s, a, p, rng: (math.sin(a), False), r"cannot compile the call sin\(array"),
        (lambda s, a, p, rng: (np.random.normal(), False), "draws from np.random"),
        (lambda s, a, p, rng: (random.random(), False), "draws from np.random or random"),
    ],
)
def test_a_mistake_is_explained_briefly(step, message, capfd):
    with pytest.raises(fastrl.PlantError, match=message) as caught:
        fastrl.CACLA(plant(step)).learn(20)
    assert str(caught.value).startswith("rig")
    assert len(str(caught.value).splitlines()) <= 3
    assert capfd.readouterr().err == ""


def test_mistakes_in_reset_and_observe():
    def too_wide(state, observation, params):
        observation[2] = 0.0

    with pytest.raises(fastrl.PlantError, match=r"reset .* return nothing"):
        fastrl.CACLA(plant(reset=lambda state, params, rng: np.ones(4)))
    with pytest.raises(fastrl.PlantError, match=r"observe \(too_wide\) failed at reset: IndexError"):
        fastrl.CACLA(plant(observe=too_wide, observation_space=Box(0, 1, (2,)))).learn(1)


def test_sin_cos():
    angles = np.linspace(-50, 50, 100_001)
    errors = np.abs(np.array(sin_cos(angles)) - [np.sin(angles), np.cos(angles)])
    assert (errors <= 1e-15 * (1 + abs(angles))).all()


def test_wrapping_an_angle_ends():
    assert wrap_angle(7.0) == pytest.approx(7.0 - 2 * math.pi)
    with np.errstate(invalid="ignore"):
        assert math.isnan(wrap_angle(math.inf))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fastrl.make("SinglPole-v0"), "Did you mean 'SinglePole-v0'"),
        (lambda: fastrl.make("SinglePole-v0", pole_mas=1), "Did you mean 'pole_mass'"),
        (lambda: fastrl.make("SinglePole-v0", pole_mass=0), "pole_mass must be above 0"),
        (lambda: fastrl.make("SinglePole-v0", gravity="9.8"), "gravity must be a number"),
        (lambda: fastrl.make("SinglePole-v0", gravity=math.nan), "gravity must be finite"),
        (lambda: fastrl.make("SinglePole-v0", observation_noise=-1), r"observation_noise must be in \[0, inf\)"),
        (lambda: fastrl.make("CartPole-v1", uniform_action_noise=1), "needs continuous actions"),
        (lambda: fastrl.make(3), "env must be"),
        (lambda: plant(lambda state, action: 0), r"step is called as step\(state, action, params, rng\)"),
        (lambda: plant(action_space=Box(-np.inf, np.inf, (1,))), "unbounded"),
        (lambda: plant(action_space=MultiDiscrete([2, 2])), "MultiDiscrete"),
        (lambda: plant(observation_space=Box(0, 1, (3,))), "holds 3 numbers but state_size is 4"),
        (lambda: plant(state_size=10**12), "state_size must be a whole number from 1 to"),
        (lambda: plant(params={"my mass": 1}), "cannot name a parameter"),
        (lambda: plant(goal="win"), "unknown goal"),
    ],
)
def test_bad_descriptions_are_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_make_leaves_the_original_alone():
    original = plant(params={"mass": 1.0, "goal": 2.0})
    variant = fastrl.make(original, mass=3, goal=4, max_episode_steps=5)
    assert (original.params, original.max_episode_steps) == ({"mass": 1.0, "goal": 2.0}, 10**6)
    assert (variant.params, variant.goal, variant.max_episode_steps) == ({"mass": 3.0, "goal": 4.0}, None, 5)
    assert fastrl.make("singlepole-V0").name == "SinglePole-v0"
