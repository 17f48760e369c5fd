"""Intervals on synthetic data with a known answer, and the conclusions drawn from made-up runs."""

import numpy as np
import pytest
from scipy import stats

from fastrl import sweep
from fastrl.sweep import comparisons, curves, statistics, store
from fastrl.sweep.grid import expand
from fastrl.sweep.plan import FRESH_OFFSET
from fastrl.sweep.study import read_study

TRIALS = 600
SLACK = 3 * np.sqrt(0.95 * 0.05 / TRIALS)


@pytest.mark.parametrize(
    ("count", "mean", "draw"),
    [
        (3, 5.0, lambda rng, n: rng.normal(5, 2, n)),
        (10, 5.0, lambda rng, n: rng.normal(5, 2, n)),
        (10, 1.0, lambda rng, n: rng.exponential(1, n)),
        (50, np.exp(0.5), lambda rng, n: rng.lognormal(0, 1, n)),
    ],
    ids=["three seeds", "normal", "skewed", "long tail"],
)
def test_the_means_interval_covers_at_its_rate(count, mean, draw):
    rng = np.random.default_rng(0)
    _, low, high = np.transpose([statistics.mean_interval(draw(rng, count)) for _ in range(TRIALS)])
    assert ((low <= mean) & (mean <= high)).mean() == pytest.approx(0.95, abs=SLACK)


def test_it_errs_on_the_wide_side_when_most_scores_tie():
    rng = np.random.default_rng(0)
    scores = np.where(rng.random((TRIALS, 50)) < 0.125, rng.normal(100, 30, (TRIALS, 50)), 500.0)
    _, low, high = np.transpose([statistics.mean_interval(row) for row in scores])
    assert ((low <= 450) & (high >= 450)).mean() >= 0.95
    assert np.median(high - low) < 2 * np.ptp(np.quantile(scores.mean(axis=1), [0.025, 0.975]))


def test_the_shares_interval_covers_at_its_rate():
    _, low, high = np.transpose([statistics.share_interval(k, 50) for k in range(51)])
    shares = np.linspace(0.02, 0.98, 97)
    coverage = [stats.binom.pmf(np.arange(51), 50, p)[(low <= p) & (p <= high)].sum() for p in shares]
    assert np.mean(coverage) == pytest.approx(0.95, abs=0.005) and min(coverage) > 0.91


def test_the_band_and_the_interquartile_mean_cover_at_their_rate():
    rng = np.random.default_rng(1)
    mean, reach = statistics.mean_band(rng.normal(0, 1, (6, TRIALS)))
    assert (abs(mean) <= reach).mean() == pytest.approx(0.95, abs=SLACK)
    tables = rng.normal(0, 1, (TRIALS, 10, 1)) + rng.normal([-1, 0, 1], 1, (TRIALS, 10, 3))  # a seed's luck is shared
    _, low, high = np.transpose([statistics.interquartile_interval(table) for table in tables])
    assert ((low <= 0) & (high >= 0)).mean() == pytest.approx(0.95, abs=SLACK)


def test_intervals_are_repeatable_and_keep_their_scale():
    values = np.random.default_rng(2).exponential(1, 20)
    interval = statistics.mean_interval(values)
    assert statistics.mean_interval(values) == interval
    np.testing.assert_allclose(statistics.mean_interval(1e200 * values), 1e200 * np.array(interval))


def test_curves_are_averaged_over_episodes_and_held_after_their_end():
    points = np.array([[1, 10, 0, 0, 4.0, 10], [3, 20, 0, 0, 1.0, 5], [4, 40, 0, 0, 7.0, 20]])
    assert curves.resample(points, "steps", "return", np.array([0, 20, 30, 40, 90])).tolist() == [2, 7, 7, 7]
    assert curves.resample(points, "episodes", "length", np.array([0, 2, 4])).tolist() == [7.5, 12.5]


def made_up(folder, outcome, **values):
    """The results of a study whose runs, on its seeds and on fresh ones, end as `outcome(cell, seed)` says."""
    plan, recipes = expand(read_study(None, {"algo": "ppo", "env": "Pendulum-v1", "steps": 1000, "seeds": 20} | values))
    with store.writing(folder) as target:
        target.begin(plan, {key: recipe.identity for key, recipe in recipes.items()}, {})
        for cell in plan.cells:
            seeds = [*cell.seed_range, *range(FRESH_OFFSET, FRESH_OFFSET + cell.seeds)]
            target.add((cell.key, store.Outcome(seed, **outcome(cell, seed))) for seed in seeds)
    return sweep.load(folder)


def noise(*seed):
    return np.random.default_rng(seed).normal()


def test_pairing_sees_a_small_lead_through_the_seeds_luck(tmp_path):
    def outcome(cell, seed):
        return {"eval_return": 100 * noise(seed) + (cell.algo == "trpo") + 0.1 * noise(seed, cell.number)}

    (panel,) = made_up(tmp_path, outcome, algo=["ppo", "trpo"]).panels
    verdict = comparisons.verdict(panel)
    assert (verdict.kind, verdict.headline) == ("clear", "trpo wins")
    assert 0.8 < verdict.leads[0].low < 1 < verdict.leads[0].high < 1.2
    assert panel.standing[0].interval.low < panel.standing[1].interval.estimate - 10


@pytest.mark.parametrize(("lead", "seeds", "headline"), [(0, 20, "No clear winner"), (50, 4, "Too few seeds")])
def test_no_winner_is_called_without_grounds(tmp_path, lead, seeds, headline):
    def outcome(cell, seed):
        return {"eval_return": lead * cell.number + noise(seed, cell.number)}

    (panel,) = made_up(tmp_path, outcome, algo=["ppo", "trpo"], seeds=seeds).panels
    assert comparisons.verdict(panel).headline.startswith(headline)


def test_fresh_seeds_undo_the_flattery_of_being_picked(tmp_path):
    gammas = np.linspace(0.5, 0.99, 100)
    results = made_up(tmp_path, lambda cell, seed: {"eval_return": noise(seed, cell.number)}, set={"gamma": gammas})
    best = next(cell for cell in results.summary if cell["rank"] == 1)
    assert best["low"] > 0 > best["fresh_low"] and best["fresh_high"] > 0  # every cell's true mean is 0
    assert "on 20 paired fresh seeds" in comparisons.verdict(results.panels[0]).detail


@pytest.mark.parametrize(("peak", "warning"), [(0.7, ""), (1.0, "ppo gamma=0.9 (high)"), (0.0, "ppo gamma=0.5 (low)")])
def test_sensitivity_and_a_winner_on_the_edge(tmp_path, peak, warning):
    def outcome(cell, seed):
        return {"eval_return": -abs(cell.set["gamma"] - peak) - abs(cell.set["n_epochs"] - 2)}

    (panel,) = made_up(tmp_path, outcome, set={"gamma": [0.9, 0.5, 0.7], "n_epochs": [1, 2, 3]}).panels
    (response,) = comparisons.sensitivities(panel)["gamma"]
    assert response.values == [0.5, 0.7, 0.9]
    assert [score.estimate for score in response.scores] == [-abs(value - peak) for value in response.values]
    assert comparisons.edges(panel).partition(": ")[2].rstrip(".") == warning


def test_runs_that_never_solve_are_censored_not_dropped(tmp_path):
    def outcome(cell, seed):  # ppo solves quickly on 4 seeds of 20, and gives up quickly on the rest
        if cell.algo == "ppo":
            return {"steps": 10, "solved": seed < 4, "solved_at": 1 if seed < 4 else None}
        return {"steps": 300, "solved": True, "solved_at": 7}

    ppo, trpo = made_up(tmp_path, outcome, algo=["ppo", "trpo"], until_solved=True).summary
    assert (ppo["rank"], ppo["mean"], ppo["solved_rate"], ppo["solved_at_median"]) == (2, 0.2 * 10 + 0.8 * 1000, 0.2, 1)
    assert np.isnan(ppo["median_steps"]) and trpo["median_steps"] == 300


def test_scores_against_a_tasks_setting_and_across_tasks(tmp_path):
    def outcome(cell, seed):
        return {"eval_return": -100 * cell.env_set["observation_noise"] * (1 + (cell.algo == "ppo")) + seed % 2}

    results = made_up(tmp_path, outcome, algo=["ppo", "trpo"], env_set={"observation_noise": [0.02, 0.01]})
    ((_, name, responses),) = comparisons.conditions(results.panels)
    means = {response.label: [score.estimate for score in response.scores] for response in responses}
    assert (name, means) == ("observation_noise", {"ppo": [-1.5, -3.5], "trpo": [-0.5, -1.5]})
    pooled, count = comparisons.overall(results.panels)
    # Scaled, trpo has 1/2, 2/3, 1 and 1 in equal numbers, and ppo 0, 0, 1/3 and 1/2.
    assert count == 2 and [score.estimate for score in pooled.values()] == pytest.approx([5 / 6, 1 / 6])
