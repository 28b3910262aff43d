"""The record's SQLite file: its stored format, and transactions that are on disk when they end."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..core.errors import UserError, require
from ..core.io.files import PathLike, absolute
from ..core.runs.header import COMMANDS
from .errors import CannotRecord

RECORD = "record.sqlite"
FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"cwcn", "big")
_APPEND_ONLY = ("station", "results", "images", "reviews", "undoings", "events")


def is_station(folder: PathLike) -> bool:
    return Path(folder, RECORD).is_file()


class Database:
    """Any number may read, also while a station runs. Only the station, which holds the folder's lock, writes."""

    def __init__(self, folder: PathLike, task: str, writable: bool = False) -> None:
        self.folder, self.path = Path(folder), absolute(Path(folder, RECORD))
        self._turn = threading.Lock()
        self._writer: sqlite3.Connection | None = None
        try:
            if writable:
                self._open_for_writing(task)
            with self.reading() as connection:
                self._check_format(connection, task)
        except (sqlite3.Error, UserError) as error:
            self.close()
            if isinstance(error, UserError):
                raise
            raise UserError(f"cannot open the record {self.path}: {error}") from error

    def _open_for_writing(self, task: str) -> None:
        self._writer = writer = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        writer.row_factory = sqlite3.Row
        writer.execute("PRAGMA synchronous = FULL")
        if writer.execute("SELECT 1 FROM sqlite_master").fetchone():
            return
        writer.execute("PRAGMA journal_mode = WAL")
        guards = "".join(
            f"CREATE TRIGGER no_{change}_of_{table} BEFORE {change} ON {table} "
            "BEGIN SELECT raise(ABORT, 'the record is append-only'); END;"
            for table in _APPEND_ONLY
            for change in ("update", "delete")
        )
        marks = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
        writer.executescript(f"BEGIN; {marks} {Path(__file__).with_name('schema.sql').read_text('utf-8')} {guards}")
        insert(writer, "station", {"task": task})
        writer.commit()

    def _check_format(self, connection: sqlite3.Connection, task: str) -> None:
        mark, version = (
            connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        require(mark == _APPLICATION_ID, f"{self.path} was not written by a cwcn station")
        require(
            version <= FORMAT_VERSION,
            f"{self.path} has format {version} and this release reads up to {FORMAT_VERSION}; upgrade cwcn",
        )
        found = connection.execute("SELECT task FROM station").fetchone()[0]
        require(found == task, f"{self.folder} is the record of a `{COMMANDS.get(found, 'other')}` station")

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as connection:
            connection.row_factory = sqlite3.Row
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, and one at a time."""
        with self._turn:
            if self._writer is None:
                raise CannotRecord("the station has stopped")
            if not self.path.exists():  # SQLite would go on writing to a file that nobody can open
                raise CannotRecord(f"{self.path} was moved or deleted")
            try:
                self._writer.execute("BEGIN IMMEDIATE")
                yield self._writer
                self._writer.commit()
            except (sqlite3.Error, OSError) as error:
                raise CannotRecord(error) from error
            finally:
                with suppress(sqlite3.Error):
                    self._writer.rollback()  # after a commit there is nothing to take back

    def close(self) -> None:
        with self._turn:
            if self._writer:
                self._writer.close()
            self._writer = None


def insert(connection: sqlite3.Connection, table: str, row: Mapping[str, Any]) -> int:
    """Returns the row's id."""
    statement = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    return connection.execute(statement, list(row.values())).lastrowid or 0
