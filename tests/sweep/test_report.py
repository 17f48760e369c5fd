"""The report, the figures, the CSV files and the terminal."""

import base64
import html.parser
import json
import xml.etree.ElementTree as xml

import numpy as np
import pandas as pd
import pytest

import fastrl
from fastrl import sweep
from fastrl.sweep import catalog, figures
from fastrl.sweep.__main__ import main
from tests.sweep.support import DRIFT, query, read_csv, run


class Page(html.parser.HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed((folder / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def plotted(monkeypatch):
    """The lines of each figure that is drawn, by its axes' titles."""
    lines, render = {}, figures._svg

    def record(axes, *legend):
        lines.setdefault((axes.get_xlabel(), axes.get_ylabel()), [line.get_xydata() for line in axes.lines])
        return render(axes, *legend)

    monkeypatch.setattr(figures, "_svg", record)
    return lines


def test_the_newton_study_beside_the_paper(tmp_path, capsys, plotted):
    words = "newton --algo cacla --env SinglePole-v0 --seeds 14 --episodes 60"
    assert main([*words.split(), "--out", str(tmp_path)]) == 0
    runs = pd.read_csv(tmp_path / "runs.csv").query("grid == 'no noise'")
    when = np.sort(runs.episodes[runs.solved])
    assert 0 < len(when) < 14
    printed, page = capsys.readouterr(), Page(tmp_path)
    row = printed.out.partition("no noise\n")[2].splitlines()[0]
    for cell in (f"{len(when) / 14:.0%} (100%)", f"{np.median(when):g} (129)", f"{when[0]} (68)", f"{when[-1]} (267)"):
        assert cell in row and cell in page.text
    for text in ("Flags changed the study's conditions: seeds=14, episodes=60", "Not the paper's stated conditions"):
        assert text in printed.out and text in page.text
    assert "56/56" in printed.err
    (line,) = plotted["episodes", "share of runs solved"]
    assert line.tolist() == [[0, 0], *([at, rank / 14] for rank, at in enumerate(when, 1)), [60, len(when) / 14]]


def test_figure_2_is_the_mean_balance_time_of_each_episode(tmp_path, plotted):
    run(tmp_path, "newton-curves", algo="cacla", env="SinglePole-v0", seeds=3, episodes=40, report=True)
    lengths = [fastrl.CACLA("SinglePole-v0", seed).learn(episodes=40).lengths for seed in range(3)]
    (line,) = plotted["episodes", "balance time (s)"]
    np.testing.assert_allclose(line, np.column_stack([np.arange(1, 41), 0.02 * np.mean(lengths, axis=0)]))


def test_the_report_stands_alone_and_is_rebuilt_from_the_store(tmp_path):
    run(tmp_path, set={"gamma": [0.5, 0.9]}, report=True)
    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.suffix in (".html", ".csv", ".svg")}
    embedded = [base64.b64decode(link.partition(",")[2]) for link in Page(tmp_path).links if not link.startswith("#")]
    assert sorted(embedded) == sorted(data for path, data in files.items() if path.suffix == ".svg")
    assert tmp_path / "figures" / "task1-sensitivity-gamma.svg" in files
    for path in files:
        path.unlink()
    assert main(["--report", str(tmp_path)]) == 0
    assert {path: path.read_bytes() for path in files} == files

    (tmp_path / "figures" / "mine.svg").touch()
    query(tmp_path, "DELETE FROM runs WHERE seed > 0 OR cell = 2")
    sweep.load(tmp_path).write_files()
    assert "11 not run yet" in Page(tmp_path).text and "The sweep is unfinished" in Page(tmp_path).text
    assert (tmp_path / "figures" / "mine.svg").exists()


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", "=1+1", "_[/b] $\\frac$ '); DROP TABLE runs;-- 棒"])
def test_a_users_text_stays_text(tmp_path, capsys, name):
    quoted = json.dumps(name, ensure_ascii=False)
    (tmp_path / "fault").touch()
    (tmp_path / "study.toml").write_text(
        f"""title = {quoted}\nnote = {quoted}\nalgo = {quoted}\nenv = '{DRIFT}'\nseeds = 2\nepisodes = 2
        variants.{quoted}.algo = "cacla"\ncurves = "steps"
        [[grid]]\nlabel = {quoted}\nenv_set = {{ tag = {quoted}, fault = ["", '{tmp_path / "fault"}'] }}""",
        "utf-8",
    )
    assert main([str(tmp_path / "study.toml"), "--jobs", "1", "--out", str(tmp_path)]) == 1
    page = Page(tmp_path)
    assert "script" not in page.tags and f"RuntimeError: {name}" in page.text
    assert f"RuntimeError: {name}" in capsys.readouterr().out
    drawn = xml.parse(tmp_path / "figures" / "task1-curve-by-steps.svg")
    assert name in drawn.getroot().itertext()
    for row in read_csv(tmp_path / "runs.csv") + read_csv(tmp_path / "summary.csv"):
        assert row["label"] == row["grid"] == row["tag"] == ("'=1+1" if name == "=1+1" else name)
    assert sweep.load(tmp_path).runs[0]["label"] == name


def test_a_printed_study_lists_the_same_cells(tmp_path, capsysbinary):
    assert main(["newton", "--show"]) == 0
    (tmp_path / "copy.toml").write_bytes(capsysbinary.readouterr().out)
    assert (tmp_path / "copy.toml").read_bytes() == catalog.STUDIES["newton"].read_bytes()
    assert main([str(tmp_path / "copy.toml"), "--algo", "cacla", "--dry-run", "--out", str(tmp_path / "out")]) == 0
    lines = capsysbinary.readouterr().out.decode().splitlines()
    assert (len(lines), lines[-1]) == (10, "9 cells, 450 runs") and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("newtn --out {}", "Did you mean 'newton'"),
        ("newton", "--out DIR"),
        ("newton --seed 3 --out {}", "--seed goes with --replay"),
        ("newton --set gamma=0.5 gamma=0.6 --out {}", "gamma is set twice"),
        ("newton --jobs 0 --out {}", "jobs must be"),
        ("--report {} --seeds 3", "--seeds does not go with --report"),
        ("--replay {}", "--save FILE"),
    ],
)
def test_a_slip_on_the_command_line_is_named(tmp_path, capsys, words, message):
    assert main(words.format(tmp_path / "out").split()) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_the_winner_is_set_against_another_learner(tmp_path):
    variants = {"strict": {"algo": "newton-q", "successes": 3}}
    study = {"algo": ["newton-q", "strict", "cacla"], "env": "SinglePole-v0", "variants": variants}
    sweep.run(study, seeds=5, episodes=200, until_solved=True, out=tmp_path, progress=False)
    assert " for cacla: better by" in Page(tmp_path).text
