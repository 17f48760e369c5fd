"""Reinforcement learning for low-dimensional control, in milliseconds on a CPU."""

import importlib
from typing import TYPE_CHECKING, Any

from fastrl.errors import DivergedError, PlantError
from fastrl.version import __version__

if TYPE_CHECKING:
    from fastrl.agents.cacla import CACLA as CACLA
    from fastrl.agents.history import History as History
    from fastrl.agents.lfa_npg import LFANPG as LFANPG
    from fastrl.agents.newton_q import NewtonQ as NewtonQ
    from fastrl.agents.nm_sarsa import NMSarsa as NMSarsa
    from fastrl.agents.ppo import PPO as PPO
    from fastrl.agents.trpo import TRPO as TRPO
    from fastrl.envs import Plant as Plant
    from fastrl.envs import make as make
    from fastrl.evaluation import Scores as Scores
    from fastrl.evaluation import evaluate as evaluate
    from fastrl.export import export_c as export_c
    from fastrl.saving import load as load
    from fastrl.stress import Robustness as Robustness
    from fastrl.stress import robustness as robustness
    from fastrl.trajectory import Trajectory as Trajectory
    from fastrl.trajectory import record as record

# Each name is imported on first use, so that a program waits only for what it needs.
_MODULES = {
    "CACLA": "agents.cacla",
    "History": "agents.history",
    "NMSarsa": "agents.nm_sarsa",
    "NewtonQ": "agents.newton_q",
    "LFANPG": "agents.lfa_npg",
    "PPO": "agents.ppo",
    "TRPO": "agents.trpo",
    "Plant": "envs",
    "Robustness": "stress",
    "Trajectory": "trajectory",
    "Scores": "evaluation",
    "evaluate": "evaluation",
    "export_c": "export",
    "load": "saving",
    "make": "envs",
    "record": "trajectory",
    "robustness": "stress",
}

__all__ = ["DivergedError", "PlantError", "__version__"]
__all__ += list(_MODULES)


def __getattr__(name: str) -> Any:
    if name in ("plot", "sweep"):
        return importlib.import_module(f"fastrl.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'fastrl' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"fastrl.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
