"""Tasks as a study names them, users' files among them."""

import hashlib
import sys
import traceback
import types
from pathlib import Path
from typing import Any, NamedTuple

from fastrl import checks
from fastrl.envs import Task, make
from fastrl.envs.task import OPTIONS


class Source(NamedTuple):
    label: str | None
    """What the study calls it, if that is not the task's own name."""
    address: str | None
    """What `Finder.find` takes to find it again, from any folder."""
    env: Any

    def make(self, settings: dict[str, Any]) -> Task:
        try:
            return make(self.env, **settings)
        except (TypeError, ValueError):
            raise
        except Exception as error:  # a user's or Gymnasium's constructor may raise anything
            raise ValueError(f"it could not be made: {type(error).__name__}: {error}") from error

    def parameters(self) -> dict[str, Any]:
        """The settings that are known to exist, and their defaults. A function may take others."""
        known: dict[str, Any] = dict.fromkeys(OPTIONS)
        return known | self.make({}).params if isinstance(self.env, str | Task) else known


class Finder:
    """It runs each file once, and afresh: an edit takes effect even within one Python session."""

    def __init__(self) -> None:
        self._modules: dict[Path, types.ModuleType] = {}

    def find(self, env: Any, folder: Path) -> Source:
        if not isinstance(env, str):
            return Source(None, None, env)
        file, _, name = env.rpartition(":")
        if env.lower().endswith(".py"):
            raise ValueError(f"say which plant in the file to use: {env}:NAME")
        if not file.lower().endswith(".py"):
            return Source(None, env, env)
        path = (folder / file).resolve()
        if path not in self._modules:
            self._modules[path] = _run_file(path)
        members = vars(self._modules[path])
        usable = [key for key, value in members.items() if isinstance(value, Task) or callable(value)]
        name = name if name in members else checks.choice(f"name in {file}", name, usable)
        return Source(f"{file}:{name}", f"{path}:{name}", members[name])


def _run_file(path: Path) -> types.ModuleType:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    # A name of its own, so that a file called random.py hides nothing.
    module = types.ModuleType(f"plants_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}," if lines else path
        raise ValueError(f"{place} raised {type(error).__name__}: {error}") from error
    return module
