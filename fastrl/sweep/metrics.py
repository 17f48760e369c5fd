"""The numbers that a run yields, and those that sum up a cell."""

from typing import NamedTuple

from fastrl.sweep.measures import MEASURES


class Metric(NamedTuple):
    title: str
    higher_is_better: bool


COSTS = ("episodes", "steps", "updates", "seconds")
"""What training spends. Each can be a learning curve's axis."""

METRICS = {
    "eval_return": Metric("test return", True),
    "eval_length": Metric("test episode length", True),
    "train_return": Metric("final training return", True),
    **{name: Metric(name, False) for name in COSTS},
    **{name: Metric(measure.title, False) for name, measure in MEASURES.items()},
}
"""What cells can be ranked by."""

STATISTICS = {
    "solved_rate": "Solved",
    "solved_at_median": "Median episodes",
    "solved_at_min": "Min",
    "solved_at_max": "Max",
    "test_success_rate": "Testing success",
    **{f"median_{name}": f"Median {name}" for name in COSTS},
    **{name: metric.title[0].upper() + metric.title[1:] for name, metric in METRICS.items() if name not in COSTS},
}
"""The columns of a cell's summary that a paper's figures can stand beside, and their headings."""
