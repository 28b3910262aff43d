"""Opening a model for prediction. An exported file needs neither torch nor Detectron2."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.io.files import PathLike
from ..core.runs.folder import Run, read_settings
from ..core.runtime.onnx_networks import open_export
from ..deploy.detector import Detector, DetectorSettings

TASK = "detection"


def open_model(model: PathLike) -> tuple[Detector, dict[str, Any]]:
    """The detector, and the run's manifest or the exported file's header."""
    path = Path(model)
    if path.suffix.lower() == ".onnx":
        network, header = open_export(path, TASK)
        return Detector(network, read_settings(DetectorSettings, header, path)), header
    run = Run.open(path, TASK)
    settings = read_settings(DetectorSettings, run.manifest, path)
    from ..modeling.inference import simplify_for_inference
    from ..training.builders import build_detector, load_model

    return build_detector(simplify_for_inference(load_model(run)[1]), settings), run.manifest


def load(model: PathLike, *, flips: bool = False) -> Detector:
    """Load a run folder or an exported file. `flips` also predicts on the three mirror images."""
    return with_flips(open_model(model)[0], flips)


def with_flips(detector: Detector, flips: bool) -> Detector:
    if not flips or detector.settings.flips:
        return detector
    # Four looks raise the scores, so thresholds that were calibrated on one no longer hold.
    return Detector(detector.network, replace(detector.settings, flips=True, calibrated=False))
