"""Everyday Python that plants use and Numba lacks. Importing this file teaches it to Numba."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload


@overload(float, strict=False)
def _float_of_bool(x: Any) -> Any:
    if isinstance(x, types.Boolean):
        return lambda x: 1.0 if x else 0.0
    return None


@overload(np.clip, strict=False)
def _clip_of_scalar(a: Any, a_min: Any, a_max: Any) -> Any:
    if not isinstance(a, types.Float | types.Integer):
        return None
    if isinstance(a_min, types.NoneType):
        return lambda a, a_min, a_max: min(a, a_max)
    if isinstance(a_max, types.NoneType):
        return lambda a, a_min, a_max: max(a, a_min)
    return lambda a, a_min, a_max: min(max(a, a_min), a_max)
