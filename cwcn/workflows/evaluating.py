"""Scoring a model on labelled data, and setting its thresholds there."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..core.console import note
from ..core.errors import require
from ..core.files import PathLike, claim_outputs, write_file, write_json
from ..core.run_writer import RunWriter
from ..core.runs import METRICS, REPORT, Run, refuse_shared_images
from ..data.reading import read_dataset, read_good
from ..data.records import Dataset
from ..deploy.detector import Detector
from ..evaluation.assessment import Assessment
from ..evaluation.coco import coco_results
from ..evaluation.operating_point import choose_thresholds, score_parts, shortfalls
from .loading import TASK, open_model, with_flips

RESULTS = "coco_results.json"
DEFAULT_RATE = 0.05


def evaluate(
    model: PathLike,
    data: PathLike | Dataset,
    *,
    images: PathLike | None = None,
    good: PathLike | None = None,
    out: PathLike | None = None,
    flips: bool = False,
    allow_training_images: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a run folder or an exported file. With `out`, also write the metrics, the COCO results and a report."""
    folder = claim_outputs(out, (METRICS, RESULTS, REPORT), overwrite) if out else None
    dataset = data if isinstance(data, Dataset) else read_dataset(data, images, good, "test")
    detector, header = open_model(model)
    check_held_out(dataset, detector.settings.classes, [] if allow_training_images else header["training_images"])
    assessment = Assessment.of(with_flips(detector, flips), dataset)
    if folder:
        write_json(folder / RESULTS, coco_results(dataset, assessment.predictions), indent=None)
        write_file(folder / REPORT, assessment.report(f"{model} on {dataset.source}").html())
        write_json(folder / METRICS, assessment.metrics)
    return assessment.metrics


def part_marks(dataset: Dataset) -> list[str]:
    """What a run remembers of its images' physical parts, beside their pixel digests."""
    return [record.part_key for record in dataset.records if record.part]


def check_held_out(dataset: Dataset, classes: Sequence[str], trained: Iterable[str]) -> None:
    dataset.problems.tell_warnings()
    trained = set(trained)
    refuse_shared_images(trained, ((record.path, record.facts.digest) for record in dataset.records))
    shared = sorted(trained.intersection(part_marks(dataset)))
    if shared:  # not an error: two data sets may well number their parts alike
        note(f"warning: {len(shared)} part name(s) also occur in the training data, such as {shared[0]}")
    require(
        not dataset.classes or set(dataset.classes) & set(classes),
        f"{dataset.source} has the classes {', '.join(dataset.classes)}, and the model {', '.join(classes)}; "
        "classes are matched by name",
    )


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
