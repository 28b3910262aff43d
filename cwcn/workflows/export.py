"""Exporting a run as one ONNX file, which is checked against the run before it is written."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.console import note
from ..core.errors import require
from ..core.io.files import PathLike
from ..core.io.images import find_images, read_image, rescale, to_rgb, white_level_for
from ..core.runs.folder import Run, read_settings
from ..core.runtime.export import claim_export, trace, write_export
from ..core.runtime.onnx_networks import OnnxNetwork, OpenVinoNetwork
from ..data.synthetic import CLASSES, draw_chip
from ..deploy.boxes import iou
from ..deploy.detector import Detector, DetectorSettings, Prediction, pad_to_grid
from ..modeling import OneStageDetector
from ..modeling.inference import CandidateNetwork, simplify_for_inference
from ..training.builders import build_detector, load_model
from .load import TASK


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
    path, source = claim_export(out, overwrite), Run.open(run, TASK)
    settings = read_settings(DetectorSettings, source.manifest, run)
    images, model = list(_images(settings, check_images)), simplify_for_inference(load_model(source)[1])
    graph = trace(
        CandidateNetwork(model), pad_to_grid(images[1]), {0: "height", 1: "width"}, ("boxes", "scores", "classes")
    )
    unscaled = replace(settings, scale=1.0, flips=False)
    reference = build_detector(load_model(source)[1], unscaled)
    require(
        matches(reference, Detector(OnnxNetwork(graph, path), unscaled), images, EXACT),
        "the exported model's detections differ from the run's, so nothing was written",
    )
    # OpenVINO loses Faster R-CNN's detections when the input size varies.
    fast = not exact and isinstance(model, OneStageDetector)
    if fast and not matches(reference, Detector(OpenVinoNetwork(graph), unscaled), images, FAST):
        note("This model's detections move too much in bf16, so the file will run in float32.")
        fast = False
    return write_export(path, graph, source, fast)


def _images(settings: DetectorSettings, own: Sequence[PathLike]) -> Iterator[np.ndarray]:
    """At the model's scale. The last drawn one is as wide as a tile, where rounding would show most."""
    rng = np.random.default_rng(0)
    for count, size in ((0, (160, 128)), (1, (250, 190)), (4, (1000, 200))):
        yield draw_chip(CLASSES * count, "normal", rng, size)[0]
    for file in find_images(own)[:MOST_CHECK_IMAGES]:
        pixels = read_image(file)
        white_level = white_level_for(pixels, settings.white_level, file)
        yield to_rgb(rescale(pixels, settings.scale), white_level).round().astype(np.uint8)


def matches(source: Detector, exported: Detector, images: Sequence[np.ndarray], tolerance: Tolerance) -> bool:
    """Compare the two on each image, with score floors that leave many detections, none, and one."""
    for image in images:
        scores = [detection.score for detection in _with_floor(source, 0.0).predict(image).candidates]
        floors = [0.0, 1.0]
        if len(scores) > 1 and scores[0] - scores[1] > 2 * tolerance.score:
            floors.append((scores[0] + scores[1]) / 2)
        for floor in floors:
            first, second = (_with_floor(detector, floor).predict(image) for detector in (source, exported))
            agreement = min(_agreement(first, second, tolerance), _agreement(second, first, tolerance))
            if agreement < tolerance.agreement or abs(first.score - second.score) > tolerance.score:
                return False
    return True


def _with_floor(detector: Detector, floor: float) -> Detector:
    return Detector(detector.network, replace(detector.settings, least_score=floor))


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
