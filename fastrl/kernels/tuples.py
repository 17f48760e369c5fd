"""Arithmetic on tuples, which lets a plant integrate its equations without allocating."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, overload, type_callable


def add_scaled(x: tuple[float, ...], rate: tuple[float, ...], time: float) -> tuple[float, ...]:
    """x + time * rate, for two tuples of floats of one length."""
    return tuple(a + time * b for a, b in zip(x, rate))


@type_callable(add_scaled)
def _infer(context: Any) -> Any:
    def typer(x: Any, rate: Any, time: Any) -> Any:
        if not isinstance(x, types.BaseTuple):
            return None
        floats = types.UniTuple(types.float64, len(x))
        return floats(floats, floats, types.float64)

    return typer


@lower_builtin(add_scaled, types.UniTuple, types.UniTuple, types.float64)
def _lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    x, rate = (cgutils.unpack_tuple(builder, value) for value in values[:2])
    sums = [builder.fadd(a, builder.fmul(values[2], b)) for a, b in zip(x, rate)]
    return context.make_tuple(builder, signature.return_type, sums)


@overload(add_scaled, strict=False)
def _of_arrays(x: Any, rate: Any, time: Any) -> Any:
    return (lambda x, rate, time: x + time * rate) if isinstance(x, types.Array) else None
