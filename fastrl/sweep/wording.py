"""Numbers as the report and the terminal write them."""

import math

from fastrl.sweep.statistics import Interval

NOTHING = "-"


def number(value: float) -> str:
    """Three significant digits, or all those before the point."""
    if not math.isfinite(value):
        return NOTHING
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value + 0.0:.3g}"


def percent(share: float) -> str:
    """It says 0% and 100% only of none and of all."""
    if not math.isfinite(share):
        return NOTHING
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def bounds(interval: Interval) -> str:
    return f"{number(interval.low)} to {number(interval.high)}" if math.isfinite(interval.low) else NOTHING


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
