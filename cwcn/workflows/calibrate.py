"""Setting a run's verdict thresholds on held-out parts."""

from dataclasses import asdict, replace
from pathlib import Path

from ..core.errors import require
from ..core.io.files import PathLike
from ..core.runs.folder import Run
from ..core.runs.writer import RunWriter
from ..data.reading import read_dataset, read_good
from ..deploy.detector import Detector
from ..evaluation.assessment import Assessment
from ..evaluation.held_out import check_held_out
from ..evaluation.operating_point import choose_thresholds, score_parts, shortfalls
from .evaluate import RESULTS
from .load import TASK, open_model

DEFAULT_RATE = 0.05


def calibrate(
    run: PathLike,
    data: PathLike | None = None,
    *,
    out: PathLike,
    images: PathLike | None = None,
    good: PathLike | None = None,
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
    data = dataset.source
    detector = open_model(run)[0]
    check_held_out(dataset, source.classes, source.manifest["training_images"])
    has_bad, has_good = (len(kind) > 0 for kind in score_parts(dataset.records, [0.0] * len(dataset.records)))
    if miss_rate is None and false_reject_rate is None:
        miss_rate, false_reject_rate = DEFAULT_RATE if has_bad else None, DEFAULT_RATE if has_good else None
    require(
        has_bad or miss_rate is None,
        f"the miss rate is unknown, since {data} holds no bad parts; use --false-reject-rate",
    )
    require(has_good or false_reject_rate is None, f"{data} holds no good parts; add --good DIR, or use --miss-rate")
    with RunWriter(out, TASK, source.manifest["settings"], overwrite=overwrite, source=source.folder) as writer:
        before = Assessment.of(detector, dataset)
        review, ng = choose_thresholds(before.parts, miss_rate, false_reject_rate)
        remarks = shortfalls(before.parts, miss_rate, false_reject_rate)
        if not has_good:  # with nothing to set it by, the NG threshold only ever moves up
            ng = max(ng, detector.settings.ng_threshold)
        if not has_bad:  # and a few good parts are no reason to pass more
            review = min(review, detector.settings.review_threshold)
        digests = sorted({record.facts.digest for record in dataset.records})
        settings = replace(
            detector.settings, review_threshold=review, ng_threshold=ng, calibrated=True, calibration_images=digests
        )
        judge = Detector(detector.network, settings).judge
        predictions = [judge(old.candidates, old.width, old.height) for old in before.predictions]
        after = Assessment(dataset, settings, predictions, before.seconds)
        remarks.insert(0, f"OK below a score of {review:.3f}, NG from {ng:.3f}.")
        wanted_rates = {"miss_rate": miss_rate, "false_reject_rate": false_reject_rate, "remarks": remarks}
        return writer.finish(
            asdict(settings),
            {name: source.file(name) for name in source.manifest["files"] if name != RESULTS},
            source.manifest["training_images"],
            {**after.metrics, "calibration": wanted_rates},
            after.report(f"{out}, calibrated on {data}", *remarks).html(),
        )
