"""A vector of float32 lanes for kernels, over LLVM's portable vector IR.

Vectors take + - * /, unary minus, abs, comparisons, min and max; a scalar operand stands for itself in
every lane. Comparisons give masks, which take & | ~. LLVM maps a vector of any width to the registers
that the CPU has, so one source serves AVX-512, AVX2, SSE and NEON.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
"""Lanes of the everyday vector. It is the same on every CPU, so that sums round alike."""
REGISTER = 16 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8
"""Lanes of the widest register that the CPU has, or that two NEON or SSE registers make up."""
PAD = 16
"""Rows that are read as vectors are padded to a multiple of this: one cache line."""

Vector = Any
f32: Any = np.float32
"""Keeps a scalar in single precision; Numba widens one that meets a Python float."""
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


def padded(size: int) -> int:
    return -(-size // PAD) * PAD


def aligned_zeros(*shape: int) -> np.ndarray:
    """A float32 array that starts on a cache line."""
    size = 1
    for length in shape:
        size *= length
    raw = np.zeros(size + PAD, np.float32)
    start = -raw.__array_interface__["data"][0] // 4 % PAD
    return raw[start : start + size].reshape(shape)


class _Lanes(types.Type):
    element: ir.Type

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.llvm = ir.VectorType(self.element, lanes)
        super().__init__(f"{type(self).__name__}{lanes}")


class _Floats(_Lanes):
    element = _FLOAT


class _Mask(_Lanes):
    element = ir.IntType(1)


@register_model(_Floats)
@register_model(_Mask)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, kind.llvm)


def _widest(*operands: Any) -> _Floats | None:
    """The vector type of an operation, if its operands are scalars and vectors of one width."""
    vectors = {kind for kind in operands if not isinstance(kind, types.Float | types.Integer)}
    kind = vectors.pop() if len(vectors) == 1 else None
    return kind if isinstance(kind, _Floats) else None


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: int) -> Any:
    if isinstance(kind, _Lanes):
        return value
    empty = ir.Constant(ir.VectorType(_FLOAT, lanes), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, types.float32), _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, lanes), None))


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Lower a call by `emit(builder, *operands)`, with each scalar spread over the lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = next(k.lanes for k in (*signature.args, signature.return_type) if isinstance(k, _Lanes))
        return emit(builder, *(_spread(context, builder, v, k, lanes) for v, k in zip(values, signature.args)))

    return lower


def _llvm(builder: Any, name: str, *operands: Any) -> Any:
    kind = operands[0].type
    signature = ir.FunctionType(kind, [kind] * len(operands))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{kind.count}f32")
    return builder.call(function, operands)


def _binary(function: Any, emit: Callable[..., Any], result: type[_Lanes] = _Floats) -> None:
    type_callable(function)(lambda context: lambda a, b: (kind := _widest(a, b)) and result(kind.lanes))
    for pair in (_Floats, _Floats), (_Floats, types.Number), (types.Number, _Floats):
        lower_builtin(function, *pair)(_lanewise(emit))


def _closed(function: Any, emit: Callable[..., Any], kind: type[_Lanes], operands: int) -> None:
    def one(a: Any) -> Any:
        return a if isinstance(a, kind) else None

    type_callable(function)(lambda context: one if operands == 1 else lambda a, b: one(a) if a == b else None)
    lower_builtin(function, *[kind] * operands)(_lanewise(emit))


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _binary(getattr(operator, _name), getattr(ir.IRBuilder, _instruction))
    _binary(getattr(operator, "i" + _name), getattr(ir.IRBuilder, _instruction))
for _name, _sign in ("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "=="):
    _binary(getattr(operator, _name), lambda b, x, y, sign=_sign: b.fcmp_ordered(sign, x, y), _Mask)
# As in Python, a NaN in the first operand comes through.
_binary(min, lambda b, x, y: b.select(b.fcmp_ordered("<", y, x), y, x))
_binary(max, lambda b, x, y: b.select(b.fcmp_ordered(">", y, x), y, x))
_closed(operator.neg, ir.IRBuilder.fneg, _Floats, 1)
_closed(abs, lambda b, x: _llvm(b, "fabs", x), _Floats, 1)
_closed(operator.and_, ir.IRBuilder.and_, _Mask, 2)
_closed(operator.or_, ir.IRBuilder.or_, _Mask, 2)
_closed(operator.invert, lambda b, x: b.xor(x, ir.Constant(x.type, [1] * x.type.count)), _Mask, 1)


def _address(context: Any, builder: Any, signature: Any, values: Any, kind: ir.Type) -> Any:
    """The address of `array[index]`, the first two arguments, with no wrap-around and no bounds check."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    many = isinstance(index_type, types.BaseTuple)
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), index_type) if many else [(values[1], index_type)]
    index = [context.cast(builder, value, source, types.intp) for value, source in pairs]
    return builder.bitcast(cgutils.get_item_pointer(context, builder, array_type, array, index), kind.as_pointer())


def _indexes(array: Any, index: Any) -> bool:
    axes = len(index) if isinstance(index, types.BaseTuple) else 1
    return bool(array.dtype == types.float32 and array.layout == "C" and array.ndim == axes)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`lanes` numbers of a C-ordered float32 array, from `array[index]` on.

    `lanes` is a constant, or a vector whose width to take.
    """
    if not (isinstance(lanes, types.IntegerLiteral | _Floats) and _indexes(array, index)):
        return None
    kind = lanes if isinstance(lanes, _Floats) else _Floats(lanes.literal_value)
    return kind(array, index, lanes), lambda c, b, s, v: b.load(_address(c, b, s, v, kind.llvm), align=4)


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` from `array[index]` on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector.llvm), align=4)

    return (types.none(array, index, vector), lower) if _indexes(array, index) else None


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """`value` in each of `lanes` lanes."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    return _Floats(lanes.literal_value)(value, lanes), _lanewise(lambda b, x, _: x)


@intrinsic(prefer_literal=True)
def ramp(typing: Any, lanes: Any) -> Any:
    """0, 1, 2, ... in `lanes` lanes."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    kind = _Floats(lanes.literal_value)
    return kind(lanes), lambda *_: ir.Constant(kind.llvm, [float(i) for i in range(kind.lanes)])


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once where the CPU can."""
    kind = _widest(a, b, c)
    return kind and (kind(a, b, c), _lanewise(lambda builder, *x: _llvm(builder, "fmuladd", *x)))


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    return x(x), _lanewise(lambda builder, value: _llvm(builder, "sqrt", value))


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where `mask` is set, `b` in the others."""
    return _Floats(mask.lanes)(mask, a, b), _lanewise(ir.IRBuilder.select)


@intrinsic
def any_lane(typing: Any, mask: Any) -> Any:
    bits = ir.IntType(mask.lanes)
    return types.boolean(mask), _lanewise(lambda b, m: b.icmp_unsigned("!=", b.bitcast(m, bits), bits(0)))


@intrinsic
def lane(typing: Any, vector: Any, index: Any) -> Any:
    return types.float32(vector, types.intp), lambda c, builder, s, values: builder.extract_element(*values)


def _fold(builder: Any, value: Any, combine: Callable[[Any, Any], Any], lanes: int = 1) -> Any:
    while (half := value.type.count // 2) >= lanes:
        picks = [ir.Constant(ir.VectorType(_INT, half), list(range(i, i + half))) for i in (0, half)]
        value = combine(*(builder.shuffle_vector(value, value, pick) for pick in picks))
    return value if lanes > 1 else builder.extract_element(value, _INT(0))


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, by halves."""
    return types.float32(vector), _lanewise(lambda b, value: _fold(b, value, b.fadd))


@intrinsic
def totals(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sums of four vectors, as a vector of four: quicker than four calls of `total`."""

    def emit(builder: Any, *vectors: Any) -> Any:
        def pair(x: Any, y: Any, width: int, *patterns: tuple[int, ...]) -> Any:
            # Picks 0-3 are from x and 4-7 from y, within each group of four lanes: one instruction.
            picks = [[g + p % 4 + p // 4 * width for g in range(0, width, 4) for p in ps] for ps in patterns]
            masks = [ir.Constant(ir.VectorType(_INT, width), pick) for pick in picks]
            return builder.fadd(*(builder.shuffle_vector(x, y, mask) for mask in masks))

        halves = [pair(*vectors[i : i + 2], a.lanes, (0, 4, 1, 5), (2, 6, 3, 7)) for i in (0, 2)]
        return _fold(builder, pair(halves[0], halves[1], a.lanes, (0, 1, 4, 5), (2, 3, 6, 7)), builder.fadd, 4)

    return _Floats(4)(a, b, c, d), _lanewise(emit)


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    """The greatest of the lanes."""

    def emit(b: Any, value: Any) -> Any:
        return _fold(b, value, lambda x, y: b.select(b.fcmp_ordered(">", y, x), y, x))

    return types.float32(vector), _lanewise(emit)


@intrinsic
def power_of_two(typing: Any, whole: Any) -> Any:
    """2 ** whole, for lanes that hold whole numbers from -126 to 127."""

    def emit(b: Any, value: Any) -> Any:
        kind = ir.VectorType(_INT, whole.lanes)
        biased = b.add(b.fptosi(value, kind), ir.Constant(kind, [127] * whole.lanes))
        return b.bitcast(b.shl(biased, ir.Constant(kind, [23] * whole.lanes)), whole.llvm)

    return whole(whole), _lanewise(emit)


@intrinsic
def exponent(typing: Any, x: Any) -> Any:
    """floor(log2(x)), for lanes that hold positive normal numbers."""

    def emit(b: Any, value: Any) -> Any:
        kind = ir.VectorType(_INT, x.lanes)
        biased = b.lshr(b.bitcast(value, kind), ir.Constant(kind, [23] * x.lanes))
        return b.sitofp(b.sub(biased, ir.Constant(kind, [127] * x.lanes)), x.llvm)

    return x(x), _lanewise(emit)
