"""The `rng` that a plant draws from: four methods of NumPy's Generator, on the run's own stream."""

import functools
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.extending import intrinsic, models, overload, overload_method, register_model

from fastrl.kernels import random as streams
from fastrl.kernels.jit import Record, helper, kernel


class Rng:
    """Compiled plants run these same methods; the class itself serves to replay a fault in Python."""

    def __init__(self, stream: Record) -> None:
        self.stream = stream

    def random(self, size: Any = None) -> Any:
        return _draw(self, False, size, 0.0)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        width = _numbers(high) - _numbers(low)
        return _numbers(low) + width * _draw(self, False, size, width)

    def normal(self, mean: Any = 0.0, sd: Any = 1.0, size: Any = None, loc: Any = 0.0, scale: Any = 1.0) -> Any:
        """`loc` and `scale` are NumPy's names for `mean` and `sd`."""
        center, spread = _numbers(mean) + _numbers(loc), _numbers(sd) * _numbers(scale)
        return center + spread * _draw(self, True, size, center + spread)

    def integers(self, low: int, high: int | None = None) -> int:
        """From low up to, but not including, high; or from 0 up to low."""
        first, stop = (0, low) if high is None else (low, high)
        if stop <= first:
            raise ValueError("rng.integers needs low < high")
        return int(first) + int(_draw(self, False, None, 0.0) * (stop - first))


def _numbers(value: Any) -> Any:
    return np.array(value) if isinstance(value, list | tuple) else value


@overload(_numbers, strict=False)
def _compiled_numbers(value: Any) -> Any:
    return (lambda value: np.array(value)) if isinstance(value, types.List | types.BaseTuple) else lambda value: value


@helper
def _next(stream: Record, gaussian: bool) -> float:
    return streams.normal(stream) if gaussian else streams.random(stream)


_next_from_python = kernel(_next)


def _draw(rng: Any, gaussian: bool, size: Any, like: Any) -> Any:
    """Standard draws, as many as `size` says or, without one, as `like` has entries."""
    shape = np.shape(like) if size is None else size
    draws = [_next_from_python(rng.stream, gaussian) for _ in np.ndindex(shape)]
    return np.reshape(draws, shape)[()]


class _RngType(types.Type):
    """A pointer to a stream, under a type of its own so that it can have methods."""


RNG = _RngType("rng")
register_model(_RngType)(models.OpaqueModel)


def _retype(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.bitcast(values[0], context.get_value_type(signature.return_type))


@intrinsic
def as_rng(typing: Any, stream: Any) -> Any:
    return RNG(stream), _retype


@intrinsic
def _stream_of(typing: Any, rng: Any) -> Any:
    return from_dtype(streams.STREAM)(rng), _retype


@overload(_draw, strict=False)
def _compiled_draw(rng: Any, gaussian: Any, size: Any, like: Any) -> Any:
    def many(rng: Any, gaussian: Any, size: Any, like: Any) -> Any:
        draws = np.empty(size)
        for i in range(draws.size):
            draws.flat[i] = _next(_stream_of(rng), gaussian)
        return draws

    if not isinstance(size, types.NoneType):
        return many
    if isinstance(like, types.Array):
        return lambda rng, gaussian, size, like: _draw(rng, gaussian, like.shape, 0.0)
    return lambda rng, gaussian, size, like: _next(_stream_of(rng), gaussian)


def _expose(method: Any) -> None:
    overload_method(_RngType, method.__name__, strict=False)(functools.wraps(method)(lambda *_, **__: method))


for _method in Rng.random, Rng.uniform, Rng.normal, Rng.integers:
    _expose(_method)
