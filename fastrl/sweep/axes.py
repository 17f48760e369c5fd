"""The values that a study gives one setting: one value, a list of them, or a range to draw from."""

import math
import random
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks

MAX_CELLS = 100_000


class Span(NamedTuple):
    low: float
    high: float
    log: bool
    integer: bool

    def draw(self, name: str, index: int) -> float:
        """It depends on `name` and `index` alone, so that a longer or a wider search keeps its earlier draws."""
        share = random.Random(f"{name} {index}").random()
        low, high = self.low, self.high + self.integer
        value = low * (high / low) ** share if self.log else low + (high - low) * share
        if self.integer:
            return min(math.floor(value), int(self.high))
        resolution = (value if self.log else 1.0) * (math.log(high / low) if self.log else high - low)
        return min(max(round(value, 4 - math.floor(math.log10(resolution))), low), high)


class Axis(NamedTuple):
    """A setting's values as written. A bare list may yet prove to be one value, such as net_arch = [64, 64]."""

    values: list[Any]
    bare: bool = False
    span: Span | None = None

    def choices(self, dimensions: int) -> list[Any]:
        """The values, for a setting that holds an array of so many dimensions."""
        if self.bare and dimensions >= _depth(self.values):
            return [self.values]
        if not self.values:
            raise ValueError("the list of values is empty")
        return self.values


def read_axis(value: Any) -> Axis:
    if isinstance(value, Mapping):
        table = {
            checks.choice("key", key, ["values", "low", "high", "log", "integer"]): value[key] for key in list(value)
        }
        if table.keys() == {"values"}:
            return Axis(as_list(table["values"]))
        return Axis([None], span=_read_span(table))
    return Axis(as_list(value), bare=_is_list(value))


def as_list(value: Any) -> list[Any]:
    if not _is_list(value):
        return [value]
    if len(value) > MAX_CELLS:
        raise ValueError(f"it lists {len(value):,} values; the limit is {MAX_CELLS:,}")
    return list(value.tolist() if isinstance(value, np.ndarray) else value)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if _is_list(value) else 0


def _read_span(table: dict[str, Any]) -> Span:
    if "values" in table or not table.keys() >= {"low", "high"}:
        raise ValueError("a table must be a range, { low = ..., high = ... }, or a list, { values = [...] }")
    log, integer = (checks.flag(name, table.get(name, False)) for name in ("log", "integer"))
    low = checks.real("low", table["low"], 1e-100 if log else -1e100, 1e100)
    high = checks.real("high", table["high"], low, 1e100, "(]")
    if integer and not (low.is_integer() and high.is_integer()):
        raise ValueError("with integer = true, low and high must be whole numbers")
    return Span(low, high, log, integer)
