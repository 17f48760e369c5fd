import copy
import json
import pickle

import numpy as np
import pytest

import fastrl
from tests.probes import AGENTS, SERVO, Recorder, assert_same, run_python

every_agent = pytest.mark.parametrize("kind", AGENTS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.npz"


def rewrite(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@every_agent
@pytest.mark.parametrize("own_plant", [False, True])
def test_learning_resumes_bit_for_bit(kind, own_plant, path):
    task = fastrl.make(SERVO if own_plant else "Pendulum-v1", observation_noise=0.1, gaussian_action_noise=0.1)
    settings = {"schedule_steps": 6000} if hasattr(kind.config_type, "schedule_steps") else {}
    whole, half = (kind(task, seed=5, **settings) for _ in range(2))
    expected = whole.learn(2 * 2501)
    returns = half.learn(2501).returns.tolist()
    half.save(path)
    fastrl.load(path).save(path)  # through an agent that lacks the user's plant
    for twin in fastrl.load(path, env=task if own_plant else None), copy.deepcopy(half):
        assert twin.config == whole.config
        assert returns + twin.learn(2501).returns.tolist() == expected.returns.tolist()
        assert_same(twin, whole)


@every_agent
def test_saving_from_the_callback_changes_nothing(kind, path, monkeypatch):
    monkeypatch.setattr(kind, "_first_chunk", 7)
    whole, saver = (kind("Pendulum-v1") for _ in range(2))
    whole.learn(6144)
    saver.learn(6144, callback=lambda agent: agent.save(path) if agent.steps < 6144 else None)
    assert_same(saver, whole)
    resumed = fastrl.load(path)
    resumed.learn(6144 - resumed.steps)
    assert_same(resumed, whole)


@every_agent
def test_a_new_process_acts_identically(kind, path):
    agent = kind(fastrl.make(SERVO, offset=1000.0, unit=0.01, low=0.0, high=1e4))
    agent.learn(4200)
    agent.save(path)
    observations = np.linspace(999.9, 1000.1, 50)[:, None].tolist()
    code = f"import fastrl; print(fastrl.load({str(path)!r}).act({observations}).tolist())"
    assert run_python(code) == str(agent.act(observations).tolist())


def test_pickle():
    agent = fastrl.PPO("CartPole-v1")
    history = agent.learn(3000)
    twin, copied = pickle.loads(pickle.dumps((agent, history)))
    assert_same(twin, agent)
    assert copied.solved == history.solved


def test_an_agent_without_its_plant_says_what_it_needs(path):
    fastrl.PPO(SERVO).save(path)
    agent = fastrl.load(path)
    for call in lambda: agent.learn(10), lambda: fastrl.evaluate(agent), lambda: fastrl.record(agent):
        with pytest.raises(ValueError, match="the code of servo is not in the saved agent"):
            call()
    assert len(fastrl.evaluate(agent, 3, env=SERVO).returns) == 3
    with pytest.raises(ValueError, match="observations of size 1, but Pendulum-v1 gives 3"):
        fastrl.load(path, env="Pendulum-v1")
    with pytest.raises(ValueError, match="the agent acts in"):
        fastrl.load(path, env=fastrl.make(SERVO, high=5.0))


@every_agent
@pytest.mark.parametrize(("first", "second"), [(SERVO, fastrl.make(SERVO, price=2.0)), (Recorder(limit=20),) * 2])
def test_episodes_begin_anew_where_they_cannot_go_on(kind, first, second, path):
    agent = kind(first)
    agent.learn(112)
    agent.save(path)
    loaded = fastrl.load(path, env=second)
    history = loaded.learn(episodes=1)
    assert history.lengths.tolist() == [20]
    assert loaded.steps == 112 + 20 * getattr(agent.config, "n_envs", 1)


def test_a_gymnasium_id_is_made_again(path):
    agent = fastrl.PPO(fastrl.make("FrozenLake-v1", map_name="8x8"))
    agent.learn(2048)
    agent.save(path)
    np.testing.assert_equal(fastrl.evaluate(fastrl.load(path), 5), fastrl.evaluate(agent, 5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, arrays: header.update(format=99), "format 99, from a newer fastrl"),
        (lambda header, arrays: header["config"].update(net_arch=[64]), r"its array actor is float32"),
        (lambda header, arrays: header["config"].update(n_steps=10**11), "the limit is 8 GB"),
        (lambda header, arrays: header.update(algorithm="os.system"), "unknown algorithm"),
        (lambda header, arrays: header.pop("task"), "lacks 'task'"),
        (lambda header, arrays: arrays.pop("critic"), "critic"),
        (lambda header, arrays: arrays.update(critic=np.array([print], object)), "not a saved fastrl agent"),
        (lambda header, arrays: arrays["progress.filled"].fill(10**9), "out of range"),
        (lambda header, arrays: arrays["rollout.successors"].fill(-7), "out of range"),
        (lambda header, arrays: arrays["env.logged"].fill(10**9), "logged episodes"),
    ],
)
def test_a_file_that_disagrees_with_itself(change, message, path):
    fastrl.PPO("CartPole-v1").save(path)
    rewrite(path, change)
    with pytest.raises(ValueError, match=message):
        fastrl.load(path)


def test_a_file_cannot_make_gymnasium_import_a_module(path):
    fastrl.PPO("FrozenLake-v1").save(path)
    rewrite(path, lambda header, arrays: header["task"].update(name="this:FrozenLake-v1"))
    assert run_python(f"import fastrl, sys; fastrl.load({str(path)!r}); print('this' in sys.modules)") == "False"


def test_cut_off_and_foreign_files(path):
    fastrl.CACLA("SinglePole-v0").save(path)
    whole = path.read_bytes()
    for content in b"", b"hello", pickle.dumps([1]), *(whole[:size] for size in range(1, len(whole), 997)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a saved fastrl agent, or is cut off"):
            fastrl.load(path)
    np.savez(path, weights=np.ones(3))
    with pytest.raises(ValueError, match="not a saved fastrl agent"):
        fastrl.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    agent = fastrl.CACLA("SinglePole-v0")
    agent.save(path)
    before = path.read_bytes()
    monkeypatch.setattr(np, "savez_compressed", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        agent.save(path)
    assert [(file.name, file.read_bytes()) for file in path.parent.iterdir()] == [("agent.npz", before)]
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        agent.save(path.parent / "missing" / "agent.npz")
