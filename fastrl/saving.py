"""Opening a saved agent."""

import json
import os
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.agents import Agent, algorithm, snapshot
from fastrl.envs import make
from fastrl.envs.description import AbsentTask, recreate
from fastrl.errors import PlantError

_UNREADABLE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    EOFError,
    NotImplementedError,
    RuntimeError,
    OSError,
)
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, IndexError, OverflowError, MemoryError, AssertionError)


def load(path: str | os.PathLike[str], env: Any = None, *, features: Any = None) -> Any:
    """The agent that `save` wrote. Loading runs no code from the file.

    Args:
        env: The task to go on learning and to be evaluated on. A built-in task or a Gymnasium id is made
            again without it; an agent of any other can only act.
        features: The feature function that an `LFANPG` agent was given, which is not saved.
    """
    header, arrays = _read(Path(path).expanduser())
    try:
        kind: type[Agent] = algorithm(header["algorithm"])
        saved = AbsentTask(header["task"])
        own_features = isinstance(header["config"].get("features"), dict)
        task = recreate(header["task"]) if env is None else None
    except _MALFORMED as error:
        raise _damaged(path, error) from error
    if own_features != (features is not None):
        need = "was trained with a feature function: pass it again as" if own_features else "takes no"
        raise ValueError(f"the agent in {path} {need} features=")
    task = task or make(env)
    saved.spaces.require_same(task.spaces, task.name)
    if not np.array_equal(saved.spaces.bounds, task.spaces.bounds):
        raise ValueError(f"the agent acts in {saved.action_space}, but {task.name} takes {task.action_space}")
    try:
        return snapshot.restore(kind, (header, arrays), task, {"features": features} if own_features else {})
    except PlantError:
        raise
    except _MALFORMED as error:
        raise _damaged(path, error, "is damaged, or had other features" if own_features else "is damaged") from error


def _read(path: Path) -> snapshot.Snapshot:
    with path.open("rb") as file:
        try:
            checks.fits_in_memory("it", sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()))
            with np.lib.npyio.NpzFile(file) as archive:
                header = json.loads(archive["header"].tobytes())
                version = checks.integer("its format", header["format"], 1)
                arrays = {name: archive[name] for name in archive.files if name != "header"}
        except _UNREADABLE + _MALFORMED as error:
            raise _damaged(path, error, "is not a saved fastrl agent, or is cut off") from error
    if version > snapshot.FORMAT:
        raise ValueError(f"{path} has format {version}, from a newer fastrl; this one reads up to {snapshot.FORMAT}")
    return header, arrays


def _damaged(path: Any, error: Exception, verdict: str = "is damaged") -> ValueError:
    return ValueError(f"{path} {verdict}: {f'it lacks {error}' if isinstance(error, KeyError) else error}")
