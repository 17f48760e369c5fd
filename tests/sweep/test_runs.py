"""What a sweep records, what it runs again, and replaying it."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest

import fastrl
from fastrl import sweep
from fastrl.sweep import curves, measures, recipe, trial
from fastrl.sweep.__main__ import main
from tests.sweep import plants
from tests.sweep.support import DRIFT, PLANTS, SLIDER, outcomes, query, read_csv, run, stored

FIXTURE = Path(__file__).with_name("fixtures") / "format-1"


@pytest.fixture
def performed(monkeypatch):
    """The seeds of the runs that this process does."""
    seeds, perform = [], trial.perform
    monkeypatch.setattr(trial, "perform", lambda *call: seeds.append(call[1]) or perform(*call))
    return seeds


def test_a_run_is_what_the_library_gives(tmp_path):
    values = {"set": {"gamma": 0.85}, "env_set": {"pole_mass": 0.2}, "episodes": 55, "until_solved": True}
    results = run(tmp_path, seeds=14, first_seed=4, **values)
    rows = read_csv(tmp_path / "runs.csv")
    assert {row["solved"] for row in rows} == {"true", "false"}
    for seed, row in zip(range(4, 18), rows, strict=True):
        agent = fastrl.CACLA(fastrl.make("SinglePole-v0", pole_mass=0.2), seed, gamma=0.85)
        history = agent.learn(episodes=55, until_solved=True)
        scores = fastrl.evaluate(agent, 2, seed)
        expected = {
            **{"algo": "cacla", "env": "SinglePole-v0", "seed": seed, "gamma": 0.85, "pole_mass": 0.2, "status": "ok"},
            **{"solved": str(history.solved).lower(), "episodes": agent.episodes, "steps": agent.steps},
            **{"eval_return": scores.returns.mean(), "eval_length": scores.lengths.mean()},
            "solved_at": agent.episodes if history.solved else "",
        }
        assert {name: row[name] for name in expected} == {name: str(value) for name, value in expected.items()}
        points = results.curves()
        assert points["length"][points["seed"] == seed].tolist() == history.lengths.tolist()


def test_iterations_and_the_final_training_return(tmp_path):
    options = {"n_envs": 1, "n_steps": 100, "batch_size": 50, "net_arch": (8,)}
    results = run(tmp_path, algo="ppo", env="CartPole-v0", seeds=1, episodes=None, steps=2500, set=options)
    history = fastrl.PPO("CartPole-v0", 0, **options).learn(2500)
    assert results.runs[0]["updates"] == 25
    assert results.runs[0]["train_return"] == pytest.approx(history.returns[history.steps > 1500].mean())
    assert results.curves()["updates"].tolist() == np.ceil(history.steps / 100).tolist()


@pytest.mark.parametrize("algo", ["ppo", "lfa-npg"])
def test_solved_agrees_with_the_test_episodes(tmp_path, algo):
    values = {"algo": algo, "env": "CartPole-v0", "episodes": None, "eval_episodes": 100}
    runs = run(tmp_path, steps=10, **values).runs + run(tmp_path, steps=30_000, **values).runs
    assert {record["solved"] for record in runs if record["eval_return"] < 150} == {False}
    assert {record["solved"] for record in runs if record["eval_return"] == 200} == {True}


def test_a_long_curve_is_bounded_and_keeps_its_totals(tmp_path):
    points = run(tmp_path, env=SLIDER, seeds=1, episodes=5000).curves()
    history = fastrl.CACLA(plants.slider, 0).learn(episodes=5000)
    assert 100 < len(points["return"]) <= curves.MAX_POINTS
    assert (points["episodes"][-1], points["return"][-1]) == (5000, np.float32(history.returns[-1]))
    weighted = np.cumsum(points["return"] * np.diff(points["episodes"], prepend=0))
    np.testing.assert_allclose(weighted, np.cumsum(history.returns)[points["episodes"] - 1], rtol=1e-5)


def test_q_given_away_by_an_agent_that_misses_a_known_peak():
    task = fastrl.make("SinglePole-v0")
    agent = SimpleNamespace(
        env=task,
        spaces=task.spaces,
        act=lambda observation: np.ones((*np.shape(observation)[:-1], 1), np.float32),
        q_value=lambda observation, action: -((action[:, 0] - 3.0) ** 2),
    )
    assert measures.q_given_away(measures.Trained(agent, 0)) == pytest.approx(4.0)


def test_measures_are_taken_where_they_apply(tmp_path):
    results = run(tmp_path, algo=["nm-sarsa", "cacla"], measures="q_given_away", metric="action_seconds")
    table = pd.read_csv(tmp_path / "runs.csv", index_col="algo")
    assert table.q_given_away["nm-sarsa"].between(0, 1e-4).all() and table.q_given_away["cacla"].isna().all()
    assert (table.action_seconds > 0).all()
    assert results.summary[1]["mean"] == pytest.approx(table.action_seconds["cacla"].mean())


def test_only_the_difference_is_run(tmp_path, performed):
    run(tmp_path / "grown", fresh_seeds=0)
    run(tmp_path / "grown", fresh_seeds=0)
    assert performed == [0, 1, 2]
    wider = {"seeds": 4, "set": {"gamma": [0.8, 0.7]}, "fresh_seeds": 0}  # 0.8 is the preset's
    run(tmp_path / "grown", **wider)
    assert sorted(performed[3:]) == [0, 1, 2, 3, 3]
    run(tmp_path / "whole", **wider)
    assert outcomes(tmp_path / "grown") == outcomes(tmp_path / "whole")


def test_an_edited_plant_is_noticed_and_the_old_runs_are_kept(tmp_path, capsys):
    file, out = tmp_path / "mine.py", tmp_path / "out"
    file.write_text(PLANTS.read_text())
    before = run(out, env=f"{file}:slider")
    file.write_text(PLANTS.read_text().replace("PUSH = 0.05", "PUSH = 0.07"))
    after = run(out, env=f"{file}:slider", progress=True)
    assert "3 runs of other settings or code (the latest differ in the plant's code)" in capsys.readouterr().err
    assert len(after.runs) == 3 and stored(out) == 6
    assert not {record["eval_return"] for record in before.runs} & {record["eval_return"] for record in after.runs}
    old = sweep.load(out, sweep=1)
    assert pd.DataFrame(old.runs).equals(pd.DataFrame(before.runs))
    with pytest.raises(sweep.SweepError, match=r"not exact.*the plant's code"):
        old.replay()
    with pytest.warns(UserWarning, match="not exact"):
        assert old.replay(exact=False).episodes == 5


def test_another_engine_is_noticed(tmp_path, monkeypatch, performed):
    run(tmp_path)
    monkeypatch.setattr(recipe, "engine_hash", lambda: "another")
    with pytest.raises(sweep.SweepError, match=r"not exact.*the engine"):
        sweep.load(tmp_path).replay()
    assert len(run(tmp_path).runs) == 3
    assert performed == [0, 1, 2] * 2


def test_a_replay_that_goes_differently_says_so(tmp_path):
    run(tmp_path)
    query(tmp_path, "UPDATE runs SET checksum = checksum + 1")
    with pytest.raises(sweep.SweepError, match="went differently"):
        sweep.load(tmp_path).replay()


def test_every_run_replays_and_the_best_is_saved(tmp_path):
    run(tmp_path, env=SLIDER, set={"gamma": [0.5, 0.9]}, env_set={"mass": 2})
    results = sweep.load(tmp_path)
    for record in results.runs + results.fresh_runs:
        scores = fastrl.evaluate(results.replay(record), 2, record["seed"])
        assert scores.returns.mean() == record["eval_return"]
    winner = max(results.summary, key=lambda cell: cell["fresh_mean"])["cell"]
    best = max(
        (record for record in results.runs if record["cell"] == winner), key=lambda record: record["eval_return"]
    )
    assert main(["--replay", str(tmp_path), "--save", str(tmp_path / "best.npz")]) == 0
    saved, heavy = fastrl.load(tmp_path / "best.npz"), fastrl.make(plants.slider, mass=2)
    assert fastrl.evaluate(saved, 2, best["seed"], env=heavy).returns.mean() == best["eval_return"]


def test_python_objects_are_asked_for_again(tmp_path):
    live = run(tmp_path, env=plants.slider)
    with pytest.raises(ValueError, match="give it again as env"):
        sweep.load(tmp_path).replay()
    assert sweep.load(tmp_path).replay(env=plants.slider).act([0.3, 0.1]) == live.replay().act([0.3, 0.1])


def test_no_run_inherits_the_state_of_an_environment_or_of_numpy(tmp_path):
    env, state = gymnasium.Wrapper(plants.Drift()), np.random.get_state()[1].copy()
    last = run(tmp_path / "all", env=env).runs[-1]
    assert (np.random.get_state()[1] == state).all()
    np.random.random()
    (alone,) = run(tmp_path / "one", env=env, first_seed=2, seeds=1).runs
    assert (alone["train_return"], alone["eval_return"]) == (last["train_return"], last["eval_return"])


def test_failed_runs_are_recorded_and_counted(tmp_path, capsys):
    words = ["--algo=cacla", "--seeds=30", "--episodes=1", "--eval-episodes=1", "--jobs=2", "--env", SLIDER]
    words += ["--env-set", "nan_below=-0.7"]
    assert main([*words, "--out", str(tmp_path / "nan")]) == 0
    assert main([*words, "raise_above=0.7", "--out", str(tmp_path)]) == 1
    runs, (summary,) = pd.read_csv(tmp_path / "runs.csv"), read_csv(tmp_path / "summary.csv")
    counts = runs.status.value_counts()
    assert runs.seed.tolist() == list(range(30)) and counts.min() > 1 and len(counts) == 3
    assert runs.cause[runs.status == "error"].str.contains("the cart is off the bench").all()
    assert runs.cause[runs.status == "diverged"].str.contains("reward = nan").all()
    assert (int(summary["errors"]), int(summary["diverged"])) == (counts["error"], counts["diverged"])
    worst = runs[["eval_return", "lowest_return"]].min(axis=None)
    assert float(summary["mean"]) == pytest.approx(runs.eval_return.fillna(worst).mean())
    census = f"{counts['ok']} ended well, {counts['diverged']} diverged, {counts['error']} raised"
    assert census in capsys.readouterr().out and census in (tmp_path / "report.html").read_text()


def test_errors_are_run_again_only_when_asked(tmp_path):
    fault = tmp_path / "unplugged"
    fault.touch()
    values = {"env": DRIFT, "env_set": {"fault": str(fault)}}
    assert run(tmp_path, **values).errors == 3
    fault.unlink()
    assert run(tmp_path, **values).errors == 3
    assert run(tmp_path, retry_errors=True, **values).errors == 0


def test_pandas_takes_the_results_as_they_are(tmp_path):
    results = run(tmp_path, algo=["cacla", "nm-sarsa"], set={"net_arch": [[4], [8]], "nm-sarsa.maximizer": "newton"})
    runs, summary = pd.DataFrame(results.runs), pd.DataFrame(results.summary)
    assert runs.groupby(["algo", "net_arch"], sort=False).eval_length.mean().tolist() == pytest.approx(
        summary["mean"].tolist()
    )
    assert (runs.solved.dtype, runs.steps.dtype) == (bool, np.int64)
    assert pd.DataFrame(results.curves()).groupby(["cell", "seed"]).steps.max().tolist() == runs.steps.tolist()
    assert pd.read_csv(tmp_path / "runs.csv").columns.tolist() == runs.columns.tolist()
    assert results.replay(runs.iloc[4]).steps == runs.steps[4]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: query(folder, "PRAGMA user_version = 2"), "has format 2"),
        (lambda folder: query(folder, "PRAGMA application_id = 7"), "not the store of a fastrl sweep"),
        (lambda folder: (folder / "results.sqlite").write_text("notes" * 99), "not a database"),
    ],
)
def test_a_store_that_is_not_ours_is_left_alone(tmp_path, damage, message):
    run(tmp_path)
    damage(tmp_path)
    before = (tmp_path / "results.sqlite").read_bytes()
    for action in (run, sweep.load):
        with pytest.raises(sweep.SweepError, match=message):
            action(tmp_path)
    assert (tmp_path / "results.sqlite").read_bytes() == before


def test_a_store_of_format_1_opens_whole(tmp_path):
    shutil.copy(FIXTURE / "results.sqlite", tmp_path)
    assert main(["--report", str(tmp_path)]) == 0
    for name in ("runs.csv", "fresh-runs.csv", "summary.csv"):
        then, now = pd.read_csv(FIXTURE / name), pd.read_csv(tmp_path / name)
        kept = then.columns.difference(["low", "high", "fresh_low", "fresh_high"])  # SciPy may resample otherwise
        pd.testing.assert_frame_equal(now[kept], then[kept])
    ends = pd.DataFrame(sweep.load(tmp_path).curves()).groupby(["cell", "seed"]).episodes.max()
    assert ends.tolist() == pd.read_csv(FIXTURE / "runs.csv").query("episodes > 0").episodes.tolist()
    assert "Beside the paper" in (tmp_path / "report.html").read_text()
    assert len(sweep.load(tmp_path, sweep=1).runs) == 3
