"""What a sweep raises. A bad study is a plain ValueError or TypeError."""

import contextlib
from collections.abc import Iterator


class SweepError(RuntimeError):
    """The store, the workers or a replay failed. Runs that were stored stay stored."""


@contextlib.contextmanager
def within(place: str) -> Iterator[None]:
    """Begin the message of any complaint about input with where in the study it arose."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{place}: {error}") from error
