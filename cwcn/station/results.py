"""The record's answers: adding one, reading it back, and searching."""

import json
import sqlite3
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from .answers import LONGEST_TEXT, Answer, Image, Verdict
from .database import insert
from .errors import NotFound

LARGEST_ID = 2**63 - 1


class Search(BaseModel):
    part: str | None = Field(default=None, max_length=LONGEST_TEXT)
    lot: str | None = Field(default=None, max_length=LONGEST_TEXT)
    verdict: Verdict | None = None
    since: datetime | None = Field(default=None, description="With no offset, in the station's own time.")
    until: datetime | None = Field(default=None, description="Up to this moment, and without it.")


class Page(Search):
    before: int | None = Field(default=None, ge=1, le=LARGEST_ID, description="The last id of the page before.")
    limit: int = Field(default=50, ge=1, le=1000)


def epoch_of(time: datetime) -> int:
    if not 1971 <= time.year <= 9000:  # the system's own calendar may end there
        return 0 if time.year < 1971 else LARGEST_ID
    return round(time.timestamp() * 1000)


def add_result(connection: sqlite3.Connection, answer: Answer) -> None:
    """Gives the answer and its images their ids."""
    row = answer.model_dump(exclude={"id", "images", "defects"})
    answer.id = insert(connection, "results", row | {"epoch": epoch_of(datetime.fromisoformat(answer.time))})
    for image in answer.images:
        row = image.model_dump(exclude={"id"})
        image.id = insert(connection, "images", row | {"result": answer.id, "defects": json.dumps(row["defects"])})


def image_from(row: sqlite3.Row) -> Image:
    return Image.model_validate(dict(row) | {"defects": json.loads(row["defects"])})


def _answers(connection: sqlite3.Connection, rows: Iterable[sqlite3.Row]) -> list[Answer]:
    answers = []
    for row in rows:
        found = connection.execute("SELECT * FROM images WHERE result = ? ORDER BY id", [row["id"]])
        images = list(map(image_from, found))
        defects = [defect for image in images for defect in image.defects]
        answers.append(Answer.model_validate(dict(row) | {"images": images, "defects": defects}))
    return answers


def read_result(connection: sqlite3.Connection, number: int) -> Answer:
    for answer in _answers(connection, connection.execute("SELECT * FROM results WHERE id = ?", [number])):
        return answer
    raise NotFound(f"the record has no result {number}")


def last_result(connection: sqlite3.Connection) -> Answer | None:
    return next(iter(_answers(connection, connection.execute("SELECT * FROM results ORDER BY id DESC LIMIT 1"))), None)


def search(connection: sqlite3.Connection, page: Page) -> list[Answer]:
    """Newest first."""
    exact = {name: value for name in ("part", "lot", "verdict") if (value := getattr(page, name))}
    conditions: dict[str, Any] = {f"{name} = ?": value for name, value in exact.items()}
    conditions["epoch >= ?"] = epoch_of(page.since) if page.since else 0
    conditions["epoch <= ?"] = epoch_of(page.until) - 1 if page.until else LARGEST_ID
    if page.before:
        last = epoch_of(datetime.fromisoformat(read_result(connection, page.before).time))
        conditions["epoch <= ?"] = min(conditions["epoch <= ?"], last)
        conditions[f"(epoch < {last} OR id < ?)"] = page.before
    # Left to itself, SQLite may take the verdict's index, which narrows a search least.
    index = f"results_by_{next(iter(exact), 'time')}"
    query = f"SELECT * FROM results INDEXED BY {index} WHERE {' AND '.join(conditions)} ORDER BY epoch DESC, id DESC"
    return _answers(connection, connection.execute(f"{query} LIMIT ?", [*conditions.values(), page.limit]).fetchall())
