"""Raw addresses in kernels: what lets one compiled learner call any plant."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array


def address(array: np.ndarray) -> int:
    return int(array.__array_interface__["data"][0])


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
def row_at(typing: Any, start: Any, dtype: Any, row: Any, size: Any) -> Any:
    """Row `row` of the C-ordered matrix, `size` wide, that lies at the address `start`."""
    kind = types.Array(dtype.dtype, 1, "C")

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        item = context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        data = builder.gep(builder.inttoptr(values[0], array.data.type), [builder.mul(values[2], values[3])])
        populate_array(array, data=data, shape=[values[3]], strides=[item], itemsize=item, meminfo=None)
        return array._getvalue()

    return kind(types.intp, dtype, types.intp, types.intp), lower
