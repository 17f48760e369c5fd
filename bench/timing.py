"""Timing for ratios. Contenders take turns, so that a slow spell of the machine hits all of them."""

import statistics
import time


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def side_by_side(*functions, rounds=7):
    """The median time of each function, after one call to warm up."""
    times = [[seconds(function) for function in functions] for _ in range(rounds + 1)]
    return [statistics.median(own) for own in zip(*times[1:])]


def note(benchmark, **figures):
    """Keep figures with the benchmark's saved run, and list them at the end of the session."""
    benchmark.extra_info.update({name: float(f"{value:.4g}") for name, value in figures.items()})
