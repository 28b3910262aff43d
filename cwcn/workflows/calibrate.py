"""Setting a run's verdict thresholds on held-out parts."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ..core.errors import require
from ..core.io.files import PathLike
from ..core.reporting.rates import errors_allowed
from ..core.reporting.report import REPORT
from ..core.runs.folder import Run
from ..core.runs.writer import RunContents, RunWriter
from ..data.reading import read_dataset, read_good
from ..deploy.rules_file import RulesLike
from ..deploy.settings import SCORE_STEP, TASK, DetectorSettings
from ..evaluation.assessment import Assessment
from ..evaluation.held_out import check_held_out
from ..evaluation.labelled_parts import part_truths, with_names
from ..evaluation.operating_point import PartScores, choose_thresholds, shortfalls
from ..loading import load

DEFAULT_RATE = 0.05


def calibrate(
    run: PathLike,
    data: PathLike | None = None,
    *,
    out: PathLike,
    images: PathLike | None = None,
    good: PathLike | None = None,
    rules: RulesLike | None = None,
    miss_rate: float | None = None,
    false_reject_rate: float | None = None,
    overwrite: bool = False,
) -> Run:
    """Write a copy of `run` whose thresholds meet the wanted rates on held-out parts. By default both are 5%."""
    for wanted in (miss_rate, false_reject_rate):
        require(wanted is None or 0 < wanted < 1, f"a rate lies between 0 and 1, such as 0.05 for 5%; got {wanted}")
    require(data or good, "give held-out parts: labelled DATA, or --good DIR, or both")
    source = Run.open(run, TASK)
    dataset = read_dataset(data, images, good, "val") if data else read_good(Path(good or ""))
    detector = load(run, rules=rules)
    data, dataset = dataset.source, with_names(dataset, detector.settings.acceptance)
    check_held_out(dataset, source.classes, source.manifest["training_images"])
    truths = part_truths(dataset.records, detector.settings.acceptance).values()
    has_bad, has_good = True in truths, False in truths
    if miss_rate is None and false_reject_rate is None:
        miss_rate, false_reject_rate = DEFAULT_RATE if has_bad else None, DEFAULT_RATE if has_good else None
    require(
        has_bad or miss_rate is None,
        f"the miss rate is unknown, since {data} holds no bad parts; use --false-reject-rate",
    )
    require(has_good or false_reject_rate is None, f"{data} holds no good parts; add --good DIR, or use --miss-rate")
    files = {name: source.file(name).read_bytes() for name in source.manifest["files"]}
    with RunWriter(out, TASK, source.manifest["settings"], files, [source.folder], overwrite=overwrite) as writer:
        first = Assessment.of(detector, dataset)
        before = _with_wider_picture_limits(first)
        settings = _calibrated_settings(before, miss_rate, false_reject_rate)
        after = before.under(settings)
        remarks = [f"OK below a score of {settings.review_threshold:.3f}, NG from {settings.ng_threshold:.3f}."]
        remarks += _newly_accepted(first, before) + shortfalls(before.parts.scores, miss_rate, false_reject_rate)
        wanted_rates = {"miss_rate": miss_rate, "false_reject_rate": false_reject_rate, "remarks": remarks}
        metrics = {**after.metrics, "calibration": wanted_rates}
        documents = {REPORT: after.report(f"{out}, calibrated on {data}", *remarks).html()}
        return writer.finish(
            RunContents(asdict(settings), files, source.manifest["training_images"], metrics, documents)
        )


def _with_wider_picture_limits(assessment: Assessment) -> Assessment:
    """Labelled pictures are true pictures of the product, also in a light that training did not show."""
    pictures = [prediction.findings.picture for prediction in assessment.predictions]
    limits = assessment.settings.picture_limits.widened(pictures)
    return assessment.under(replace(assessment.settings, picture=asdict(limits)))


def _newly_accepted(first: Assessment, widened: Assessment) -> list[str]:
    pairs = zip(first.dataset.records, first.predictions, widened.predictions, strict=True)
    accepted = [
        (record.path, old.picture_fault) for record, old, new in pairs if old.picture_fault and not new.picture_fault
    ]
    if not accepted:
        return []
    path, fault = accepted[0]
    return [f"The picture check now accepts {len(accepted)} pictures that it stopped, such as {path} ({fault})."]


def _calibrated_settings(
    before: Assessment, miss_rate: float | None, false_reject_rate: float | None
) -> DetectorSettings:
    old, (bad, good) = before.settings, before.parts.scores
    # Above 1, a class's own threshold has decided. Such a part is stopped whatever we choose.
    highest_good = max(good[good <= 1], default=old.review_threshold)
    scores = PartScores(bad, good.clip(max=highest_good))
    has_say = len(bad) > 0 and np.sort(bad)[errors_allowed(len(bad), miss_rate or DEFAULT_RATE)] <= 1
    review, ng = old.thresholds
    if (has_say and miss_rate) or false_reject_rate:
        review, ng = choose_thresholds(scores, miss_rate if has_say else None, false_reject_rate)
    if not has_say:  # a few good parts are no reason to pass more
        review = min(review, old.review_threshold)
    elif old.good_parts and review > (enough := max(old.review_threshold, round(highest_good + SCORE_STEP, 5))):
        review = ng = enough  # nor are a few glaring defects: the next kind may be fainter
    if not len(good):  # with nothing to set it by, the NG threshold only ever moves up
        ng = max(ng, old.ng_threshold)
    digests = sorted({record.facts.digest for record in before.dataset.records})
    return replace(
        old, review_threshold=float(review), ng_threshold=float(ng), calibrated=True, calibration_images=digests
    )
