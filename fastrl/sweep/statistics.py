"""Estimates with intervals. Every bootstrap is seeded, so that the same runs give the same report."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

LEVEL = 0.95
RESAMPLES = 1999
FEWEST_RESAMPLED = 5
"""Fewer values than this have too few distinct resamples, and get Student's interval alone; none if they tie."""
BATCH_VALUES = 1 << 18
"""Resampled values held at once; few enough to stay in the processor's cache."""


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


UNKNOWN = Interval(math.nan, math.nan, math.nan)


def mean_interval(values: np.ndarray, level: float = LEVEL) -> Interval:
    """The mean, in the studentised bootstrap's interval or Student's, whichever reaches further on each side.

    The plain percentile bootstrap covers too seldom on a few skewed scores. The studentised one explodes
    when most scores tie, so it is not let past the scores' range.
    """
    count = len(values)
    if not count:
        return UNKNOWN
    smallest, largest = float(values.min()), float(values.max())
    if not smallest < largest:  # all tie, or all are NaN
        return Interval(*[smallest] * 3) if count >= FEWEST_RESAMPLED else UNKNOWN._replace(estimate=smallest)
    scale = 2.0 ** (math.frexp(max(-smallest, largest))[1] - 1)  # scores may be too large to square
    mean, deviation = float((values / scale).mean()), float((values / scale).std(ddof=1))
    standard = (values / scale - mean) / deviation
    mean, error, tail = mean * scale, deviation * scale / math.sqrt(count), (1 - level) / 2
    reach = _student_reach(count, level) * error
    low, high = mean - reach, mean + reach
    if count >= FEWEST_RESAMPLED:
        below, above = np.quantile(_bootstrap(standard, _student_t, count), [tail, 1 - tail]).tolist()
        low, high = min(low, max(mean - above * error, smallest)), max(high, min(mean - below * error, largest))
    return Interval(mean, low, high)


@functools.lru_cache(maxsize=4096)
def _student_reach(count: int, level: float) -> float:
    """The half-width of Student's interval, in standard errors."""
    return float(stats.t.ppf((1 + level) / 2, count - 1))


def _student_t(samples: np.ndarray, axis: int) -> Any:
    count, mean = samples.shape[-1], samples.mean(axis)
    variance = np.maximum(np.einsum("...i,...i", samples, samples) - count * mean**2, 1e-12) / (count - 1)
    return mean / np.sqrt(variance / count)


def _bootstrap(values: np.ndarray, statistic: Callable[..., Any], width: int) -> np.ndarray:
    """The statistic of each resample. It works on `width` numbers for each."""
    result = stats.bootstrap(
        (values,),
        statistic,
        n_resamples=RESAMPLES,
        batch=max(1, BATCH_VALUES // width),
        vectorized=True,
        method="percentile",
        rng=0,
    )
    return np.asarray(result.bootstrap_distribution)


@functools.lru_cache(maxsize=4096)
def share_interval(successes: int, count: int) -> Interval:
    """A share, in Wilson's interval."""
    if not count:
        return UNKNOWN
    low, high = stats.binomtest(successes, count).proportion_ci(LEVEL, "wilson")
    return Interval(successes / count, float(low), float(high))


def mean_band(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean, and the half-width of Student's interval about it."""
    if len(rows) < 2:
        return rows[0], np.zeros(rows.shape[1])
    return rows.mean(axis=0), stats.sem(rows, axis=0) * _student_reach(len(rows), LEVEL)


def censored_median(costs: np.ndarray, solved: np.ndarray) -> float:
    """The median cost to solve, if more than half the runs did; the rest count as costing more than any."""
    median = float(np.median(np.where(solved, costs, np.inf))) if len(costs) else math.inf
    return median if math.isfinite(median) else math.nan


def interquartile_interval(scores: np.ndarray) -> Interval:
    """The interquartile mean of a table of seeds by tasks. Whole rows are resampled, as tasks share their seeds."""

    def statistic(rows: np.ndarray, axis: int = -1) -> Any:
        return stats.trim_mean(scores[rows.astype(int)].reshape(*rows.shape[:-1], -1), 0.25, axis=-1)

    rows = np.arange(len(scores))
    estimate = float(statistic(rows))
    if len(rows) < FEWEST_RESAMPLED:
        return UNKNOWN._replace(estimate=estimate)
    # Hesterberg's expansion: the percentile interval is too narrow on few seeds.
    tail = stats.norm.sf(math.sqrt(len(rows) / (len(rows) - 1)) * _student_reach(len(rows), LEVEL))
    return Interval(estimate, *np.quantile(_bootstrap(rows, statistic, scores.size), [tail, 1 - tail]).tolist())
