"""Machine code on disk, so that a second process compiles nothing.

Numba's own cache misses an edit to a callee in another file, and its shared index can pair a signature
with another's code when processes race. Here the folder is named by a hash of the engine's source, and
each signature has a file of its own, written atomically and checksummed.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

PACKAGE = Path(__file__).parent.parent
HASHED = ("fastrl.agents", "fastrl.envs", "fastrl.kernels", "fastrl.evaluation")
UNUSED_DAYS = 30
"""Folders of other versions are removed once no process has opened them for this long."""


@functools.cache
def engine_hash() -> str:
    """A hash of every file that decides what a run computes: the agents, the tasks and the kernels."""
    digest = hashlib.sha256()
    for path in sorted([*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.toml")]):
        name = path.relative_to(PACKAGE)
        if ".".join(("fastrl", *name.parts)).startswith(HASHED):
            digest.update(f"{name.as_posix()}\0{path.read_text('utf-8')}\0".encode())
    return digest.hexdigest()[:16]


# Read now: a hash taken later could describe files edited since this process imported them.
engine_hash()


@functools.cache
def folder() -> Path | None:
    """This version's folder under $FASTRL_CACHE_DIR or the user's cache; None if it cannot be made."""
    try:
        root = os.environ.get("FASTRL_CACHE_DIR")
        if not root:
            root = os.path.join(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fastrl")
        path = Path(root, f"kernels-{engine_hash()}").absolute()
        if not path.is_dir():
            path.mkdir(parents=True, exist_ok=True)
            for other in path.parent.glob("kernels-" + "[0-9a-f]" * 16):
                if other.stat().st_mtime < time.time() - UNUSED_DAYS * 86400:
                    shutil.rmtree(other, ignore_errors=True)
    except (OSError, RuntimeError):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return path


def _path(name: str, key: str) -> Path | None:
    target = cpu_target.target_context.codegen().magic_tuple()
    options = (numba.config.BOUNDSCHECK, numba.config.OPT, numba.config.ENABLE_AVX)
    full = repr((key, target, options, sys.version, numba.__version__, llvmlite.__version__))
    root = folder()
    return root and root / f"{name}-{hashlib.sha256(full.encode()).hexdigest()[:24]}"


def _load(path: Path | None) -> CompileResult | None:
    if path is None:
        return None
    try:
        data = path.read_bytes()
    except OSError:
        return None
    if hashlib.sha256(data[32:]).digest() != data[:32]:
        return None
    return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(data[32:]))


def _save(path: Path | None, result: CompileResult) -> None:
    if path is None or result.library.has_dynamic_globals:
        return
    data = serialize.dumps(result._reduce())
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, "draft")
        draft.write_bytes(hashlib.sha256(data).digest() + data)
        draft.replace(path)


def load_or_compile(name: str, key: str, build: Callable[[], CompileResult]) -> CompileResult:
    """What `build` compiles. `key` must hold whatever it depends on beside the engine's source."""
    with global_compiler_lock:
        path = _path(name, key)
        result = _load(path)
        if result is None:
            result = build()
            _save(path, result)
        return result


class KernelCache(NullCache):
    """The same store, in the form that a Numba dispatcher calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def load_overload(self, signature: Any, target_context: Any) -> CompileResult | None:
        return _load(_path(self._name, _spell(signature)))

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        _save(_path(self._name, _spell(signature)), result)


def _spell(numba_type: Any) -> str:
    """A type's name, with the module of each named tuple: two modules may use one class name."""
    if isinstance(numba_type, tuple | numba.types.BaseTuple):
        return f"{getattr(numba_type, 'instance_class', '')}({', '.join(map(_spell, numba_type))})"
    return str(numba_type)
