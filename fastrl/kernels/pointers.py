"""Raw addresses in kernels: what lets one compiled learner call any plant, and view flat arrays as matrices."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array


def address(array: np.ndarray) -> int:
    return int(array.ctypes.data)


@intrinsic
def call(typing: Any, function: Any, record: Any) -> Any:
    """Call the C function `int f(void *result, void *error, void *record)` at an address.

    That is the form Numba gives a function of one record. What it returns or raises is dropped, so the
    callee reports through the record.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = cgutils.voidptr_t
        outputs = [cgutils.alloca_once(builder, pointer) for _ in range(2)]
        callee = builder.inttoptr(values[0], ir.FunctionType(ir.IntType(32), [pointer] * 3).as_pointer())
        builder.call(callee, [builder.bitcast(value, pointer) for value in (*outputs, values[1])])

    return types.none(types.intp, record), lower


@intrinsic
def resume(typing: Any, generator: Any) -> Any:
    """Take the GIL and run the Python generator whose id this is, up to its next `yield`. Cheaper than ctypes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        python = context.get_python_api(builder)
        held = python.gil_ensure()
        python.decref(python.iter_next(builder.inttoptr(values[0], python.pyobj)))
        python.err_clear()  # the generator reports through the frame
        python.gil_release(held)

    return types.none(types.intp), lower


@intrinsic
def row_at(typing: Any, start: Any, dtype: Any, row: Any, size: Any) -> Any:
    """Row `row` of the C-ordered matrix, `size` wide, that lies at the address `start`."""
    kind = types.Array(dtype.dtype, 1, "C")

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.inttoptr(values[0], context.get_data_type(kind.dtype).as_pointer())
        return _view(context, builder, kind, builder.gep(first, [builder.mul(values[2], values[3])]), values[3:])

    return kind(types.intp, dtype, types.intp, types.intp), lower


@intrinsic
def item(typing: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]` of a C-ordered array, with no wrap-around to slow an inner loop."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]]))

    return array.dtype(array, types.intp), lower


@intrinsic
def matrix(typing: Any, array: Any, start: Any, rows: Any, columns: Any) -> Any:
    """A view of a C-ordered array as a matrix, from `array.flat[start]` on."""
    kind = types.Array(array.dtype, 2, "C")

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        return _view(context, builder, kind, data, values[2:])

    return kind(array, types.intp, types.intp, types.intp), lower


def _view(context: Any, builder: Any, kind: Any, data: Any, shape: Any) -> Any:
    array = context.make_array(kind)(context, builder)
    size = context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides = [*(builder.mul(length, size) for length in shape[1:]), size]
    populate_array(array, data=data, shape=list(shape), strides=strides, itemsize=size, meminfo=None)
    return array._getvalue()
