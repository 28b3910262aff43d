"""From pictures' verdicts to an answer, and to their part's verdict, as parts.csv has it."""

import sqlite3
from collections.abc import Sequence
from typing import Any

from ..core.errors import require
from ..core.io.files import now
from ..core.policy import Photograph, judge_part
from ..core.runtime.part_table import add_photograph, photograph_from
from .answers import Answer, Image
from .inspector import Inspector
from .results import Page, search

_MOST_EARLIER = 100  # results of one part that are looked back on


def photograph_of(image: Image, part: str = "") -> Photograph:
    row = {"file": _name(image), "verdict": image.verdict, "score": image.score}
    return photograph_from(part, row | {"reason": image.reason, "error": image.reason})


def name_part(inspector: Inspector[Any], names: Sequence[str]) -> str:
    """By the rules' pattern."""
    parts = sorted(set(map(inspector.part_of, names)) - {""})
    require(len(parts) < 2, f"the file names show {len(parts)} parts ({', '.join(parts[:3])}); send one at a time")
    return parts[0] if parts else ""


def make_answer(inspector: Inspector[Any], images: list[Image], part: str, lot: str, is_whole_part: bool) -> Answer:
    worst = max(images, key=lambda image: image.score or 0)
    verdict, reason, score = worst.verdict, worst.reason, worst.score
    if is_whole_part and max(len(images), inspector.photographs) > 1:
        # Clients often give every upload one name, so here a view is told by its content.
        photographs = [photograph_of(image)._replace(view=image.sha256) for image in images]
        verdict, reason, score, _ = judge_part(photographs, inspector.photographs)  # type: ignore[assignment]
    return Answer(
        time=now(),
        model=inspector.predictor.identity,
        part=part,
        lot=lot,
        verdict=verdict,
        score=score,
        reason=reason,
        label=worst.label,
        defects=[defect for image in images for defect in image.defects],
        part_verdict=verdict,
        part_reason=reason,
        images=images,
    )


def join_earlier_pictures(connection: sqlite3.Connection, inspector: Inspector[Any], answer: Answer) -> None:
    """Sets the part's verdict in an answer to one picture, from all the pictures that have come of that part."""
    # Unchecked, since a watched file may have a longer name than a request may.
    page = Page.model_construct(part=answer.part, lot=answer.lot, limit=_MOST_EARLIER)
    earlier = search(connection, page) if answer.part else []
    own: dict[str, Photograph] = {}
    for result in [*reversed(earlier), answer]:
        for image in result.images if result.lot == answer.lot else ():
            add_photograph(own, _name(image), photograph_of(image, answer.part))
    answer.part_verdict, answer.part_reason, *_ = judge_part(list(own.values()), inspector.photographs)  # type: ignore[assignment]


def _name(image: Image) -> str:
    return image.name or f"picture {image.sha256[:8]}"
