"""Charts of one agent: its learning, an episode, its Q function and its robustness."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.agents.action_value import ActionValueAgent
from fastrl.agents.history import History
from fastrl.files import replacing
from fastrl.stress import Robustness
from fastrl.trajectory import Trajectory

Destination = str | os.PathLike[str] | None

MAX_PANELS = 64
MAX_POINTS = 4000
_POLE, _CART = ("angle (rad)", "angular velocity (rad/s)"), ("position (m)", "velocity (m/s)")
_LABELS = {
    "SinglePole": (*_POLE, *_CART),
    "DoublePole": (*(f"{pole} {name}" for pole in ("long:", "short:") for name in _POLE), *_CART),
    "CartPole": (*_CART, *_POLE),
    "Acrobot": ("cos angle 1", "sin angle 1", "cos angle 2", "sin angle 2", "rate 1 (rad/s)", "rate 2 (rad/s)"),
    "Pendulum": ("cos angle", "sin angle", _POLE[1]),
    "MountainCar": ("position", "velocity"),
    "MountainCarContinuous": ("position", "velocity"),
}


def _require(value: Any, kind: type, source: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"expected {source}, not {value!r:.200}")


def _text(label: Any) -> str:
    """Matplotlib reads what lies between dollar signs as mathematics."""
    return str(label).replace("$", r"\$")


def _panels(path: Destination, count: int, columns: int, size: tuple[float, float], **options: Any) -> tuple[Any, Any]:
    if count > MAX_PANELS:
        raise ValueError(f"that would take {count} panels; the limit is {MAX_PANELS}")
    rows = math.ceil(count / columns)
    layout = {"figsize": (size[0] * columns, size[1] * rows + 0.6), "layout": "constrained"}
    if path is None:  # pyplot's, so that a notebook or `show` displays it
        from matplotlib import pyplot

        figure = pyplot.figure(**layout)  # type: ignore[arg-type]
    else:
        from matplotlib.figure import Figure

        figure = Figure(**layout)  # type: ignore[arg-type]
    axes = figure.subplots(rows, columns, squeeze=False, **options).ravel()
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    for index in range(count, len(axes)):
        axes[index].remove()
        axes[index - columns].tick_params(labelbottom=True)
    return figure, axes[:count]


def _finish(figure: Any, path: Destination) -> Any:
    if path is not None:
        with replacing(path) as draft:
            figure.savefig(draft, dpi=130, format=draft.suffix[1:] or "png")
    return figure


def learning_curve(
    history: History | Mapping[str, History], path: Destination = None, *, x: str | None = None, y: str | None = None
) -> Any:
    """Each training episode, and their running mean. A dict of histories gives a named curve each.

    Args:
        x: "steps", "episodes" or "seconds".
        y: "returns" or "lengths". By default it draws returns against steps; or, if the returns are all
            0 or -1 as on the pole tasks, lengths against episodes.
    """
    histories = dict(history) if isinstance(history, Mapping) else {"": history}
    for one in histories.values():
        _require(one, History, "what `learn` returns")
    if not any(len(one.returns) for one in histories.values()):
        raise ValueError("no episode has finished, so there is nothing to draw")
    only_failures = all(np.isin(one.returns, (0, -1)).all() for one in histories.values())
    x = checks.choice("x", x or ("episodes" if only_failures else "steps"), ("steps", "episodes", "seconds"))
    y = checks.choice("y", y or ("lengths" if only_failures else "returns"), ("returns", "lengths"))
    figure, (ax,) = _panels(path, 1, 1, (7.0, 3.6))
    lines = []
    for one in histories.values():
        values = getattr(one, y)
        count = np.arange(1, len(values) + 1)
        times, sums = count if x == "episodes" else getattr(one, x), np.append(0.0, np.cumsum(values))
        window = np.minimum(count, max(1, len(values) // 25))
        shown = slice(None, None, -max(1, len(values) // MAX_POINTS))
        _, last = np.unique(times[shown], return_index=True)  # of the episodes that ended on one step
        lines += ax.plot(times[shown][last], ((sums[count] - sums[count - window]) / window)[shown][last])
        ax.plot(times[shown], values[shown], ".", color=lines[-1].get_color(), alpha=0.25, markersize=4)
    ax.set(xlabel=x, ylabel="return" if y == "returns" else "episode length (steps)")
    ax.set_yscale("log" if y == "lengths" and only_failures else "linear")
    if isinstance(history, Mapping):
        ax.legend(lines, map(_text, histories), frameon=False)
    return _finish(figure, path)


def trajectory(recorded: Trajectory, path: Destination = None, *, labels: Sequence[str] | None = None) -> Any:
    """Each observed number, each action and the reward, against the step. `labels` names the observed numbers."""
    _require(recorded, Trajectory, "what `fastrl.record` returns")
    env, size = recorded.env, recorded.observations.shape[1]
    if labels is None:
        known = _LABELS.get(env.name.rpartition("-")[0]) if env.builtin else None
        labels = known or [f"observation[{i}]" for i in range(size)]
    if len(labels) != size:
        raise ValueError(f"there are {len(labels)} labels for {size} observed numbers")
    actions = recorded.actions.reshape(len(recorded.rewards), -1).T
    series = [(_text(label), values, "C0") for label, values in zip(labels, recorded.observations.T)]
    series += [(f"action[{j}]" if len(actions) > 1 else "action", values, "C1") for j, values in enumerate(actions)]
    series.append(("reward", recorded.rewards, "C2"))
    figure, axes = _panels(path, len(series), 2, (4.5, 1.7), sharex=True)
    for ax, (label, values, color) in zip(axes, series):
        ax.plot(values, color=color, linewidth=1, drawstyle="default" if color == "C0" else "steps-post")
        ax.set_title(label, loc="left", fontsize="medium")
    figure.supxlabel("step", fontsize="medium")
    figure.suptitle(f"{_text(env.name)}: return {recorded.rewards.sum():.5g} in {len(recorded.rewards):,} steps")
    return _finish(figure, path)


def q_values(agent: ActionValueAgent, observation: Any, path: Destination = None) -> Any:
    """Q against the action at one observation, with the maximiser's answer marked.

    With several actions each has a panel, in which the others stay at the answer.
    """
    _require(agent, ActionValueAgent, "an agent that has q_value, NMSarsa or NewtonQ")
    if not agent.spaces.flatten(observation)[1]:
        raise ValueError("q_values takes one observation, not a batch")
    chosen = agent.act(observation)
    figure, axes = _panels(path, chosen.size, min(chosen.size, 3), (5.0, 3.2), sharey=True)
    for j, ax in enumerate(axes):
        actions = np.tile(chosen.ravel(), (401, 1))
        actions[:, j] = np.linspace(agent.spaces.bounds[0, j], agent.spaces.bounds[1, j], len(actions))
        ax.plot(actions[:, j], agent.q_value(observation, actions.reshape(-1, *chosen.shape)))
        best = chosen.ravel()[j]
        ax.plot(best, agent.q_value(observation, chosen), "o", label=f"{agent.config.maximizer}: {best:.4g}")
        ax.set(xlabel=f"action[{j}]" if chosen.size > 1 else "action", ylabel="Q")
        ax.legend(frameon=False)
    return _finish(figure, path)


def robustness(table: Robustness, path: Destination = None) -> Any:
    """A curve for one setting, a map for two, and a map for each combination of any further ones.

    It shows the share of episodes that lasted if the task's goal is to survive, and else the mean return.
    """
    _require(table, Robustness, "what `fastrl.robustness` returns")
    survive = table.env.goal == "survive"
    values, label = (100.0 * table.survived, "episodes that lasted (%)") if survive else (table.returns, "mean return")
    means = values.mean(axis=-1)
    names = list(map(_text, table.grid))
    ticks = [[f"{v:.4g}" if isinstance(v, float) else _text(v) for v in axis] for axis in table.grid.values()]
    if means.ndim == 1:
        figure, (ax,) = _panels(path, 1, 1, (6.0, 3.4))
        ax.plot(means, "o-", label="mean")
        if not survive:
            ax.fill_between(range(len(means)), values.min(-1), values.max(-1), alpha=0.2, label="worst to best")
            ax.legend(frameon=False)
        ax.set(xlabel=names[0], ylabel=label, xticks=range(len(means)), xticklabels=ticks[0])
    else:
        rest = list(np.ndindex(means.shape[2:]))
        figure, axes = _panels(path, len(rest), min(len(rest), 3), (5.5, 3.8))
        low, high = (0.0, 100.0) if survive else (means.min(), means.max())
        for ax, cell in zip(axes, rest):
            layer = means[(..., *cell)].T
            image = ax.imshow(layer, origin="lower", aspect="auto", vmin=low, vmax=high)
            for (row, column), value in np.ndenumerate(layer) if max(layer.shape) <= 12 else ():
                color = "black" if value - low > 0.6 * (high - low) else "white"
                ax.text(column, row, f"{value:.3g}", ha="center", va="center", color=color, fontsize="small")
            ax.set(xlabel=names[0], xticks=range(len(ticks[0])), xticklabels=ticks[0])
            ax.set(ylabel=names[1], yticks=range(len(ticks[1])), yticklabels=ticks[1])
            ax.set_title(", ".join(f"{name} = {axis[i]}" for name, axis, i in zip(names[2:], ticks[2:], cell)))
        figure.colorbar(image, ax=list(axes), label=label)
    figure.suptitle(f"{_text(table.env.name)}, {values.shape[-1]} episodes each")
    return _finish(figure, path)
