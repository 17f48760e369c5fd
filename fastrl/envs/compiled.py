"""A plant's functions compiled into the one function that a batch calls."""

import contextlib
import functools
import math
import traceback
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import numba
import numpy as np
from numba import types

from fastrl.envs import usercode
from fastrl.envs.batch import BAD_STATE, DONE, FRAME, OBSERVE, SLOT, STEP, Batch
from fastrl.envs.rng import RNG, Rng, as_rng
from fastrl.errors import PlantError
from fastrl.kernels import cache
from fastrl.kernels.jit import Record, helper
from fastrl.kernels.pointers import address, row_at
from fastrl.kernels.random import new_stream

_compiled: dict[str, tuple[int, np.dtype[Any], Any]] = {}
"""The address, the type of the parameters' record, and what keeps the code alive."""

# What `_entry` reads. Each plant compiles a copy of it, with its own values under these names.
PLANT: Any = None
ACTION: Any = None
PARAMS: Any = None


def _entry(frame: Record) -> None:
    command, stop = frame.command, frame.stop
    params = row_at(frame.params, PARAMS, 0, 1)[0]
    backup = row_at(frame.backup, np.float64, 0, PLANT.state_size + 4)
    saved_stream = row_at(frame.backup + 8 * PLANT.state_size, np.uint64, 0, 4)
    for row in range(frame.row, stop):
        frame.row, frame.command = row, command
        slot = row_at(frame.slots, SLOT, row, 1)[0]
        state = row_at(frame.state, np.float64, row, PLANT.state_size)
        stream = slot.stream
        saved_stream[0], saved_stream[1], saved_stream[2] = stream.a, stream.b, stream.c
        saved_stream[3] = stream.counter
        for i in range(PLANT.state_size):
            state[i] = backup[i] = state[i] if command == STEP else 0.0
        if command == STEP:
            action = row_at(frame.action, ACTION, row, PLANT.action_size)
            if PLANT.discrete:  # the same memory, from float to integer
                action[0] = row_at(frame.action, np.float64, row, 1)[0]
            reward, terminated = PLANT.step(state, action, params, as_rng(stream))
            slot.reward, slot.terminated, slot.truncated = reward, terminated, False
        else:
            PLANT.reset(state, params, as_rng(stream))
        frame.command = BAD_STATE
        for i in range(PLANT.state_size):
            if not math.isfinite(state[i]):
                return
        frame.command = OBSERVE
        observation = row_at(frame.observation, np.float64, row, PLANT.observation_size)
        for i in range(PLANT.observation_size):
            observation[i] = 0.0
        PLANT.observe(state, observation, params)
    frame.command = DONE


def _observe_state(state: np.ndarray, observation: np.ndarray, params: Any) -> None:
    for i in range(len(state)):
        observation[i] = state[i]


class PlantDriver:
    """The states of a batch of one plant."""

    def __init__(self, plant: Any, batch: Batch) -> None:
        self.plant, self.batch = plant, batch
        self.state = np.zeros((len(batch.slots), plant.state_size))
        self._backup = np.zeros(plant.state_size + 4)  # the state and stream before a call, to replay a fault
        frame = batch.frame
        frame["state"] = address(self.state)
        frame["action"], frame["observation"] = address(batch.action), address(batch.observation)
        frame["slots"], frame["backup"] = address(batch.slots), address(self._backup)
        self.connect()

    def connect(self) -> None:
        plant, spaces = self.plant, self.plant.spaces
        sizes = plant.state_size, spaces.observation_size, spaces.action_size, spaces.choices > 0
        key = f"{plant.code_hash()} {sizes} {plant.params_layout}"
        if key not in _compiled:
            with cache.global_compiler_lock:
                if key not in _compiled:
                    record, result = _build(plant, key)
                    _compiled[key] = usercode.entry_address(result), record, result
        function, record, _ = _compiled[key]
        self._params = np.array([tuple(plant.params.values()) or (0.0,)], record)
        self._params_as_given = self._params.tobytes()
        self.batch.frame["function"], self.batch.frame["params"] = function, address(self._params)

    def verify(self) -> None:
        if self._params.tobytes() != self._params_as_given:
            self.connect()
            raise PlantError(f"{self.plant.name} writes to params, which are constants; keep what changes in state")

    def explain(self, where: str) -> NoReturn:
        """Run the call that raised again, in Python, where the error has a message and a line."""
        plant, batch = self.plant, self.batch
        row, command = batch.frame["row"], batch.frame["command"]
        params = SimpleNamespace(**plant.params)
        state, rng = self._backup[:-4].copy(), Rng(self._backup[-4:].view(SLOT["stream"])[0])
        arguments: tuple[Any, ...]
        if command == OBSERVE:
            role, arguments = "observe", (self.state[row].copy(), np.zeros_like(batch.observation[row]), params)
        elif command == STEP:
            role, arguments = "step", (state, batch.action[row].view(_action_type(plant)), params, rng)
        else:
            role, arguments = "reset", (state, params, rng)
        _replay(plant, role, arguments, where)
        raise PlantError(f"{plant.name}: {role} failed {where}: it raises when compiled, though not in plain Python")

    def close(self) -> None:
        pass


def _replay(plant: Any, role: str, arguments: tuple[Any, ...], where: str) -> None:
    function = getattr(plant, role)
    try:
        usercode.rebuild(function, lambda copy: copy)(*arguments)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__}: {error}{usercode.source_line(place.filename, place.lineno or 0)}"
        raise PlantError(f"{plant.name}: {_label(role, function)} failed {where}: {cause}") from error


def _label(role: str, function: Callable[..., Any]) -> str:
    return role if function.__name__ == role else f"{role} ({function.__name__})"


def _action_type(plant: Any) -> Any:
    return np.int64 if plant.spaces.choices else np.float64


def _build(plant: Any, key: str) -> tuple[np.dtype[Any], Any]:
    """The type of the parameters' record, and the plant compiled for it.

    Whole numbers become floats unless the code needs them whole: as integers, 2 ** -1 would be 0.
    """

    def attempt(integers: set[str]) -> tuple[np.dtype[Any], Any]:
        fields = [
            (name, "?" if isinstance(value, bool) else "i8" if name in integers else "f8", np.shape(value))
            for name, value in plant.params.items()
        ]
        record = np.dtype(fields or [("_", "f8", ())], align=True)
        build = functools.partial(_compile, plant, key, record)
        # Users' plants stay off the disk: a dependency that the hash missed would be a wrong result.
        return record, cache.load_or_compile(plant.name, key, build) if plant.builtin else build()

    integers = {name for name, value in plant.params.items() if type(value) is int}
    if integers:
        with contextlib.suppress(PlantError):
            return attempt(set())
    built = attempt(integers)
    for name in sorted(integers):
        if len(integers) > 1:
            with contextlib.suppress(PlantError):
                built, integers = attempt(integers - {name}), integers - {name}
    return built


def _compile(plant: Any, key: str, record: np.dtype[Any]) -> Any:
    tag = "_" + usercode.fingerprint(key)[:12]
    array, params = types.float64[::1], numba.from_dtype(record)
    action = numba.from_dtype(_action_type(plant))[::1]
    signatures = {
        "reset": (array, params, RNG),
        "step": (array, action, params, RNG),
        "observe": (array, array, params),
    }
    functions: Any = ModuleType("plant")
    for role, signature in signatures.items():
        function = getattr(plant, role) or _observe_state
        setattr(functions, role, usercode.rebuild(function, helper if plant.builtin else usercode.jit, tag))
        if not plant.builtin:  # those are known to keep their contract, stay in bounds and allocate nothing
            usercode.refuse_rebinding(
                f"{plant.name}: {_label(role, function)}", function, 1 if role == "observe" else 0
            )
            _check(plant, role, _label(role, function), getattr(functions, role), signature)
    functions.state_size, functions.observation_size = plant.state_size, plant.spaces.observation_size
    functions.action_size, functions.discrete = plant.spaces.action_size, plant.spaces.choices > 0
    scope = {"PLANT": functions, "ACTION": _action_type(plant), "PARAMS": record}
    return usercode.compile_entry(_entry, scope, FRAME, tag, trusted=plant.builtin)


def _check(plant: Any, role: str, label: str, dispatcher: Any, signature: tuple[Any, ...]) -> None:
    """Compile one of the plant's functions, and hold it to its contract."""
    returned = usercode.compile_checked(dispatcher, signature, f"{plant.name}: {label}", list(plant.params))
    if role == "step":
        pair = isinstance(returned, types.BaseTuple) and len(returned) == 2
        real, flag = types.Float | types.Integer, types.Boolean | types.Integer
        right = pair and isinstance(returned[0], real) and isinstance(returned[1], flag)
        if returned == types.none:  # also the type of a function that always raises
            arrays = np.zeros(plant.state_size), np.zeros(plant.spaces.action_size, _action_type(plant))
            _replay(plant, role, (*arrays, SimpleNamespace(**plant.params), Rng(new_stream(0))), "on a trial")
        if not right:
            raise PlantError(
                f"{plant.name}: {label} must return (reward, terminated), a number and a bool, "
                f"on every path, but it returns {returned}"
            )
    elif returned != types.none:
        raise PlantError(f"{plant.name}: {label} must fill in its array and return nothing, not {returned}")
