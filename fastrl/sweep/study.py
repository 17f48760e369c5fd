"""Reading a study: its keys, checked and in their normal form. What they name is checked by `grid`."""

import dataclasses
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from fastrl import checks
from fastrl.agents import ALGORITHMS
from fastrl.sweep.axes import MAX_CELLS, Axis, as_list, read_axis
from fastrl.sweep.catalog import locate
from fastrl.sweep.errors import within
from fastrl.sweep.measures import MEASURES
from fastrl.sweep.metrics import COSTS, METRICS, STATISTICS
from fastrl.sweep.plan import FRESH_OFFSET, Protocol

MAX_RUNS = 10_000_000
MAX_FILE_BYTES = 16 << 20

Layer = dict[str, Any]
"""The keys of one table: the study's top level, a grid, a variant, or the flags."""


@dataclasses.dataclass
class Study:
    top: Layer
    flags: Layer
    folder: Path
    """Where its plants' files are looked for."""


def read_study(study: str | os.PathLike[str] | Mapping[str, Any] | None, flags: Mapping[str, Any]) -> Study:
    """`study` is a built-in name, a file, or a dict in a file's form; `flags` override its values."""
    given = _layer({key: value for key, value in flags.items() if value is not None}, TOP_KEYS)
    if study is None:
        return Study(given, {}, Path())
    if isinstance(study, Mapping):
        return Study(_layer(study, TOP_KEYS), given, Path())
    path = locate(study)
    with within(str(study)):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"a study file may hold {MAX_FILE_BYTES >> 20} MB at most")
        try:
            table = tomllib.loads(path.read_text("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
            raise ValueError(f"it is not TOML in UTF-8: {error}") from None
        return Study({"title": path.stem} | _layer(table, TOP_KEYS), given, path.parent)


def _table(name: str, value: Any) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise TypeError(f"{name} must be a table of names and values, not {value!r:.100}")
    return value


def _keys(table: Any, allowed: Iterable[str]) -> dict[str, Any]:
    """The table under the names in `allowed`, which it may spell in any case and with - for _."""
    found = {}
    for spelling, value in _table("it", table).items():
        key = checks.choice("key", spelling.replace("-", "_"), allowed)
        if key in found:
            raise ValueError(f"{key} is given twice")
        found[key] = value
    return found


def _layer(table: Any, allowed: Iterable[str]) -> Layer:
    return {key: READERS[key](key, value) for key, value in _keys(table, allowed).items()}


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be text in quotes, not {value!r:.100}")
    return value.strip()


def _some(name: str, value: Any) -> list[Any]:
    if not (items := as_list(value)):
        raise ValueError(f"{name} is an empty list")
    return items


def _whole(low: int, high: int) -> Callable[[str, Any], int]:
    return lambda name, value: checks.integer(name, value, low, high)


def _among(kind: str, options: Iterable[str]) -> Callable[[str, Any], tuple[str, ...]]:
    return lambda name, value: tuple(dict.fromkeys(checks.choice(kind, item, options) for item in as_list(value)))


def _axes(name: str, table: Any) -> dict[str, Axis]:
    axes = {}
    for setting, value in _table(name, table).items():
        with within(f"{name}.{setting}"):
            axes[setting] = read_axis(value)
    return axes


def _hyperparameters(name: str, table: Any) -> dict[str, dict[str, Axis]]:
    """Axes by the algorithm that they are for; under "" are those for all."""
    scopes: dict[str, dict[str, Any]] = {}
    for key, value in _table(name, table).items():
        scope, _, setting = key.rpartition(".")
        nested = isinstance(value, Mapping) and not {"values", "low", "high"} & {str(inner).lower() for inner in value}
        if nested and not scope:
            scopes.setdefault(checks.choice("algorithm", key, ALGORITHMS), {}).update(value)
        else:
            scopes.setdefault(scope and checks.choice("algorithm", scope, ALGORITHMS), {})[setting] = value
    return {scope: _axes(name, settings) for scope, settings in scopes.items()}


def _variants(name: str, table: Any) -> dict[str, Layer]:
    variants = {}
    for label, value in _table(name, table).items():
        with within(f"variant {label!r}"):
            variant = variants[label] = _layer(value, VARIANT_KEYS)
            if "algo" in variant:
                if len(variant["algo"]) > 1:
                    raise ValueError("a variant has one algo")
                variant["algo"] = checks.choice("algorithm", variant["algo"][0], ALGORITHMS)
    return variants


def _grids(name: str, tables: Any) -> list[Layer]:
    grids = []
    for number, table in enumerate(_some(name, tables), 1):
        with within(f"grid {number}"):
            grids.append(_layer(table, GRID_KEYS))
    return grids


def _paper(name: str, tables: Any) -> list[dict[str, Any]]:
    rows = []
    with within(name):
        for table in as_list(tables):
            row = _keys(table, ["algo", "env", "env_set", *STATISTICS])
            figures = {
                key: checks.real(key, value, *((0.0, 1.0) if key.endswith("_rate") else ()))
                for key, value in row.items()
                if key in STATISTICS
            }
            names = {key: _text(key, row.get(key, "")).lower() for key in ("algo", "env")}
            rows.append(names | {"env_set": _table("env_set", row.get("env_set", {})), "figures": figures})
    return rows


READERS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(["title", "description", "citation", "label", "note"], _text),
    "algo": lambda name, value: [_text(name, item) for item in _some(name, value)],
    "env": _some,
    "set": _hyperparameters,
    "env_set": _axes,
    "samples": _whole(1, MAX_CELLS),
    "seeds": _whole(1, MAX_RUNS),
    "first_seed": _whole(0, FRESH_OFFSET - MAX_RUNS),
    "fresh_seeds": _whole(0, MAX_RUNS),
    "steps": _whole(1, 10**15),
    "episodes": _whole(1, 10**15),
    "until_solved": checks.flag,
    "successes": _whole(1, 10**6),
    "eval_episodes": _whole(1, 10**6),
    "measures": _among("measure", MEASURES),
    "metric": lambda name, value: checks.choice(name, value, METRICS),
    "curves": _among("curve axis", COSTS),
    "variants": _variants,
    "paper": _paper,
    "grid": _grids,
}
TOP_KEYS = list(READERS)
GRID_KEYS = [key for key in READERS if key not in ("title", "description", "citation", "grid")]
VARIANT_KEYS = ["algo", "set", "samples", *Protocol._fields]
