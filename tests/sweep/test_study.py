"""From a study, as people write it, to its cells; and what is refused before any run."""

import subprocess
import sys
import traceback

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from fastrl.sweep import catalog, flags
from fastrl.sweep.grid import expand
from fastrl.sweep.study import TOP_KEYS, read_study
from tests.sweep.support import ENVIRONMENT, PLANTS, SMALL, run


def cells(study=None, **values):
    return expand(read_study(study, values))[0].cells


def from_text(folder, text):
    (folder / "study.toml").write_bytes(text.encode())
    return expand(read_study(folder / "study.toml", {}))[0]


def from_flags(line):
    arguments = flags.parser().parse_intermixed_args(line.split())
    return cells(arguments.study, **flags.study_values(arguments))


TIDY = """algo = ["nm-sarsa"]
env = ["SinglePole-v0"]
steps = 100000
until_solved = true
[set]
gamma = [0.9, 1.0]
maximizer = ["newton-printed"]
net_arch = [[16]]
[env_set]
pole_mass = [2.0]
"""
CASES = st.sampled_from([str, str.upper, str.lower, str.title])


@settings(max_examples=40, deadline=None)
@given(st.data())
def test_a_study_is_the_same_however_it_was_saved(tmp_path_factory, data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    def key(name):
        return data.draw(CASES)(name).replace("_", pick("_", "-"))

    def name(text):
        return pick("{}", "[{}]").format(f'"{data.draw(CASES)(text)}"')

    scope = pick("", "nm-sarsa.", "NM-SARSA.")
    lines = [
        f"{key('algo')} = {name('nm-sarsa')}",
        f"{key('env')} = {name('SinglePole-v0')}",
        f"{key('steps')} = {pick('1e5', '100_000', '100000.0', '1E+5')}  # a comment",
        f"{key('until_solved')}=true",
        f"[{key('set')}]",
        f"{scope}{key('gamma')} = {pick('[0.9, 1]', '[9e-1, 1.0, 0.9,]', '{values=[0.9,1]}')}",
        f"{key('maximizer')} = {name('newton-printed')}",
        f"{key('net_arch')} = {pick('16', '[16]', '[[16]]', '[16.0]')}",
        f"[{key('env_set')}]",
        f"{key('pole_mass')} = {pick('2', '[2]', '2.0')}",
    ]
    folder = tmp_path_factory.mktemp("study")
    saved = from_text(folder, pick("", "\ufeff") + pick("\n", "\r\n", "\n\n").join(lines))
    tidy = from_text(folder, TIDY)
    assert len(tidy.cells) == 2
    assert [vars(cell) for cell in saved.cells] == [vars(cell) for cell in tidy.cells]


NAMES = st.sampled_from([*TOP_KEYS, "gamma", "net_arch", "cacla", "low", "high", "log", "values", "pole_mass", ""])
SCALARS = st.booleans() | st.integers() | st.floats() | NAMES | st.text("ab$/ \n", max_size=3)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3))


@settings(max_examples=300, deadline=None)
@given(st.sampled_from(TOP_KEYS), VALUES)
def test_any_value_gives_cells_or_a_complaint(key, value):
    try:
        found = cells(SMALL | {key: value})
    except (TypeError, ValueError) as error:
        while error.__cause__:
            error = error.__cause__
        place = traceback.extract_tb(error.__traceback__)[-1]
        assert "fastrl" in place.filename and place.line.startswith("raise "), "Python complained, and not fastrl"
    else:
        assert found


@given(
    st.lists(st.floats(allow_nan=False) | st.integers(-(2**63), 2**63 - 1) | st.lists(st.integers(0, 99)), min_size=1)
)
def test_flag_values_read_back(values):
    assert flags.assignment("x=" + ",".join(map(repr, values))) == ("x", {"values": values})


def test_flags_as_a_shell_leaves_them():
    found = from_flags(
        "--algo NM-SARSA cacla --env singlepole-v0 --steps 1e3 --seeds 1_000 --first-seed 7 "
        "--set gamma=.5 nm-sarsa.maximizer=newton,newton-printed --set normalize_rewards=False cacla.net_arch=[4],[8]"
    )
    common = {"gamma": 0.5, "normalize_rewards": False}
    assert [(cell.algo, cell.set) for cell in found] == [
        ("nm-sarsa", common | {"maximizer": "newton"}),
        ("nm-sarsa", common | {"maximizer": "newton-printed"}),
        ("cacla", common | {"net_arch": [4]}),
        ("cacla", common | {"net_arch": [8]}),
    ]
    assert {(cell.env, cell.protocol.steps, cell.seed_range) for cell in found} == {
        ("SinglePole-v0", 1000, range(7, 1007))
    }


def test_a_flat_list_is_one_value_of_a_setting_that_is_a_list():
    def widths(value):
        return [cell.set["net_arch"] for cell in cells(algo="ppo", env="CartPole-v1", steps=1, set={"net_arch": value})]

    assert widths([16, 32]) == widths((16, 32)) == [[16, 32]]
    assert widths([[16], [32, 32]]) == [[16], [32, 32]]
    assert widths({"values": [16, 32]}) == [[16], [32]]


def test_none_stands_for_no_value():
    (cell,) = cells(SMALL, set={"observation_scale": "none"}, env_set={"goal": "None"})
    assert (cell.set, cell.env_set, cell.survival) == ({"observation_scale": None}, {"goal": None}, False)


LAYERED = """
algo = ["cacla", "Printed"]
env = "SinglePole-v0"
episodes = 10
set = { gamma = 0.5, nm-sarsa.momentum = 0.1 }
[variants.Printed]
algo = "nm-sarsa"
set = { maximizer = "newton-printed" }
until_solved = true
successes = 10
[[grid]]
label = "first"
paper = { algo = "printed", solved_rate = 0.5 }
[[grid]]
label = "second"
env = "DoublePole-v0"
episodes = 20
env_set = { observation_noise = [0, 0.1] }
variants.Printed = { episodes = 30, set = { gamma = 0.6 } }
paper = [{ algo = "cacla", env_set = { observation_noise = 0.1 }, train_return = -1 }]
"""


def test_grids_and_variants_override_in_turn(tmp_path):
    printed = {"momentum": 0.1, "maximizer": "newton-printed"}
    found = from_text(tmp_path, LAYERED).cells
    assert [(c.conditions, c.label, c.set, c.protocol.episodes, c.protocol.successes, c.paper) for c in found] == [
        ("first", "cacla", {"gamma": 0.5}, 10, 1, {}),
        ("first", "Printed", {"gamma": 0.5, **printed}, 10, 10, {"solved_rate": 0.5}),
        ("second, observation_noise=0", "cacla", {"gamma": 0.5}, 20, 1, {}),
        ("second, observation_noise=0.1", "cacla", {"gamma": 0.5}, 20, 1, {"train_return": -1}),
        ("second, observation_noise=0", "Printed", {"gamma": 0.6, **printed}, 30, 10, {}),
        ("second, observation_noise=0.1", "Printed", {"gamma": 0.6, **printed}, 30, 10, {}),
    ]


def test_flags_override_every_table_and_pick_among_its_names(tmp_path):
    from_text(tmp_path, LAYERED)
    values = {"algo": "PRINTED", "env": "doublepole-v0", "episodes": 3, "set": {"gamma": 0.7}, "env_set": {"dt": 0.01}}
    plan, _ = expand(read_study(tmp_path / "study.toml", values))
    assert [(cell.label, cell.conditions, cell.set["gamma"], cell.protocol.episodes) for cell in plan.cells] == [
        ("Printed", f"second, observation_noise={level}, dt=0.01", 0.7, 3) for level in (0, 0.1)
    ]
    assert plan.overrides == "episodes=3, gamma, dt"
    assert {cell.algo for cell in cells(SMALL, algo="ppo")} == {"ppo"}


def test_a_plants_file_is_found_beside_the_study(tmp_path):
    (tmp_path / "mine.py").write_text(PLANTS.read_text())
    (cell,) = from_text(tmp_path, 'algo = "cacla"\nenv = "mine.py:slider"\nsteps = 1').cells
    assert (cell.env, cell.source) == ("mine.py:slider", f"{tmp_path.resolve() / 'mine.py'}:slider")


def test_random_search_fills_its_ranges_and_keeps_its_draws():
    ranges = {
        "learning_rate": {"low": 1e-4, "high": 1e-1, "log": True},
        "gamma": {"low": 0.999, "high": 1},
        "greedy_every": {"low": 2, "high": 4, "integer": True},
    }
    drawn = [cell.set for cell in cells(SMALL, set=ranges, samples=400)]
    rates, gammas, counts = np.transpose([list(values.values()) for values in drawn])
    assert stats.kstest(np.log10(rates), stats.uniform(-4, 3).cdf).pvalue > 0.01
    assert stats.kstest(gammas, stats.uniform(0.999, 0.001).cdf).pvalue > 0.01
    assert abs(stats.spearmanr(rates, gammas).statistic) < 0.15
    assert stats.chisquare([(counts == value).sum() for value in (2, 3, 4)], [400 / 3] * 3).pvalue > 0.01
    assert [cell.set for cell in cells(SMALL, set=ranges, samples=5)] == drawn[:5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sedes": 3}, "'sedes'. Did you mean 'seeds'"),
        ({"algo": "calca"}, "'calca'. Did you mean 'cacla'"),
        ({"env": "SinglePol-v0"}, "Did you mean 'SinglePole-v0'"),
        ({"env": "CartPole-v1"}, "cacla needs continuous actions, but CartPole-v1"),
        ({"env": f"{PLANTS}:slidr"}, "Did you mean 'slider'"),
        ({"env": str(PLANTS)}, "say which plant"),
        ({"env": "nowhere.py:plant"}, "there is no file"),
        ({"env": f"{PLANTS}:Drift", "env_set": {"pawse": 1}}, "pawse"),
        ({"env": f"{PLANTS}:slider", "until_solved": True}, "until_solved needs a reward_threshold"),
        ({"set": {"gama": 0.9}}, "'gama'. Did you mean 'gamma'"),
        ({"set": {"gamma": [0.9, 1.5]}}, r"gamma must be in \[0, 1\], not 1.5"),
        ({"set": {"gamma": []}}, "gamma: the list of values is empty"),
        ({"set": {"ppo.n_epochs": 4}}, "values for ppo, which the study does not run"),
        ({"set": {"pop": {"n_epochs": 4}}}, "unknown algorithm 'pop'"),
        ({"set": {"gamma": {"low": 0.5, "high": 0.9}}}, "a range needs samples"),
        ({"set": {"gamma": {"low": 0.5, "high": 1.0001}}, "samples": 2}, r"gamma must be in \[0, 1\]"),
        ({"set": {"gamma": 0.5, "GAMMA": 0.6}}, "gamma is given twice"),
        ({"samples": 5}, "samples needs a range"),
        ({"env_set": {"pole_mas": 1}}, "Did you mean 'pole_mass'"),
        ({"episodes": None}, "say how long"),
        ({"seeds": 2.5}, "seeds must be a whole number"),
        ({"metric": "q_given_away"}, "does not apply to cacla"),
        ({"variants": {"Fast": {"algo": "ppo"}}}, "'Fast' is in no algo list"),
        ({"paper": {"algo": "calca", "solved_rate": 1}}, "figures for calca"),
        ({"set": dict.fromkeys(["gamma", "momentum", "exploration"], range(1000))}, "1,000,000,000 cells; the limit"),
        ({"set": {"gamma": [0.1, 0.2]}, "seeds": 6e6}, "12,000,000 runs; the limit"),
    ],
)
def test_refused_by_name_before_anything_is_written(tmp_path, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run(tmp_path / "out", **change)
    assert not (tmp_path / "out").exists()


def test_a_broken_file_is_named_with_its_line(tmp_path):
    with pytest.raises(ValueError, match=r"study\.toml: it is not TOML.*line 2"):
        from_text(tmp_path, 'algo = "cacla"\nenv = SinglePole-v0')
    (tmp_path / "mine.py").write_text("x = 1\ny = z\n")
    with pytest.raises(ValueError, match=r"mine\.py, line 2, raised NameError"):
        cells(SMALL, env=f"{tmp_path / 'mine.py'}:plant")


def test_a_plant_that_does_not_compile_is_refused(tmp_path):
    (tmp_path / "mine.py").write_text(PLANTS.read_text().replace("params.mass", "params.mas"))
    with pytest.raises(ValueError, match=r"mine\.py:slider.*step does not compile"):
        run(tmp_path / "out", env=f"{tmp_path / 'mine.py'}:slider")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", catalog.STUDIES)
def test_built_in_studies_are_sound(name):
    assert len(cells(name)) > 1


def test_the_newton_study_has_the_papers_rows_and_marks_its_own():
    found = [cell for cell in cells("newton") if cell.label in ("nm-sarsa", "cacla")]
    printed = [{}, {"gaussian_action_noise": 1.0}, {"uniform_action_noise": 0.5}]
    assert sum(cell.env_set in printed for cell in found) == 12
    for cell in found:
        assert (cell.seeds, *cell.protocol[:5]) == (50, None, 1000, True, 1, 10)
        assert cell.note.startswith("Not the paper's") == (cell.env_set not in printed)
        assert cell.set.get("maximizer") == ("newton-printed" if cell.algo == "nm-sarsa" else None)


def test_help_lists_the_studies_and_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "fastrl.sweep"]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=True)
    assert all(title in done.stdout for title in catalog.titles().values())
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"numba", "numpy", "scipy", "matplotlib", "rich"}
