"""Studies: algorithms, tasks, settings and seeds, from a grid to a report in one resumable call."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastrl.sweep.driver import run as run
    from fastrl.sweep.errors import SweepError as SweepError
    from fastrl.sweep.results import Results as Results
    from fastrl.sweep.results import load as load

# Each name is imported on first use, so that `--help` does not wait for Numba.
_MODULES = {"Results": "results", "SweepError": "errors", "load": "results", "run": "driver"}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'fastrl.sweep' has no attribute {name!r}")
    return getattr(importlib.import_module(f"fastrl.sweep.{_MODULES[name]}"), name)
