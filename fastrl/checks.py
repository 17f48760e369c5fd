"""Checks on what users pass in. Each returns the value in its normal form, or names the fault."""

import difflib
import itertools
import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

MAX_BYTES = 8 << 30
"""The most memory that one agent or one evaluation may ask for."""


def integer(name: str, value: Any, low: int = 0, high: int = 2**62) -> int:
    """A whole number in [low, high]; 1e5 counts as one."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    number: Any = value
    if not low <= number <= high or number != int(number):
        limits = f"of at least {low}" if high == 2**62 and not number > high else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(number)


def real(name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: str = "[]") -> float:
    """A finite number between low and high; a round bracket in `ends` leaves that end out."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, not {value!r}")
    if not low <= number <= high or (ends[0] == "(" and number == low) or (ends[1] == ")" and number == high):
        close = ")" if high == math.inf else ends[1]
        raise ValueError(f"{name} must be in {ends[0]}{low:g}, {high:g}{close}, not {value!r}")
    return number


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, options: Iterable[str]) -> str:
    """The option that `value` spells, in any letter case."""
    options = list(options)
    if value in options:
        return str(value)
    for option in options:
        if isinstance(value, str) and option.lower() == value.lower():
            return option
    raise unknown(name, value, options)


def unknown(kind: str, name: Any, options: Iterable[str]) -> ValueError:
    """The error for a name that is not one of `options`, with the nearest that is."""
    by_lower = {option.lower(): option for option in options}
    near = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
    hint = f" Did you mean {by_lower[near[0]]!r}?" if near else ""
    listing = f" Choose from: {', '.join(by_lower.values())}." if 0 < len(by_lower) <= 40 else ""
    return ValueError(f"unknown {kind} {name!r}.{hint}{listing}")


def several(value: Any, most: int = 1_000_000) -> list[Any]:
    """The items of a collection, or a lone value as a list of one."""
    items = list(itertools.islice(value, most + 1)) if np.iterable(value) and not isinstance(value, str) else [value]
    if len(items) > most:
        raise ValueError(f"{value!r:.100} has more than {most:,} values")
    return items


def numeric_array(name: str, value: Any) -> np.ndarray:
    """A new C-ordered float64 array of real numbers."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)  # ragged
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be an array of numbers, not {value!r:.200}")
    return array.astype(np.float64, order="C")


def fits_in_memory(what: str, size: float) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"{what} would need {size / 2**30:,.0f} GB; the limit is {MAX_BYTES >> 30} GB")
