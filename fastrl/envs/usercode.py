"""Users' plain Python functions: what they depend on, compiled copies of them, and errors in their terms."""

import dis
import functools
import hashlib
import inspect
import itertools
import linecache
import re
import sys
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np

from fastrl import checks
from fastrl.envs import idioms  # noqa: F401
from fastrl.errors import PlantError
from fastrl.kernels.pipeline import Pipeline

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "numba", "scipy", "gymnasium"}


def plain_function(role: str, function: Any, arguments: tuple[str, ...]) -> Callable[..., Any]:
    """`function`, without a Numba decorator if it has one, after a check that it takes `arguments`."""
    function = getattr(function, "py_func", function)
    expected = f"{role}({', '.join(arguments)})"
    if not isinstance(function, types.FunctionType):
        raise TypeError(f"{role} must be a plain function, {expected}, not {function!r}")
    signature = inspect.signature(function)
    try:
        signature.bind(*arguments)
    except TypeError:
        raise TypeError(f"{role} is called as {expected}, but it is {function.__name__}{signature}") from None
    return function


def refuse_rebinding(label: str, function: Callable[..., Any], position: int) -> None:
    """Refuse `state = ...` in place of `state[:] = ...`: the engine would never see the new values."""
    name = function.__code__.co_varnames[position]
    for before, store in itertools.pairwise(dis.get_instructions(function)):
        names = store.argval if isinstance(store.argval, tuple) else (store.argval,)
        stored = names[: store.opname.count("STORE_FAST") + (store.opname == "STORE_DEREF")]
        if name in stored and not (before.opname == "BINARY_OP" and before.argrepr.endswith("=")):
            raise PlantError(
                f"{label} assigns to `{name}`, which leaves the engine's array as it was; "
                f"write into it with `{name}[:] = ...` or `{name}[0] = ...`"
            )


def _is_users(value: Any) -> bool:
    """Whether a function, class or module is ours to look into, and not one that Numba knows already."""
    name = value.__name__ if isinstance(value, types.ModuleType) else value.__module__ or ""
    library = name.partition(".")[0] in _LIBRARIES and not _shadows_library(name)
    return not library and not name.startswith("fastrl.kernels")


@functools.cache
def _shadows_library(name: str) -> bool:
    """Whether `name` is a file of the user's that has the name of a standard module, such as code.py."""
    file = getattr(sys.modules.get(name), "__file__", None) or sys.base_prefix
    return name in sys.stdlib_module_names and not file.startswith((sys.base_prefix, sys.prefix))


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _names(function: types.FunctionType) -> list[str]:
    """Every global and attribute name that the function mentions."""
    return sorted({name for code in _codes(function.__code__) for name in code.co_names})


def fingerprint(value: Any) -> str:
    """A hash of functions or classes, the user's code that they call and the constants that they read."""
    digest = hashlib.sha256()
    seen: dict[Any, Any] = {}

    def visit(item: Any, names: list[str]) -> None:
        if numba.extending.is_jitted(item):
            item = item.py_func
        if isinstance(item, np.ndarray | np.generic) and not item.dtype.hasobject:
            digest.update(f"{item.dtype}{item.shape}".encode() + item.tobytes())
        elif isinstance(item, int | float | complex | str | bytes | range | np.dtype | None):
            digest.update(f"{item!r},".encode())
        elif (key := (id(item), tuple(names) if isinstance(item, types.ModuleType) else ())) in seen:
            digest.update(f"@{seen[key][0]}".encode())
        else:
            if not isinstance(item, tuple | frozenset):  # equal constants may or may not be one object
                seen[key] = len(seen), item
            if isinstance(item, types.FunctionType):
                names = _names(item)
            digest.update(f"({type(item).__name__}".encode())
            for part in _parts(item, names):
                visit(part, names)
            digest.update(b")")

    visit(value, [])
    return digest.hexdigest()[:24]


def _parts(item: Any, names: list[str]) -> list[Any]:
    """What decides the behaviour of `item`. Of a module, only the attributes in `names` can matter."""
    if isinstance(item, tuple | list):
        return [*getattr(item, "_fields", ()), *item]
    if isinstance(item, set | frozenset):
        return sorted(map(repr, item))
    if isinstance(item, dict):
        return list(item.items())
    if isinstance(item, functools.partial):
        return [item.func, item.args, item.keywords]
    if isinstance(item, types.CodeType):
        return [item.co_code, item.co_consts, item.co_names, item.co_varnames]
    if isinstance(item, types.FunctionType | types.ModuleType | type) and _is_users(item):
        if isinstance(item, type):
            members = {name: member for name, member in vars(item).items() if not name.startswith(("__", "_abc"))}
            return [item.__bases__, members, vars(item).get("__init__")]
        scope = vars(item) if isinstance(item, types.ModuleType) else item.__globals__
        used = [(name, scope[name]) for name in names if name in scope]
        if isinstance(item, types.ModuleType):
            return used
        cells = [cell.cell_contents for cell in item.__closure__ or ()]
        return [item.__code__, item.__defaults__, item.__kwdefaults__, cells, *used]
    if isinstance(item, staticmethod | classmethod | types.MethodType):
        return [item.__func__]
    if isinstance(item, property):
        return [item.fget]
    if _is_users(type(item)):
        return [type(item), getattr(item, "__dict__", None)]
    return [str(getattr(item, "__module__", "")), str(getattr(item, "__name__", ""))]


def _positional(function: types.FunctionType) -> tuple[types.CodeType, tuple[Any, ...]]:
    """The function's code and defaults, with its keyword-only arguments made ordinary ones: Numba mishandles them."""
    code, defaults = function.__code__, function.__defaults__ or ()
    count = code.co_argcount + code.co_kwonlyargcount
    for name in code.co_varnames[code.co_argcount : count]:
        if defaults or name in (function.__kwdefaults__ or {}):
            defaults += ((function.__kwdefaults__ or {}).get(name),)
    return code.replace(co_argcount=count, co_kwonlyargcount=0), defaults


def rebuild(function: Callable[..., Any], wrap: Callable[[Any], Any], tag: str = "") -> Any:
    """`wrap` of a copy of `function`, in which each helper function of the user's is such a copy too.

    The user's own objects are left as they are. `tag` keeps the symbols of two versions apart.
    """
    copies: dict[Any, Any] = {}

    def convert(item: Any, names: list[str], within: tuple[Any, ...] = ()) -> Any:
        if numba.extending.is_jitted(item):
            item = item.py_func
        if isinstance(item, types.ModuleType) and _is_users(item) and item not in within:
            proxy = types.ModuleType(item.__name__)
            for name in vars(item).keys() & names:
                setattr(proxy, name, convert(getattr(item, name), names, (*within, item)))
            return proxy
        if not isinstance(item, types.FunctionType) or not _is_users(item):
            return item
        if item not in copies:
            names, scope = _names(item), dict(item.__globals__)
            cells = tuple(types.CellType() for _ in item.__closure__ or ())
            code, defaults = _positional(item)
            defaults = tuple(convert(default, names) for default in defaults)
            copy = types.FunctionType(code, scope, item.__name__, defaults or None, cells)
            copy.__qualname__ = item.__name__ + tag
            copies[item] = wrap(copy)
            scope.update({name: convert(scope[name], names) for name in names if name in scope})
            for cell, original in zip(cells, item.__closure__ or ()):
                cell.cell_contents = convert(original.cell_contents, names)
        return copies[item]

    return convert(function, [])


def jit(function: Callable[..., Any], trusted: bool = False) -> Any:
    """For code that kernels call. Unless `trusted`, it may allocate and its indexing is checked."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    extra = {"_nrt": False, "pipeline_class": Pipeline} if trusted else {"_nrt": True, "boundscheck": True}
    return numba.njit(function, **options, **extra)


def compile_checked(dispatcher: Any, arguments: tuple[Any, ...], label: str, params: list[str]) -> Any:
    """Compile a user's function, and return the Numba type of its result."""
    try:
        signature = tuple(dispatcher.fold_argument_types(arguments, {})[1])
        with warnings.catch_warnings(action="ignore", category=numba.NumbaPerformanceWarning):
            dispatcher.compile(signature)
    except Exception as error:  # Numba raises many kinds
        raise PlantError(f"{label} does not compile: {_compile_error(error, params)}") from None
    result = dispatcher.overloads[signature]
    if "_random_state" in result.library.get_llvm_str():
        raise PlantError(
            f"{label} draws from np.random or random, which a run's seed does not reach; "
            "a plant draws from its rng argument"
        )
    return result.signature.return_type


def compile_entry(template: Any, scope: dict[str, Any], record: np.dtype[Any], tag: str, trusted: bool = False) -> Any:
    """Compile a copy of `template`, a function of one record, that has `scope` among its globals."""
    entry = types.FunctionType(template.__code__, template.__globals__ | scope)
    entry.__qualname__ = template.__name__ + tag
    dispatcher, signature = jit(entry, trusted), (numba.from_dtype(record),)
    dispatcher.compile(signature)
    return dispatcher.overloads[signature]


def entry_address(result: Any) -> int:
    """What `pointers.call` takes."""
    return int(result.library.get_pointer_to_function(result.fndesc.mangled_name))


def source_line(file: str, line: int) -> str:
    return f'\n  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'.rstrip()


def _compile_error(error: Exception, params: list[str]) -> str:
    """The cause and the line, out of the pages that Numba writes when it cannot compile a function."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    lines = [line.strip() for line in text.splitlines() if line.strip() and "mode pipeline" not in line]
    cause = lines[0] if lines else type(error).__name__
    if type(error) is KeyError:  # how Numba reports a field that a record lacks
        cause = str(checks.unknown("parameter", error.args[0], params))
    elif re.search(r"getitem\(Record", text):
        cause = "parameters are read as params.name, not by indexing"
    elif found := re.search(r"Unknown attribute '(\w+)' of type rng", text):
        cause = f"rng has no {found[1]}(); it has random(), uniform(), normal() and integers()"
    elif found := re.search(r"Untyped global name '(\w+)'", text):
        cause = f"`{found[1]}` is not a number, a tuple, an array or a plain function, so it cannot be compiled"
    elif isinstance(error, AssertionError) or re.search(r">>> (_impl|matmul|dot)\(.*array\(int", text):
        cause += "; if a matrix has whole numbers in it, write them as floats, such as 0.0 and 1.0"
    elif found := re.search(r">>> (.+)", text):
        cause = f"Numba cannot compile the call {found[1]}"
    places = re.findall(r'File "(.+)", line (\d+)', text)
    ours = [(file, int(line)) for file, line in places if not re.search(r"numba|fastrl[/\\](envs|kernels)", file)]
    return cause + (source_line(*ours[0]) if ours else "")
