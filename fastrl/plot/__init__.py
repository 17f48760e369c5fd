"""Pictures. Each chart function returns a matplotlib figure, and saves it if it is given a path."""

from fastrl.plot.animation import animate
from fastrl.plot.charts import learning_curve, q_values, robustness, trajectory

__all__ = ["animate", "learning_curve", "q_values", "robustness", "trajectory"]
