"""The built-in studies, and finding a study's file."""

import os
import tomllib
from pathlib import Path

_FOLDER = Path(__file__).with_name("studies")
STUDIES = {path.stem: path for path in sorted(_FOLDER.glob("*.toml"), key=lambda path: path.stem)}


def titles() -> dict[str, str]:
    return {name: tomllib.loads(path.read_text("utf-8"))["title"] for name, path in STUDIES.items()}


def locate(study: str | os.PathLike[str]) -> Path:
    """The file that a built-in name or a path stands for."""
    from fastrl import checks

    path = Path(study)
    if str(study).lower() in STUDIES:
        return STUDIES[str(study).lower()]
    if path.exists() and not path.is_dir():
        return path
    if path.suffix or len(path.parts) > 1:
        raise ValueError(f"there is no study file {path}")
    raise checks.unknown("study", str(study), STUDIES)
