"""Agents saved by released versions open whole, act as they did, and go on learning. Never rewrite these files."""

import json

import numpy as np
import pytest

import fastrl
from fastrl.agents import ALGORITHMS, snapshot
from tests.probes import ROOT, arrays

FOLDER = ROOT / "tests/fixtures"
FILES = sorted(FOLDER.glob("format-*/*.npz"))


def test_every_algorithm_has_a_file_in_the_current_format():
    assert {path.stem for path in FILES if path.parent.name == f"format-{snapshot.FORMAT}"} >= set(ALGORITHMS)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_it_opens(path):
    expected, agent = json.loads((path.parent / "expected.json").read_text())[path.stem], fastrl.load(path)
    assert [agent.steps, agent.episodes] == [expected["steps"], expected["episodes"]]
    np.testing.assert_allclose(agent.act(expected["observations"]), expected["actions"], atol=expected["tolerance"])
    if path.parent.name == f"format-{snapshot.FORMAT}":
        with np.load(path) as file:
            np.testing.assert_equal(arrays(agent), {name: file[name] for name in file.files if name != "header"})
    agent.learn(400)
    assert agent.steps == expected["steps"] + 400
