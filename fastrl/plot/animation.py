"""An episode of a built-in task as an animated GIF."""

import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.files import replacing
from fastrl.trajectory import Trajectory

WIDTH, HEIGHT = 480, 300
SMOOTHING = 2
"""Frames are drawn this many times larger, and then reduced."""
GROUND, BODY, FIRST, SECOND = "#9aa0a6", "#37474f", "#1f77b4", "#ff7f0e"

Point = tuple[float, float]
Stroke = tuple[list[Point], str, int]
"""Points joined by a line of some colour and width in pixels."""
Scene = tuple[Point, float, list[Stroke]]
"""The centre of the view, its width, and what is in it."""


def _rod(start: Point, angle: float, length: float) -> list[Point]:
    """`angle` is clockwise from upright."""
    return [start, (start[0] + length * math.sin(angle), start[1] + length * math.cos(angle))]


def _cart(x: float, poles: list[tuple[float, float]], p: dict[str, Any]) -> Scene:
    end = p["max_position"]
    track: Stroke = ([(-end, 0.1), (-end, -0.1), (end, -0.1), (end, 0.1)], GROUND, 2)
    rods = [(_rod((x, 0.0), angle, 2 * half), color, 5) for (angle, half), color in zip(poles, (FIRST, SECOND))]
    width = max(2.2 * end, 4.2 * p["half_length"])
    return (0.0, p["half_length"]), width, [track, ([(x - 0.2, -0.02), (x + 0.2, -0.02)], BODY, 14), *rods]


def _pendulum(s: np.ndarray, p: dict[str, Any]) -> Scene:
    return (0.0, 0.0), 3.8, [(_rod((0.0, 0.0), -s[0], 1.0), FIRST, 12), ([(0.0, 0.0)] * 2, BODY, 6)]


def _acrobot(s: np.ndarray, p: dict[str, Any]) -> Scene:
    upper = _rod((0.0, 0.0), math.pi - s[0], 1.0)
    goal: Stroke = ([(-2.5, p["goal_height"]), (2.5, p["goal_height"])], GROUND, 2)
    return (0.0, 0.0), 7.0, [goal, (upper, FIRST, 9), (_rod(upper[1], math.pi - s[0] - s[1], 1.0), SECOND, 9)]


def _mountain_car(s: np.ndarray, p: dict[str, Any]) -> Scene:
    def on_hill(x: float, lift: float = 0.0) -> Point:
        return x, 0.45 * math.sin(3.0 * x) + lift

    hill: Stroke = ([on_hill(x) for x in np.linspace(-1.2, 0.6, 60)], GROUND, 2)
    flag: Stroke = ([on_hill(p["goal_position"]), on_hill(p["goal_position"], 0.12)], SECOND, 3)
    return (-0.3, 0.06), 1.95, [hill, flag, ([on_hill(s[0] - 0.02, 0.04), on_hill(s[0] + 0.02, 0.04)], FIRST, 12)]


SCENES: dict[str, Callable[[np.ndarray, dict[str, Any]], Scene]] = {
    "SinglePole": lambda s, p: _cart(s[2], [(s[0], p["half_length"])], p),
    "DoublePole": lambda s, p: _cart(s[4], [(s[0], p["half_length"]), (s[2], p["short_half_length"])], p),
    "CartPole": lambda s, p: _cart(s[0], [(s[2], p["half_length"])], p),
    "Acrobot": _acrobot,
    "Pendulum": _pendulum,
    "MountainCar": _mountain_car,
    "MountainCarContinuous": _mountain_car,
}


def _frame(scene: Scene, caption: str) -> Any:
    from PIL import Image, ImageDraw

    (middle, level), width, strokes = scene
    image = Image.new("RGB", (WIDTH * SMOOTHING, HEIGHT * SMOOTHING), "white")
    draw, scale = ImageDraw.Draw(image), image.width / width
    for points, color, thickness in strokes:
        pixels = [(image.width / 2 + (x - middle) * scale, image.height / 2 - (y - level) * scale) for x, y in points]
        draw.line(pixels, color, thickness * SMOOTHING, joint="curve")
        for end in pixels[0], pixels[-1]:
            draw.circle(end, thickness * SMOOTHING / 2 - 0.5, color)
    draw.text((16, 12), caption, BODY, font_size=13 * SMOOTHING)
    return image.reduce(SMOOTHING).quantize(32, Image.Quantize.FASTOCTREE)


def animate(recorded: Trajectory, path: str | os.PathLike[str], *, seconds: float = 10.0) -> None:
    """Write the first `seconds` of the episode, in real time, as a GIF."""
    if not isinstance(recorded, Trajectory):
        raise TypeError(f"expected what `fastrl.record` returns, not {recorded!r:.200}")
    env, seconds = recorded.env, checks.real("seconds", seconds, 0.0, 120.0, "(]")
    scene = SCENES.get(env.name.rpartition("-")[0]) if env.builtin else None
    if scene is None or recorded.states is None:
        raise ValueError(f"only the built-in tasks can be animated; fastrl.plot.trajectory draws {env.name}")
    dt = env.params.get("dt", 0.04)  # the mountain cars have no unit of time
    stride = math.ceil(0.039 / dt)  # viewers slow down GIFs of many more than 25 frames a second
    steps = range(0, min(len(recorded.states), int(seconds / dt) + 1), stride)
    frames = (_frame(scene(recorded.states[step], env.params), f"{env.name}   step {step}") for step in steps)
    with replacing(path) as draft:
        next(frames).save(draft, "GIF", save_all=True, append_images=frames, duration=round(1000 * dt * stride), loop=0)
