"""Exporting a run as one ONNX file, which is checked against the run before it is written."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.console import note
from ..core.io.files import PathLike
from ..core.io.images import find_images, read_image, rescale, to_rgb, white_level_for
from ..core.policy import MAIN, Networks
from ..core.runs.folder import Run
from ..core.runs.header import read_settings
from ..core.runtime.export import Exportable, Traceable, export_run
from ..data.synthetic import CLASSES, draw_chip
from ..deploy.boxes import iou
from ..deploy.detector import Detector, pad_to_grid
from ..deploy.findings import Findings
from ..deploy.patch_grid import GOOD_PARTS
from ..deploy.rules_file import RulesLike
from ..deploy.settings import TASK, DetectorSettings
from ..modeling import OneStageDetector
from ..networks import as_detector, load_modules, load_ranges


class Tolerance(NamedTuple):
    score: float
    overlap: float  # the least IoU of two boxes that count as the same
    agreement: float  # the least share of boxes that have a twin; near ties may fall either way in NMS


EXACT, FAST = Tolerance(0.002, 0.95, 0.9), Tolerance(0.05, 0.7, 0.7)
COMPARED_BOXES, MOST_CHECK_IMAGES = 20, 20


def export(
    run: PathLike,
    *,
    out: PathLike,
    rules: RulesLike | None = None,
    exact: bool = False,
    check_images: Sequence[PathLike] = (),
    overwrite: bool = False,
) -> Path:
    """Write `out`, or raise if its findings differ from the run's on drawn images and on `check_images`.

    `rules` take the place of the run's own. With `exact`, the file always runs in float32, at about half the speed.
    """
    return export_run(run, TASK, partial(_describe, rules=rules, check_images=check_images), out, exact, overwrite)


def _describe(run: Run, rules: RulesLike | None, check_images: Sequence[PathLike]) -> Exportable:
    stored = read_settings(DetectorSettings, run.manifest, run.folder)
    settings = stored.with_rules(rules)
    if stored.calibrated and not settings.calibrated:
        note("warning: the run was calibrated under other rules, so the file counts as uncalibrated")
    unscaled = replace(settings, scale=1.0, flips=False, least_score=0.0)
    images, modules = list(_images(settings, check_images)), load_modules(run, unscaled)
    expected = [as_detector(modules, unscaled).find(image, "a check image") for image in images]

    def agrees(networks: Networks, exactly: bool) -> bool:
        actual = (Detector(networks, unscaled).find(image, "a check image") for image in images)
        return all(map(partial(_match, tolerance=EXACT if exactly else FAST), expected, actual))

    networks, suits_openvino = {}, True
    if MAIN in modules:
        networks[MAIN] = Traceable(modules[MAIN], pad_to_grid(images[2]), {0: "height", 1: "width"}, load_ranges(run))
        # OpenVINO loses Faster R-CNN's detections when the input size varies.
        suits_openvino = isinstance(modules[MAIN].model, OneStageDetector)
    if settings.patch_grid:
        networks[GOOD_PARTS] = Traceable(modules[GOOD_PARTS], next(settings.patch_grid.windows(images[2], 255)), {})
    return Exportable(settings, networks, agrees, suits_openvino)


def _images(settings: DetectorSettings, own: Sequence[PathLike]) -> Iterator[np.ndarray]:
    """At the model's scale. The first leaves few proposals, and the last drawn one is as wide as a tile."""
    rng = np.random.default_rng(0)
    for count, size in ((0, (64, 32)), (0, (160, 128)), (1, (250, 190)), (4, (1000, 200))):
        yield draw_chip(CLASSES * count, "normal", rng, size)[0]
    for file in find_images(own)[:MOST_CHECK_IMAGES]:
        pixels = read_image(file)
        white_level = white_level_for(pixels, settings.white_level, file)
        yield to_rgb(rescale(pixels, settings.scale), white_level).round().astype(np.uint8)


def _match(first: Findings, second: Findings, tolerance: Tolerance) -> bool:
    agreement = min(_agreement(first, second, tolerance), _agreement(second, first, tolerance))
    if agreement < tolerance.agreement or abs(first.best_score - second.best_score) > tolerance.score:
        return False
    if first.picture.look is not None and _moved(first.picture.look, second.picture.look) > tolerance.score:
        return False
    ours, theirs = first.patches or {}, second.patches or {}
    return all(_moved(ours[name], theirs[name]) <= tolerance.score for name in ours)


def _moved(expected: np.ndarray, actual: Any) -> float:
    """The root mean square difference, as a share of the values' own, or of 1 where they are small."""
    return float(np.sqrt(np.square(actual - expected).mean() / max(np.square(expected).mean(), 1)))


def _agreement(first: Findings, second: Findings, tolerance: Tolerance) -> float:
    """The share of the first's best boxes that the second has too. Boxes that score within the noise do not count."""
    boxes = np.array([detection.box for detection in second.boxes]).reshape(-1, 4)
    matched = [
        any(
            a.label == b.label and abs(a.score - b.score) <= tolerance.score and overlap >= tolerance.overlap
            for b, overlap in zip(second.boxes, iou(np.array([a.box]), boxes)[0], strict=True)
        )
        for a in first.boxes[:COMPARED_BOXES]
        if a.score > 2 * tolerance.score
    ]
    return float(np.mean(matched)) if matched else 1.0
