"""Opening a classifier for prediction. An exported file needs neither torch nor Detectron2."""

from cwcn.core.io.files import PathLike
from cwcn.core.runs.folder import Run
from cwcn.core.runtime.loading import ModelKind, Origin

from .deploy.grader import TASK, Grader, GraderSettings


def _from_run(run: Run, settings: GraderSettings, origin: Origin) -> Grader:
    from .networks import build_grader, load_model

    return build_grader(load_model(run)[1], settings, origin)


GRADER = ModelKind(TASK, GraderSettings, Grader, _from_run)


def load(model: PathLike) -> Grader:
    """Load a run folder or an exported file."""
    return GRADER.load(model)
