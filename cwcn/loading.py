"""Opening a detector for prediction. An exported file needs neither torch nor Detectron2."""

from dataclasses import replace

from .core.io.files import PathLike
from .core.runs.folder import Run
from .core.runtime.loading import ModelKind, Origin
from .deploy.detector import Detector
from .deploy.rules_file import RulesLike, read_rules
from .deploy.settings import TASK, DetectorSettings


def _from_run(run: Run, settings: DetectorSettings, origin: Origin) -> Detector:
    from .networks import as_detector, load_modules

    return as_detector(load_modules(run, settings), settings, origin)


DETECTOR = ModelKind(TASK, DetectorSettings, Detector, _from_run)


def load(model: PathLike, *, flips: bool = False, rules: RulesLike | None = None) -> Detector:
    """Load a run folder or an exported file.

    `flips` also predicts on the three mirror images. `rules`, a file or its keys, take the place of the stored ones.
    """
    wanted = None if rules is None else read_rules(rules)  # first, since it is quicker to refuse
    detector = DETECTOR.load(model)
    settings = detector.settings.with_rules(wanted)
    if flips and not settings.flips:
        # Four looks raise the scores, so thresholds that were calibrated on one no longer hold.
        settings = replace(settings, flips=True, calibrated=False)
    return detector.under(settings)
