"""The learners: one file each, beside the parts that they share."""

import importlib

from fastrl import checks
from fastrl.agents.agent import Agent

__all__ = ["ALGORITHMS", "Agent", "algorithm"]

ALGORITHMS = {
    "nm-sarsa": "NMSarsa",
    "cacla": "CACLA",
    "newton-q": "NewtonQ",
    "lfa-npg": "LFANPG",
    "ppo": "PPO",
    "trpo": "TRPO",
}
"""Each algorithm's name in a sweep, which is also its module's, and its class."""


def algorithm(name: str) -> type[Agent]:
    """The class of the algorithm that a sweep calls `name`, in any letter case."""
    name = checks.choice("algorithm", name, ALGORITHMS)
    kind: type[Agent] = getattr(importlib.import_module(f"fastrl.agents.{name.replace('-', '_')}"), ALGORITHMS[name])
    return kind
