"""A new model beside the running one, on the reviewed parts that neither has learnt from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.console import note, progress_bar
from ..core.errors import UserError, require
from ..core.io.files import PathLike, json_text
from ..core.io.frames import Frame
from ..core.io.images import ImageFacts, read_image
from ..core.io.outputs import Output, claim_folder, write_files
from ..core.policy import NG, OK, REVIEW, judge_part
from ..core.reporting.rates import describe_rate, rate
from ..core.reporting.report import REPORT, REPORT_OUTPUT, Report, text_table
from ..core.runs.folder import METRICS
from .database import Database
from .events import last_model
from .inspector import Inspector, OpenInspector
from .parts import photograph_of
from .reviewed_parts import HELD_OUT_EVERY, Reviewed, reviewed_parts

COMPARISON = "comparison"
_MEASURES = {
    "bad_passed": "Bad parts passed as OK",
    "good_stopped": "Good parts not passed",
    "good_rejected": "Good parts called NG",
    "to_review": "Parts sent to review",
    "wrong_class": "Pictures given the wrong class",
}
_CAVEAT = "Reviewed parts are mostly those that a model stopped, so these are not the rates on the line."


def compare_models(
    open_inspector: OpenInspector,
    model: PathLike,
    station: PathLike,
    against: PathLike | None,
    rules: Any,
    out: PathLike | None,
    overwrite: bool,
) -> dict[str, Any]:
    """Both are judged under `rules`, or else under those that the station was given, or else under their own."""
    outputs = (REPORT_OUTPUT, Output(METRICS, f'"{COMPARISON}"'.encode()))
    folder = claim_folder(out, outputs, overwrite) if out else None
    new = open_inspector(Path(model), rules)
    database = Database(station, new.task)
    ran = last_model(database) or {}
    if rules is None and (rules := ran.get("given_rules")) is not None:
        new = open_inspector(Path(model), rules)
    running_path = Path(against or ran.get("path", ""))
    require(running_path.exists(), f"the station's model {running_path} is not here; name it with --against MODEL")
    running = open_inspector(running_path, rules)
    if not against and running.predictor.identity != ran["model"]:
        note(f"warning: the station ran model {ran['model']}, and {running_path} is now {running.predictor.identity}")

    reviewed = reviewed_parts(database)
    parts = _unseen_by([running, new], reviewed)
    require(
        parts,
        f"{station} has {len(reviewed)} reviewed part(s), and none is new to both models; review more "
        f"(training leaves out one in {HELD_OUT_EVERY} of each kind)",
    )
    sides = {"running": (running, running_path), "new": (new, model)}
    comparison = {
        side: {"model": inspector.predictor.identity, "path": str(path), **_score(inspector, parts)}
        for side, (inspector, path) in sides.items()
    }
    metrics = {COMPARISON: comparison, "parts": len(parts), "parts_trained_on": len(reviewed) - len(parts)}
    if folder:
        report = Report(f"{model} beside {running_path}", _headline(metrics), _CAVEAT)
        report.table("Errors", *_table(metrics))
        write_files(folder, {REPORT: report.html(), METRICS: json_text(metrics)})
    return metrics


def describe_comparison(metrics: dict[str, Any]) -> list[str]:
    return [_headline(metrics), text_table(*_table(metrics)), _CAVEAT]


def _unseen_by(inspectors: Sequence[Inspector[Any]], parts: Sequence[list[Reviewed]]) -> list[list[Reviewed]]:
    """A part is left out whole if any of its pictures trained a model or set its thresholds."""
    met: set[str] = set()
    for inspector in inspectors:
        met.update(inspector.predictor.origin.training_images, getattr(inspector.settings, "calibration_images", ()))

    def is_met(picture: Reviewed) -> bool:
        return f"part {picture.part}" in met or ImageFacts.of(read_image(picture.path)).digest in met

    return [part for part in parts if not any(map(is_met, part))]


def _score(inspector: Inspector[Any], parts: Sequence[list[Reviewed]]) -> dict[str, Any]:
    good: list[str] = []
    bad: list[str] = []
    wrong_class = []
    for part in progress_bar(parts, "judging reviewed parts"):
        images = [inspector.look_at(Frame.read(picture.path), picture.name).image for picture in part]
        if failed := [image.reason for image in images if image.score is None]:
            raise UserError(failed[0])
        is_good = all(
            picture.review.decision == "good" or inspector.is_good_class(picture.review.label or "") for picture in part
        )
        (good if is_good else bad).append(judge_part(list(map(photograph_of, images)), expected=1).verdict)
        wrong_class += [
            image.label not in picture.labels
            for picture, image in zip(part, images, strict=True)
            if picture.labels and picture.can_teach
        ]
    return {
        "bad_passed": rate(bad.count(OK), len(bad)),
        "good_stopped": rate(len(good) - good.count(OK), len(good)),
        "good_rejected": rate(good.count(NG), len(good)),
        "to_review": rate((good + bad).count(REVIEW), len(parts)),
        "wrong_class": rate(sum(wrong_class), len(wrong_class)),
    }


def _headline(metrics: dict[str, Any]) -> str:
    return (
        f"On {metrics['parts']} reviewed part(s) that neither model has learnt from; "
        f"{metrics['parts_trained_on']} others are left out."
    )


def _table(metrics: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    sides = metrics[COMPARISON]
    header = ["", *(f"{side.capitalize()} model {scores['model']}" for side, scores in sides.items())]
    return header, [[title, *(describe_rate(side[key]) for side in sides.values())] for key, title in _MEASURES.items()]
