"""What people reviewed, as training and evaluation take it. The model's own answers are never labels."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ..core.console import note
from ..core.errors import require
from ..core.io.files import PathLike
from .answers import Review
from .database import Database
from .inspector import UNNAMED
from .pictures import picture_path
from .reviews import review_from

HELD_OUT_EVERY = 5


@dataclass(frozen=True)
class Reviewed:
    path: Path
    name: str  # as it came
    part: str  # empty where it was not named
    result: int
    review: Review

    @property
    def labels(self) -> set[str]:
        return {self.review.label} if self.review.label else {box.label for box in self.review.boxes}

    @property
    def can_teach(self) -> bool:
        """A bad part with no box would train as a good one, and `unknown` is no class."""
        return self.review.decision != "bad" or (bool(self.labels) and UNNAMED not in self.labels)


def reviewed_parts(database: Database) -> list[list[Reviewed]]:
    """Each part's reviewed pictures, in the order of review. Of a picture that came twice, the later review stands."""
    query = """SELECT standing_reviews.*, images.name, sha256, result, part, lot, file FROM standing_reviews
        JOIN images ON images.id = standing_reviews.image JOIN results ON results.id = result
        JOIN pictures USING (image) ORDER BY standing_reviews.id"""
    with database.reading() as connection:
        rows = {row["sha256"]: row for row in connection.execute(query)}
    parts: dict[object, list[Reviewed]] = {}
    for row in rows.values():
        path = picture_path(database, row["file"])
        if not path.is_file():
            note(f"warning: the reviewed picture {path} is missing, and is left out")
        elif row["decision"] != "unusable":
            reviewed = Reviewed(path, row["name"], row["part"], row["result"], review_from(row))
            parts.setdefault((row["part"], row["lot"]) if row["part"] else row["result"], []).append(reviewed)
    return list(parts.values())


def labelled_pictures(folder: PathLike, task: str, held_out: bool = False) -> list[Reviewed]:
    """Those to train on, or the others: every fifth part of each kind, so that a new model can be tested at once."""
    sides: dict[bool, list[Reviewed]] = {False: [], True: []}
    kinds, unnamed = Counter[frozenset[str]](), 0
    for part in reviewed_parts(Database(folder, task)):
        usable = [picture for picture in part if picture.can_teach]
        unnamed += len(part) - len(usable)
        kind = frozenset(label for picture in usable for label in picture.labels)
        kinds[kind] += bool(usable)
        sides[kinds[kind] % HELD_OUT_EVERY == 0] += usable
    if unnamed:
        note(f"warning: {folder}: {unnamed} bad picture(s) are left out, since they have no box or an `{UNNAMED}` one")
    purpose = "held out for testing" if held_out else "to train on"
    require(sides[held_out], f"{folder} has no reviewed pictures {purpose}; review some on the station's page")
    note(f"{folder}: {len(sides[False])} reviewed picture(s) to train on, and {len(sides[True])} held out for testing.")
    return sides[held_out]
