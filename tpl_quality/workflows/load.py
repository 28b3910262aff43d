"""Opening a model for prediction. An exported file needs neither torch nor Detectron2."""

from pathlib import Path
from typing import Any

from cwcn.core.errors import explaining_missing_packages
from cwcn.core.io.files import PathLike
from cwcn.core.runs.folder import Run, read_settings
from cwcn.core.runtime.onnx_networks import open_export

from ..deploy.grader import Grader, GraderSettings

TASK = "quality"


def open_model(model: PathLike) -> tuple[Grader, dict[str, Any]]:
    """The grader, and the run's manifest or the exported file's header."""
    if Path(model).suffix.lower() == ".onnx":
        network, header = open_export(Path(model), TASK)
        return Grader(network, read_settings(GraderSettings, header, model)), header
    run = Run.open(model, TASK)
    with explaining_missing_packages():
        from ..training.builders import build_grader, load_model

    return build_grader(load_model(run)[1], read_settings(GraderSettings, run.manifest, model)), run.manifest


def load(model: PathLike) -> Grader:
    """Load a run folder or an exported file."""
    return open_model(model)[0]
