"""results.sqlite: every run that a folder has seen. docs/sweep-store.md gives the format."""

import contextlib
import datetime
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastrl.sweep.errors import SweepError
from fastrl.sweep.plan import Plan

FILE = "results.sqlite"
FORMAT = 1
APPLICATION = int.from_bytes(b"fsrl")

SCHEMA = f"""
BEGIN;
CREATE TABLE sweeps (id INTEGER PRIMARY KEY, started TEXT NOT NULL, versions TEXT NOT NULL, plan TEXT NOT NULL);
CREATE TABLE cells (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, settings TEXT NOT NULL);
CREATE TABLE runs (
    cell INTEGER NOT NULL REFERENCES cells, sweep INTEGER NOT NULL REFERENCES sweeps, seed INTEGER NOT NULL,
    status TEXT NOT NULL, cause TEXT, solved INTEGER NOT NULL, solved_at INTEGER,
    episodes INTEGER NOT NULL, steps INTEGER NOT NULL, updates INTEGER NOT NULL, seconds REAL NOT NULL,
    eval_return REAL, eval_length REAL, eval_survived REAL, train_return REAL, lowest_return REAL,
    measures TEXT, checksum INTEGER, curve BLOB NOT NULL,
    PRIMARY KEY (cell, seed)
);
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Outcome(NamedTuple):
    """A row of `runs`, after its cell and sweep."""

    seed: int
    status: str = "ok"
    cause: str | None = None
    solved: bool = False
    solved_at: int | None = None
    episodes: int = 0
    steps: int = 0
    updates: int = 0
    seconds: float = 0.0
    eval_return: float | None = None
    eval_length: float | None = None
    eval_survived: float | None = None
    train_return: float | None = None
    lowest_return: float | None = None
    measures: str | None = None
    checksum: int | None = None
    curve: bytes = b""


RUN_FIELDS = Outcome._fields[: Outcome._fields.index("measures")]
_TYPES = {"status": "O", "cause": "O", "solved": "?"} | dict.fromkeys(["seed", "episodes", "steps", "updates"], "i8")
_IN_RANGE = "FROM runs WHERE cell = (SELECT id FROM cells WHERE key = ?) AND seed >= ? AND seed < ?"


class Store:
    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self.path, self._database = path, database
        self._sweep = 0
        self._cell_ids: dict[str, int] = {}

    def is_blank(self) -> bool:
        """Whether it has no tables yet. It raises if they are not those of a store that this version reads."""
        query = "SELECT (SELECT count(*) FROM sqlite_master), * FROM pragma_application_id, pragma_user_version"
        tables, application, version = self._database.execute(query).fetchone()
        if tables and application != APPLICATION:
            raise SweepError(f"{self.path} is not the store of a fastrl sweep")
        if version > FORMAT:
            raise SweepError(f"{self.path} has format {version}, and this fastrl reads up to {FORMAT}; upgrade it")
        return not tables

    def begin(self, plan: Plan, identities: dict[str, dict[str, Any]], versions: dict[str, str]) -> int:
        """Record the plan that the next runs belong to, unless it is the last one again. Returns its number."""
        record = json.dumps(versions), plan.to_json()
        with self._database as database:
            rows = ((key, json.dumps(identity)) for key, identity in identities.items())
            database.executemany("INSERT OR IGNORE INTO cells (key, settings) VALUES (?, ?)", rows)
            if database.execute("SELECT versions, plan FROM sweeps ORDER BY id DESC").fetchone() != record:
                now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
                database.execute("INSERT INTO sweeps (started, versions, plan) VALUES (?, ?, ?)", (now, *record))
        self._sweep = database.execute("SELECT max(id) FROM sweeps").fetchone()[0]
        self._cell_ids = dict(database.execute("SELECT key, id FROM cells"))
        return self._sweep

    def add(self, outcomes: Iterable[tuple[str, Outcome]]) -> None:
        """All of them or none. Only a run that raised is ever replaced, and only when it is run again."""
        rows = [(self._cell_ids[key], self._sweep, *outcome) for key, outcome in outcomes]
        with self._database as database:
            retried = "DELETE FROM runs WHERE cell = ? AND seed = ? AND status = 'error'"
            database.executemany(retried, [(row[0], row[2]) for row in rows])
            database.executemany(f"INSERT INTO runs VALUES (?, ?{', ?' * len(Outcome._fields)})", rows)

    def sweep(self, number: int | None = None) -> tuple[int, Plan, dict[str, str]]:
        """A sweep's number, plan and versions; by default the latest's."""
        query = "SELECT id, plan, versions FROM sweeps WHERE id = coalesce(?, (SELECT max(id) FROM sweeps))"
        row = None if self.is_blank() else self._database.execute(query, (number,)).fetchone()
        if row is None:
            raise SweepError(f"{self.path} holds no sweep {number or 'yet'}")
        return row[0], Plan.from_json(row[1]), json.loads(row[2])

    def identity(self, key: str) -> dict[str, Any]:
        return dict(
            json.loads(self._database.execute("SELECT settings FROM cells WHERE key = ?", (key,)).fetchone()[0])
        )

    def counts(self) -> dict[str, int]:
        """The number of runs under each key, the newest key first."""
        query = "SELECT key, count(*) FROM runs JOIN cells ON id = cell GROUP BY cell ORDER BY cell DESC"
        return dict(self._database.execute(query))

    def missing(self, key: str, seeds: range, retry_errors: bool) -> np.ndarray:
        rows = self._select("seed", key, seeds, "AND status != 'error'" if retry_errors else "")
        wanted = np.ones(len(seeds), bool)
        wanted[[seed - seeds.start for (seed,) in rows]] = False
        return np.flatnonzero(wanted) + seeds.start

    def runs(self, key: str, seeds: range, measures: Iterable[str] = ()) -> np.ndarray:
        """A structured array of RUN_FIELDS and the measures, in order of seed. NaN stands for no value."""
        measures = list(measures)
        dtype = [(name, _TYPES.get(name, "f8")) for name in (*RUN_FIELDS, *measures)]
        rows = self._select(", ".join([*RUN_FIELDS, "measures"]), key, seeds)
        return np.fromiter(
            ((*row[:-1], *map(json.loads(row[-1] or "{}").get, measures)) if measures else row[:-1] for row in rows),
            dtype,
        )

    def curves(self, key: str, seeds: range) -> Iterator[tuple[int, bytes]]:
        return self._select("seed, curve", key, seeds)

    def outcome(self, key: str, seed: int) -> Outcome | None:
        row = self._select(", ".join(Outcome._fields), key, range(seed, seed + 1)).fetchone()
        return row and Outcome(*row)

    def _select(self, columns: str, key: str, seeds: range, condition: str = "") -> sqlite3.Cursor:
        query = f"SELECT {columns} {_IN_RANGE} {condition} ORDER BY seed"
        return self._database.execute(query, (key, seeds.start, seeds.stop))


@contextlib.contextmanager
def _connect(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(
            sqlite3.connect(f"{path.resolve().as_uri()}?mode={mode}", timeout=30, uri=True)
        ) as database:
            yield database
    except sqlite3.Error as error:
        full = (getattr(error, "sqlite_errorcode", 0) & 0xFF) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
        advice = ". Is the disk full? The runs stored so far are safe, and the same command goes on from them"
        raise SweepError(f"{path}: {error}{advice * full}") from error


@contextlib.contextmanager
def reading(folder: Path) -> Iterator[Store]:
    path = folder / FILE
    if not path.is_file():
        raise SweepError(f"{folder} holds no {FILE}")
    # "rw" lets SQLite recover from a killed writer; it still opens a file that is write-protected.
    with _connect(path, "rw") as database:
        database.execute("BEGIN")  # one view of the store, even while a sweep adds to it
        yield Store(path, database)


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[Store]:
    """The caller holds the folder's `lock`."""
    with _connect(folder / FILE, "rwc") as database:
        store = Store(folder / FILE, database)
        if store.is_blank():
            database.executescript(SCHEMA)
        # With a write-ahead log a commit survives a kill without waiting for the disk, and readers block nobody.
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        try:
            yield store
        finally:
            with contextlib.suppress(sqlite3.Error):  # back to one file, unless a reader is in or the disk is full
                database.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")


@contextlib.contextmanager
def lock(folder: Path, waiting: Callable[[], None]) -> Iterator[None]:
    """Have the folder alone, calling `waiting` until then. The system frees the lock of a killed process."""
    folder.mkdir(parents=True, exist_ok=True)
    with _connect(folder / ".lock", "rwc") as database:
        database.execute("PRAGMA busy_timeout = 100")
        while True:
            try:
                database.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                waiting()
        yield
