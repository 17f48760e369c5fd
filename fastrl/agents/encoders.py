"""Hand-made features for LFA-NPG: the paper's, or a user's function. They replace the observation, before scaling."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from fastrl import checks
from fastrl.envs import usercode
from fastrl.envs.spaces import Spaces
from fastrl.errors import DivergedError, PlantError
from fastrl.kernels.jit import Record, implements, large_helper
from fastrl.kernels.pointers import call, row_at
from fastrl.kernels.scaling import Scaler, standardize

SAME, SIN, COS = 0, 1, 2
PAPER = {
    4: [(0, SAME), (1, SAME), (2, SIN), (2, COS), (3, SAME), (3, SIN), (3, COS)],  # CartPole
    6: [(0, SAME), (1, SAME), (2, SAME), (3, SAME), (4, SAME), (5, SAME), (5, SIN)],  # Acrobot
}
"""By the size of the observation: which entry each feature reads, and what it does with it."""

CALL = np.dtype([(name, np.int64) for name in ("function", "source", "source_size", "target", "target_size", "done")])

_compiled: dict[str, Any] = {}
FUNCTION: Any = None  # each user's function compiles a copy of `_entry` with itself under this name


class Encoder(NamedTuple):
    terms: np.ndarray  # rows like those of PAPER, unless there is a function
    call: Record


class EncodingScaler(NamedTuple):
    """What stands for the scaler in a `Policy`."""

    encoder: Encoder
    scaler: Scaler
    features: np.ndarray  # scratch


def encoded_size(features: Any, spaces: Spaces) -> int:
    size = spaces.observation_size
    if features == "paper":
        if size not in PAPER:
            raise ValueError(f'features="paper" is for CartPole and Acrobot, which observe 4 and 6 numbers, not {size}')
        return len(PAPER[size])
    if not callable(features):
        return size
    trial = np.clip(np.full(size, 0.5), *(getattr(spaces.observation, end, None) for end in ("low", "high")))
    try:
        with np.errstate(all="ignore"):
            values = checks.numeric_array("its result", features(trial.ravel()))
    except Exception as error:
        raise PlantError(
            f"features ({features.__name__}) failed on a trial: {type(error).__name__}: {error}"
        ) from error
    if values.ndim != 1 or not values.size:
        raise PlantError(f"features ({features.__name__}) must return a flat array, not one of shape {values.shape}")
    return len(values)


def _entry(request: Record) -> None:
    values = FUNCTION(row_at(request.source, np.float64, 0, request.source_size).copy())
    target = row_at(request.target, np.float64, 0, request.target_size)
    if len(values) == len(target):
        for i in range(len(target)):
            target[i] = values[i]
        request.done = 1


def _compile(function: Callable[..., Any]) -> int:
    key = usercode.fingerprint(function)
    if key not in _compiled:
        dispatcher, label = usercode.rebuild(function, usercode.jit, "_" + key), f"features ({function.__name__})"
        returned = usercode.compile_checked(dispatcher, (numba.float64[::1],), label, [])
        if not isinstance(returned, numba.types.Array | numba.types.UniTuple | numba.types.List):
            raise PlantError(f"{label} must return an array, or a tuple or list of floats, not {returned}")
        _compiled.setdefault(key, usercode.compile_entry(_entry, {"FUNCTION": dispatcher}, CALL, "_" + key))
    return usercode.entry_address(_compiled[key])


def new_encoder(features: Any, observation_size: int, size: int) -> Encoder:
    terms = PAPER[observation_size] if features == "paper" else [(i, SAME) for i in range(observation_size)]
    function = _compile(features) if callable(features) else 0
    return Encoder(np.array(terms), np.array([(function, 0, observation_size, 0, size, 0)], CALL)[0])


def copy_encoder(encoder: Encoder) -> Encoder:
    return Encoder(encoder.terms, encoder.call.base.copy()[0])


@large_helper
def apply_encoder(encoder: Encoder, observation: np.ndarray, features: np.ndarray) -> None:
    request = encoder.call
    if request.function:
        request.source, request.target, request.done = observation.ctypes.data, features.ctypes.data, 0
        call(request.function, request)
        if not request.done:
            raise PlantError(
                "the features function raised an error, or returned another number of features than before"
            )
        for i in range(len(features)):
            if not math.isfinite(features[i]):
                raise DivergedError("the features function returned NaN or infinity")
    else:
        for i in range(len(features)):
            value, kind = observation[encoder.terms[i, 0]], encoder.terms[i, 1]
            features[i] = value if kind == SAME else math.sin(value) if kind == SIN else math.cos(value)


@implements(standardize, EncodingScaler)
def _standardize(scaler: EncodingScaler, observation: np.ndarray, inputs: np.ndarray) -> None:
    apply_encoder(scaler.encoder, observation, scaler.features)
    standardize(scaler.scaler, scaler.features, inputs)
