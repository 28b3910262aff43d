"""The record's other entries: which model ran from when, and the alarms."""

import json
import sqlite3
from collections.abc import Mapping
from typing import Any

from ..core.io.files import now
from .answers import Event
from .database import Database, insert
from .inspector import printable


def add_event(database: Database, kind: str, message: str, details: Mapping[str, Any]) -> None:
    row = {"time": now(), "kind": kind, "message": printable(message), "details": json.dumps(details)}
    with database.writing() as connection:
        insert(connection, "events", row)


def latest_events(connection: sqlite3.Connection, count: int) -> list[Event]:
    return [Event(**row) for row in connection.execute("SELECT * FROM events ORDER BY id DESC LIMIT ?", [count])]


def last_model(database: Database) -> dict[str, Any] | None:
    """The "model", "path" and "given_rules" that ran last."""
    with database.reading() as connection:
        row = connection.execute("SELECT details FROM events WHERE kind = 'model' ORDER BY id DESC").fetchone()
    return json.loads(row[0]) if row else None
