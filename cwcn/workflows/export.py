"""Exporting a run as one ONNX file, which is checked against the run before it is written."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.io.files import PathLike
from ..core.io.images import find_images, read_image, rescale, to_rgb, white_level_for
from ..core.policy import Network
from ..core.runs.folder import Run
from ..core.runs.header import read_settings
from ..core.runtime.export import Exportable, export_run
from ..data.synthetic import CLASSES, draw_chip
from ..deploy.boxes import iou
from ..deploy.detector import Detector, pad_to_grid
from ..deploy.settings import TASK, DetectorSettings
from ..deploy.verdicts import Prediction
from ..modeling import OneStageDetector
from ..modeling.inference import CandidateNetwork, simplify_for_inference
from ..networks import build_detector, load_model


class Tolerance(NamedTuple):
    score: float
    overlap: float  # the least IoU of two boxes that count as the same
    agreement: float  # the least share of boxes that have a twin; near ties may fall either way in NMS


EXACT, FAST = Tolerance(0.002, 0.95, 0.9), Tolerance(0.05, 0.7, 0.7)
COMPARED_BOXES, MOST_CHECK_IMAGES = 20, 20


def export(
    run: PathLike, *, out: PathLike, exact: bool = False, check_images: Sequence[PathLike] = (), overwrite: bool = False
) -> Path:
    """Write `out`, or raise if its detections differ from the run's on drawn images and on `check_images`.

    With `exact`, the file always runs in float32, at about half the speed.
    """
    return export_run(run, TASK, partial(_describe, check_images=check_images), out, exact, overwrite)


def _describe(run: Run, check_images: Sequence[PathLike]) -> Exportable:
    settings = read_settings(DetectorSettings, run.manifest, run.folder)
    images, model = list(_images(settings, check_images)), load_model(run)[1]
    unscaled = replace(settings, scale=1.0, flips=False, least_score=0.0)
    expected = list(map(build_detector(model, unscaled).predict, images))

    def agrees(network: Network, exactly: bool) -> bool:
        actual = map(Detector(network, unscaled).predict, images)
        return all(map(partial(_match, tolerance=EXACT if exactly else FAST), expected, actual))

    module = CandidateNetwork(simplify_for_inference(model), unscaled.score_floor)
    # OpenVINO loses Faster R-CNN's detections when the input size varies.
    suits_openvino = isinstance(model, OneStageDetector)
    return Exportable(module, pad_to_grid(images[2]), {0: "height", 1: "width"}, agrees, suits_openvino)


def _images(settings: DetectorSettings, own: Sequence[PathLike]) -> Iterator[np.ndarray]:
    """At the model's scale. The first leaves few proposals, and the last drawn one is as wide as a tile."""
    rng = np.random.default_rng(0)
    for count, size in ((0, (64, 32)), (0, (160, 128)), (1, (250, 190)), (4, (1000, 200))):
        yield draw_chip(CLASSES * count, "normal", rng, size)[0]
    for file in find_images(own)[:MOST_CHECK_IMAGES]:
        pixels = read_image(file)
        white_level = white_level_for(pixels, settings.white_level, file)
        yield to_rgb(rescale(pixels, settings.scale), white_level).round().astype(np.uint8)


def _match(first: Prediction, second: Prediction, tolerance: Tolerance) -> bool:
    agreement = min(_agreement(first, second, tolerance), _agreement(second, first, tolerance))
    return agreement >= tolerance.agreement and abs(first.score - second.score) <= tolerance.score


def _agreement(first: Prediction, second: Prediction, tolerance: Tolerance) -> float:
    """The share of the first's best boxes that the second has too. Boxes that score within the noise do not count."""
    boxes = np.array([detection.box for detection in second.candidates]).reshape(-1, 4)
    matched = [
        any(
            a.label == b.label and abs(a.score - b.score) <= tolerance.score and overlap >= tolerance.overlap
            for b, overlap in zip(second.candidates, iou(np.array([a.box]), boxes)[0], strict=True)
        )
        for a in first.candidates[:COMPARED_BOXES]
        if a.score > 2 * tolerance.score
    ]
    return float(np.mean(matched)) if matched else 1.0
