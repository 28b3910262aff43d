"""People's decisions. They are stored beside the model's answers, and an undo is one more entry."""

import json
import sqlite3
from collections.abc import Sequence
from typing import Any

from ..core.errors import require
from ..core.io.files import clean_name, now
from .answers import Decision, Image, ImageDetails, Review, Waiting
from .database import Database, insert
from .errors import NotFound, Refusal
from .inspector import UNNAMED, Inspector
from .pictures import URGENCY, kept_picture
from .results import image_from

_DECISIONS = {"boxes": ("good", "bad", "unusable"), "class": ("class", "unusable")}
_WAITING_LISTED = 200


def review_from(row: sqlite3.Row) -> Review:
    own = {name: value for name, value in dict(row).items() if name in Review.model_fields}
    return Review.model_validate(own | {"boxes": json.loads(row["boxes"])})


def reviews_of(connection: sqlite3.Connection, image: int) -> list[Review]:
    query = """SELECT reviews.*, undoings.reviewer AS undone_by, undoings.time AS undone_time
        FROM reviews LEFT JOIN undoings ON review = id WHERE image = ? ORDER BY id"""
    return list(map(review_from, connection.execute(query, [image])))


def standing_review(reviews: Sequence[Review]) -> Review | None:
    return next((review for review in reversed(reviews) if review.undone_by is None), None)


def image_details(database: Database, connection: sqlite3.Connection, image: int) -> ImageDetails:
    row = connection.execute("SELECT * FROM images WHERE id = ?", [image]).fetchone()
    if row is None:
        raise NotFound(f"the record has no image {image}")
    kept = kept_picture(database, connection, image)
    return ImageDetails(
        image=image_from(row),
        result=row["result"],
        kept=bool(kept) and row["width"] is not None,
        has_heat=bool(kept and kept[1]),
        reviews=reviews_of(connection, image),
    )


def count_waiting(connection: sqlite3.Connection) -> int:
    return connection.execute("SELECT count(*) FROM pictures WHERE urgency IS NOT NULL").fetchone()[0]


def waiting(connection: sqlite3.Connection) -> Waiting:
    query = "SELECT image FROM pictures WHERE urgency IS NOT NULL ORDER BY urgency, image LIMIT ?"
    images = [row[0] for row in connection.execute(query, [_WAITING_LISTED])]
    return Waiting(count=count_waiting(connection), images=images)


def known_classes(database: Database, inspector: Inspector[Any]) -> list[str]:
    query = """SELECT label FROM standing_reviews WHERE label IS NOT NULL
        UNION SELECT json_extract(value, '$.label') FROM standing_reviews, json_each(boxes)"""
    with database.reading() as connection:
        named = [row[0] for row in connection.execute(query) if row[0] != UNNAMED]
    return list(dict.fromkeys([*inspector.settings.classes, *named]))


def add_review(database: Database, inspector: Inspector[Any], image: int, decision: Decision) -> Review:
    _check_kind(decision, inspector.reviews_by)
    # Training refuses two classes that differ only in case.
    spellings = {name.casefold(): name for name in [UNNAMED, *known_classes(database, inspector)]}

    def spelt(label: str) -> str:
        return spellings.setdefault(clean_name(label).casefold(), clean_name(label))

    with database.writing() as connection:
        details = image_details(database, connection, image)
        if not details.kept:
            raise Refusal(409, f"the picture of image {image} is not kept, so it cannot be reviewed")
        boxes = [{"label": spelt(each.label), "box": _fitted(each.box, details.image)} for each in decision.boxes]
        row = {"image": image, "time": now(), "reviewer": decision.reviewer, "decision": decision.decision}
        row |= {"label": decision.label and spelt(decision.label), "boxes": json.dumps(boxes)}
        insert(connection, "reviews", row)
        connection.execute("UPDATE pictures SET reviewed = 1, urgency = NULL WHERE image = ?", [image])
        return reviews_of(connection, image)[-1]


def undo_review(database: Database, review: int, reviewer: str) -> ImageDetails:
    """The decision before it stands again. With none, the picture goes back into the queue."""
    with database.writing() as connection:
        row = connection.execute("SELECT image FROM reviews WHERE id = ?", [review]).fetchone()
        if row is None:
            raise NotFound(f"the record has no review {review}")
        if connection.execute("SELECT 1 FROM undoings WHERE review = ?", [review]).fetchone():
            raise Refusal(409, f"review {review} is undone already")
        insert(connection, "undoings", {"review": review, "time": now(), "reviewer": reviewer})
        details = image_details(database, connection, row["image"])
        if standing_review(details.reviews) is None:
            urgency = URGENCY[details.image.verdict]
            connection.execute("UPDATE pictures SET urgency = ? WHERE image = ?", [urgency, row["image"]])
        return details


def _check_kind(decision: Decision, reviews_by: str) -> None:
    choices = _DECISIONS[reviews_by]
    require(decision.decision in choices, f"this station's decisions are {', '.join(choices)}")
    require(decision.decision == "bad" or not decision.boxes, "only a bad part has boxes")
    require((decision.decision == "class") == bool(decision.label), "a label goes with the decision `class`")


def _fitted(box: Sequence[float], image: Image) -> list[float]:
    sides = [image.width or 0, image.height or 0] * 2
    x0, y0, x1, y1 = (round(min(max(value, 0), side), 2) for value, side in zip(box, sides, strict=True))
    require(min(x1 - x0, y1 - y0) >= 1, f"the box {list(box)} must cover at least one pixel of the picture")
    return [x0, y0, x1, y1]
