"""The errors that are particular to fastrl. Bad arguments raise plain ValueError and TypeError."""

from typing import Any


class DivergedError(ArithmeticError):
    """A plant or a learner produced NaN or infinity."""

    history: Any = None
    """When `learn` raised it, the `History` of that call up to the fault."""


class PlantError(ValueError):
    """One of a plant's functions does not compile, returns the wrong thing or raises."""
