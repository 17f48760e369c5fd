"""Records as a CSV file that is safe to open in a spreadsheet."""

import csv
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fastrl.files import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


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
