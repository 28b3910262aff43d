"""Exporting a run as one ONNX file, which is checked against the run before it is written."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.errors import require
from ..core.files import PathLike, write_file
from ..core.images import find_images, read_image, rescale, to_rgb, white_level_for
from ..core.onnx_export import claim_export, trace
from ..core.onnx_runtime import OnnxNetwork
from ..core.runs import Run, read_settings
from ..data.synthetic import CLASSES, draw_chip
from ..deploy.detector import Detector, DetectorSettings, Prediction, pad_to_grid
from ..modeling.inference import CandidateNetwork, simplify_for_inference
from .building import build_detector, load_model
from .loading import TASK

SCORE_TOLERANCE, BOX_TOLERANCE = 2e-3, 1.0  # the second in pixels at the model's scale
COMPARED_BOXES = 20
LEAST_AGREEMENT = 0.9  # among many boxes, near ties may fall either way in NMS


def export(run: PathLike, *, out: PathLike, check_images: Sequence[PathLike] = (), overwrite: bool = False) -> Path:
    """Write `out`, or raise if its detections differ from the run's on drawn images and on `check_images`."""
    path, source = claim_export(out, overwrite), Run.open(run, TASK)
    settings = read_settings(DetectorSettings, source.manifest, run)
    rng = np.random.default_rng(0)
    images = [
        draw_chip(CLASSES * count, "normal", rng, size)[0]
        for count, size in ((0, (160, 128)), (1, (250, 190)), (4, (520, 330)))
    ]
    for file in find_images(check_images)[:20]:
        pixels = read_image(file)
        white_level = white_level_for(pixels, settings.white_level, file)
        images.append(to_rgb(rescale(pixels, settings.scale), white_level).round().astype(np.uint8))
    network = CandidateNetwork(simplify_for_inference(load_model(source)[1]))
    content = trace(network, pad_to_grid(images[1]), {0: "height", 1: "width"}, ("boxes", "scores", "classes"), source)
    unscaled = replace(settings, scale=1.0, flips=False)
    verify(build_detector(load_model(source)[1], unscaled), Detector(OnnxNetwork(content, path), unscaled), images)
    write_file(path, content)
    return path


def verify(source: Detector, exported: Detector, images: Sequence[np.ndarray]) -> None:
    """Compare the two on each image, with score floors that leave many detections, one, and none."""
    for image in images:
        scores = [detection.score for detection in _with_floor(source, 0.0).predict(image).candidates]
        floors = [0.0, 1.0]
        if len(scores) > 1 and scores[0] - scores[1] > 2 * SCORE_TOLERANCE:
            floors.append((scores[0] + scores[1]) / 2)
        for floor in floors:
            first, second = (_with_floor(detector, floor).predict(image) for detector in (source, exported))
            require(
                min(_agreement(first, second), _agreement(second, first)) >= LEAST_AGREEMENT
                and abs(first.score - second.score) <= SCORE_TOLERANCE,
                "the exported model's detections differ from the run's, so nothing was written",
            )


def _with_floor(detector: Detector, floor: float) -> Detector:
    return Detector(detector.network, replace(detector.settings, least_score=floor))


def _agreement(first: Prediction, second: Prediction) -> float:
    """The share of the first's best boxes that the second has too."""
    matched = [
        any(
            a.label == b.label
            and abs(a.score - b.score) <= SCORE_TOLERANCE
            and np.abs(np.subtract(a.box, b.box)).max() <= BOX_TOLERANCE
            for b in second.candidates
        )
        for a in first.candidates[:COMPARED_BOXES]
    ]
    return float(np.mean(matched)) if matched else 1.0
