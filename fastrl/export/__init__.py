"""An agent's greedy policy as one C99 file. The templates do the kernels' arithmetic, in the same order."""

import cmath
import functools
import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from fastrl.agents import Agent
from fastrl.errors import DivergedError
from fastrl.evaluation import task_for
from fastrl.export.models import describe_model
from fastrl.files import replacing
from fastrl.kernels import functions
from fastrl.version import __version__

TEST_VECTORS = 6
_KEYWORDS = (
    "auto break case char const continue default do double else enum extern float for goto if inline int long "
    "register restrict return short signed sizeof static struct switch typedef union unsigned void volatile while "
    "abs exit abort free malloc printf rint lrint round lround fmin fmax fdim logb scalbn nearbyint remquo signbit "
    "float_t double_t INFINITY HUGE_VAL FP_NAN ilogb llrint llround nexttoward scalbln fpclassify isnormal puts "
    "strlen memcpy memset"
)
_RESERVED = {*_KEYWORDS.split(), *dir(math), *dir(cmath)}


def export_c(agent: Agent, path: str | os.PathLike[str], *, name: str = "controller") -> None:
    """Write `void name(const float *observation, float *action)`, which computes `agent.act`.

    The file needs only math.h and uses no heap. The observation is flat, and a discrete action comes
    back as a whole number in `action[0]`.
    """
    task = task_for(agent, None)
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a C identifier that starts with a letter, not {name!r}")
    model, spaces, scaler = describe_model(agent), agent.spaces, agent._scaler
    observations = _test_observations(agent)
    render = functools.partial(
        _environment().get_template("controller.c.jinja").render,
        **model,
        algorithm=type(agent).__name__,
        task=re.sub(r"[^A-Za-z0-9 _.,()=+-]", "_", task.name),  # nothing that could end a comment
        steps=agent.steps,
        version=__version__,
        spaces=spaces,
        scaler=scaler,
        functions=functions,
        fused=functions.squaring_error(0.1) != 0.0,
        observations=observations,
        actions=agent._act(observations.astype(np.float64), False).reshape(TEST_VECTORS, -1),
    )
    code = re.sub(r"/\*.*?\*/", "", render(name="_"), flags=re.DOTALL)
    if {name, name.removesuffix("f"), name.removesuffix("l")} & _RESERVED or name in re.findall(r"\w+", code):
        raise ValueError(f"name={name!r} already means something in C or in the exported file; choose another")
    with replacing(path) as draft:
        draft.write_text(render(name=name), "ascii")


def _test_observations(agent: Agent) -> np.ndarray:
    """Some like those of training, and the last two far outside."""
    scaler, size = agent._scaler, agent.spaces.observation_size
    draws = np.random.default_rng(0).normal(size=(TEST_VECTORS, size))
    draws[-2:] *= 20.0
    if len(scaler.mean) == size:
        draws = scaler.mean + draws / np.where(scaler.gain > 0, scaler.gain, 1.0)
    return draws.astype(np.float32)


def _literal(value: Any, kind: str = "float") -> str:
    """A number, or an array of any shape, as a C initialiser that reads back exactly."""
    if np.ndim(value) > 1:
        rows = (_literal(row, kind).replace("\n", "\n    ") for row in value)
        return "{\n    " + ",\n    ".join(rows) + "\n}"
    if np.ndim(value) == 1:
        items = [_literal(item, kind) for item in value]
        return "{" + ",\n ".join(", ".join(items[i : i + 6]) for i in range(0, len(items), 6)) + "}"
    if not math.isfinite(value):
        raise DivergedError("the agent's weights are not finite")
    return str(int(value)) if kind == "int" else repr(float(value)) if kind == "double" else f"{np.float32(value)!s}f"


@functools.cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["c"] = _literal
    return environment
