"""The exported C, compiled and run."""

import ctypes
import os
import shutil
import subprocess

import numpy as np
import pytest
from gymnasium.spaces import Box

import fastrl
from tests.probes import AGENTS, SERVO, THREE_CHOICES, Recorder

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-O2"]
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard", "--specs=nosys.specs"]
THREE = Box(np.float32([0, -5, 100]), np.float32([1e4, 1, 101]))


def compiled(agent, folder, name="controller"):
    """The exported function, callable on one observation. Its own test vectors pass."""
    fastrl.export_c(agent, folder / "out.c", name=name)
    for options in ["-shared", "-fPIC", "-o", "out.so"], [f"-D{name.upper()}_TEST_MAIN", "-o", "check"]:
        subprocess.run(["gcc", *STRICT, *options, "out.c", "-lm"], cwd=folder, check=True)
    subprocess.run([folder / "check"], check=True)
    function = getattr(ctypes.CDLL(str(folder / "out.so")), name)
    function.argtypes, function.restype = [np.ctypeslib.ndpointer(np.float32)] * 2, None

    def control(observation):
        action = np.zeros(agent.spaces.action_size, np.float32)
        function(np.array(observation, np.float32), action)
        return action

    return control


CASES = [
    *((kind, env, {}) for kind in AGENTS for env in ("Pendulum-v1", "three actions", "far from zero")),
    (fastrl.NMSarsa, "SinglePole-v0", {}),
    (fastrl.NewtonQ, "DoublePole-v0", {}),
    (fastrl.NewtonQ, "two actions", {}),
    (fastrl.NewtonQ, "three actions", {"network": "convex"}),
    (fastrl.NMSarsa, "SinglePole-v0", {"maximizer": "newton-printed"}),
    *(
        (fastrl.NMSarsa, env, {"maximizer": name})
        for name in ("nelder-mead", "cross-entropy", "grid")
        for env in ("SinglePole-v0", "three actions")
    ),
    (fastrl.PPO, "three choices", {"net_arch": ()}),
    (fastrl.TRPO, "CartPole-v1", {"net_arch": (7, 20, 3)}),
    (fastrl.LFANPG, "CartPole-v0", {"method": "printed"}),
    *(
        (fastrl.LFANPG, "Acrobot-v1", {"features": name, "degree": 3})
        for name in ("raw", "paper", "polynomial", "auto")
    ),
]


@pytest.mark.parametrize(("kind", "env", "settings"), CASES, ids=lambda value: getattr(value, "name", str(value)))
def test_it_matches_act(kind, env, settings, tmp_path):
    center = 1000.0 * (env == "far from zero")
    special = {
        "two actions": Recorder(Box(-1.0, 1.0, (2,))),
        "three actions": Recorder(THREE),
        "three choices": Recorder(THREE_CHOICES),
        "far from zero": fastrl.make(SERVO, offset=center, unit=0.1, low=0.0, high=1e4),
    }
    agent = kind(special.get(env, env), **settings)
    agent.learn(1000 if kind is fastrl.NewtonQ else 10_000)
    control, rng = compiled(agent, tmp_path), np.random.default_rng(0)
    sizes = 10.0 ** rng.uniform(-2.5, 3, (3000, 1))
    observations = np.float32(center + sizes * rng.normal(size=(3000, agent.spaces.observation_size)))
    theirs, ours = np.array([control(row) for row in observations]), agent.act(observations).reshape(3000, -1)
    low, high = agent.spaces.bounds
    assert len(np.unique(ours)) > 1
    assert ((low <= theirs) & (theirs <= high)).all()
    np.testing.assert_allclose(theirs / (high - low), ours / (high - low), rtol=2e-7, atol=2e-6)
    assert np.isnan(control(observations[0] * np.inf)).all()


def test_it_balances_the_double_pole_and_builds_for_a_cortex_m4(tmp_path):
    agent = fastrl.NewtonQ("DoublePole-v0")
    assert agent.learn(episodes=200, until_solved=True, successes=3).solved
    control, env = compiled(agent, tmp_path, "balance"), agent.env.to_gymnasium()
    observation = env.reset(seed=0)[0]
    for _ in range(6000):
        observation, _, terminated, truncated, _ = env.step(control(observation))
        assert not terminated
    assert truncated
    if not os.environ.get("CI") and not shutil.which("arm-none-eabi-gcc"):
        pytest.skip("arm-none-eabi-gcc is not installed")
    command = ["arm-none-eabi-gcc", *STRICT, *CORTEX_M4, "-c", "out.c", "-o", "out.o"]
    subprocess.run(command, cwd=tmp_path, check=True)
    needs = subprocess.run(
        ["arm-none-eabi-nm", "-uj", "out.o"], cwd=tmp_path, check=True, capture_output=True, text=True
    )
    assert {name for name in needs.stdout.split() if not name.startswith("__aeabi_")} <= {"sqrtf"}


def test_the_test_vectors_can_fail(tmp_path):
    agent = fastrl.CACLA("SinglePole-v0")
    fastrl.export_c(agent, tmp_path / "out.c")
    code = (tmp_path / "out.c").read_text().replace("return x * above / below", "return x * above")
    (tmp_path / "out.c").write_text(code)
    subprocess.run(["gcc", "-DCONTROLLER_TEST_MAIN", "out.c", "-lm"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode > 0


def test_a_plants_name_stays_a_comment(tmp_path):
    task = fastrl.make(SERVO, price=2.0)
    task.name = "é */ #error no\n/* ??/"
    assert np.isfinite(compiled(fastrl.CACLA(task), tmp_path)([0.5]))


@pytest.mark.parametrize("name", ["", "2fast", "a b", "f(); //", "int", "main", "sinf", "policy", "é", None])
def test_bad_names_are_refused(name, tmp_path):
    with pytest.raises(ValueError, match="name"):
        fastrl.export_c(fastrl.CACLA("SinglePole-v0"), tmp_path / "out.c", name=name)
    assert not list(tmp_path.iterdir())


def test_a_users_features_are_refused(tmp_path):
    with pytest.raises(ValueError, match="cannot be exported"):
        fastrl.export_c(fastrl.LFANPG("CartPole-v1", features=lambda o: o * 2.0), tmp_path / "out.c")
