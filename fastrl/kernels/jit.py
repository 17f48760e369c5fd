"""How functions are compiled: `kernel` for those that Python calls, `helper` for those that kernels call.

Both compile without Numba's runtime, so that an allocation is a compile error and arrays carry no
reference counts. Neither uses fastmath, which would blind the checks for NaN.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import types
from numba.extending import lower_builtin, type_callable

from fastrl.kernels.cache import HASHED, KernelCache
from fastrl.kernels.pipeline import Pipeline, compile_helper

Function = TypeVar("Function", bound=Callable[..., Any])

Record = Any
"""One element of a structured array: named, mutable scalars that a kernel takes as a single pointer."""

_implementations: dict[tuple[Any, Any], Callable[..., Any]] = {}


def kernel(function: Function, *, nogil: bool = True) -> Function:
    """Compile `function` on its first call, or load it from the disk cache."""
    dispatcher = numba.njit(
        function, nogil=nogil, error_model="numpy", no_cfunc_wrapper=True, _nrt=False, pipeline_class=Pipeline
    )
    if function.__module__.startswith(HASHED):  # the cache would not notice an edit to any other
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def locked_kernel(function: Function) -> Function:
    """A kernel that holds the GIL, so that threads may share its scratch arrays."""
    return kernel(function, nogil=False)


def bind(function: Any, first: Any, *examples: Any) -> Callable[..., Any]:
    """A kernel with its first argument fixed, which no longer looks at types: the rest must be like `examples`.

    Finding the type of a large named tuple takes most of a short call's time.
    """
    return functools.partial(function.compile(tuple(map(numba.typeof, (first, *examples)))), first)


def helper(function: Function, *, inline: bool = True) -> Function:
    """Let kernels call `function`, with positional arguments. It cannot return an array."""
    compiled: dict[tuple[Any, ...], Any] = {}

    def build(arguments: tuple[Any, ...]) -> Any:
        if arguments not in compiled:
            kind = getattr(arguments[0], "instance_class", None) if arguments else None
            body = _implementations.get((function, kind), function)
            compiled[arguments] = compile_helper(body, arguments, inline)
        return compiled[arguments]

    @type_callable(function)
    def infer(context: Any) -> Callable[..., Any]:
        def typer(*arguments: Any) -> Any:
            return build(tuple(map(types.unliteral, arguments))).signature

        # Without a signature Numba passes the arguments one by one, not folded into a tuple.
        typer.pysig = numba.core.utils.pysignature(function)  # type: ignore[attr-defined]
        return typer

    @lower_builtin(function, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = build(tuple(signature.args))
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    return function


def large_helper(function: Function) -> Function:
    """A helper that is called, not inlined: for a long one with several callers, to compile sooner."""
    return helper(function, inline=False)


def implements(generic: Callable[..., Any], kind: type) -> Callable[[Function], Function]:
    """Run this function in place of the helper `generic` when its first argument is the named tuple `kind`.

    The choice is made at compile time, so that one loop serves every kind of policy at no cost.
    """

    def register(function: Function) -> Function:
        _implementations[generic, kind] = function
        return function

    return register
