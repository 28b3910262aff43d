"""Opening a detector for prediction. An exported file needs neither torch nor Detectron2."""

from .core.io.files import PathLike
from .core.runs.folder import Run
from .core.runtime.loading import ModelKind, Origin
from .deploy.detector import Detector
from .deploy.settings import TASK, DetectorSettings


def _from_run(run: Run, settings: DetectorSettings, origin: Origin) -> Detector:
    from .modeling.inference import simplify_for_inference
    from .networks import build_detector, load_model

    return build_detector(simplify_for_inference(load_model(run)[1]), settings, origin)


DETECTOR = ModelKind(TASK, DetectorSettings, Detector, _from_run)


def load(model: PathLike, *, flips: bool = False) -> Detector:
    """Load a run folder or an exported file. `flips` also predicts on the three mirror images."""
    detector = DETECTOR.load(model)
    if not flips or detector.settings.flips:
        return detector
    # Four looks raise the scores, so thresholds that were calibrated on one no longer hold.
    return detector.with_settings(flips=True, calibrated=False)
