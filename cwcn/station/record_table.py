"""The record as CSV: a row for each picture, with the review that stands."""

import json
from collections.abc import Iterator
from typing import Any

from ..core.io.tables import csv_line
from .answers import Answer, Image, Review
from .database import Database
from .results import Page, Search, search
from .reviews import reviews_of, standing_review

_OF_ANSWER = ("id", "time", "part", "lot", "part_verdict", "model")
_OF_IMAGE = ("name", "sha256", "verdict", "score", "label", "reason")
_COLUMNS = (*_OF_ANSWER, *_OF_IMAGE, "defects", "review", "review_label", "review_boxes", "reviewer", "review_time")


def table_text(database: Database, wanted: Search) -> Iterator[str]:
    """In pieces, newest first. No reader stays open between them, since that would keep SQLite's log growing."""
    yield "\ufeff" + csv_line(_COLUMNS)  # Excel reads other scripts only after a byte-order mark
    page = Page(**vars(wanted), limit=1000)
    while True:
        with database.reading() as connection:
            answers = search(connection, page)
            rows = [
                _cells(answer, image, standing_review(reviews_of(connection, image.id)))
                for answer in answers
                for image in answer.images
            ]
        if not answers:
            return
        yield "".join(map(csv_line, rows))
        page.before = answers[-1].id


def _cells(answer: Answer, image: Image, review: Review | None) -> list[Any]:
    cells = [*(getattr(answer, name) for name in _OF_ANSWER), *(getattr(image, name) for name in _OF_IMAGE)]
    cells.append(json.dumps(image.model_dump()["defects"], ensure_ascii=False))
    if review is None:
        return cells + [""] * (len(_COLUMNS) - len(cells))
    boxes = json.dumps(review.model_dump()["boxes"], ensure_ascii=False)
    return [*cells, review.decision, review.label, boxes, review.reviewer, review.time]
