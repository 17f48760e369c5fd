"""The files beside the store. Each is written whole or not at all."""

import contextlib
import csv
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fastrl.sweep.errors import SweepError

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which then takes the file's place. The caller holds the folder's lock."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        raise SweepError(f"cannot write {path}: {error.strerror}. The runs are safe in the store") from error
    finally:
        draft.unlink(missing_ok=True)


def write_csv(path: Path, records: Iterable[dict[str, Any]]) -> None:
    """The records all have the same keys, in the same order."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        for index, record in enumerate(records):
            if not index:
                writer.writerow(map(_field, record))
            writer.writerow(map(_field, record.values()))


def _field(value: Any) -> Any:
    if isinstance(value, str):  # a leading quote keeps a spreadsheet from running it
        return "'" + value if value.startswith(FORMULA_STARTS) else value
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if isinstance(value, float) and math.isnan(value) else value
