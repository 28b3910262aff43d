"""Exporting a run as one ONNX file, which is checked against the run before it is written."""

from pathlib import Path

import numpy as np

from cwcn.core.io.files import PathLike
from cwcn.core.policy import MAIN, Networks
from cwcn.core.runs.folder import Run
from cwcn.core.runs.header import read_settings
from cwcn.core.runtime.export import Exportable, Traceable, export_run
from cwcn.core.runtime.torch_network import TorchNetwork

from ..data.sample import REHEARSAL, bounded, unpack
from ..deploy.batches import run_network
from ..deploy.grader import TASK, GraderSettings, softmax
from ..modeling.grading import GradingNetwork
from ..networks import load_model

TOLERANCE = 5e-3
FAST_TOLERANCE = 0.08  # on a probability, and on a distance as a share of its limit


def export(run: PathLike, *, out: PathLike, exact: bool = False, overwrite: bool = False) -> Path:
    """Write `out`, or raise if it differs from the run on images of every class. The file holds no images.

    With `exact`, the file always runs in float32, at about half the speed.
    """
    return export_run(run, TASK, _describe, out, exact, overwrite)


def _describe(run: Run) -> Exportable:
    settings, module = read_settings(GraderSettings, run.manifest, run.folder), GradingNetwork(load_model(run)[1])
    examples = bounded(unpack(run.file(REHEARSAL)), 5, seed=0)
    expected = run_network(TorchNetwork(module), settings, examples)

    def agrees(networks: Networks, exactly: bool) -> bool:
        actual = run_network(networks[MAIN], settings, examples)
        if exactly:
            return all(
                np.allclose(actual[name], expected[name], TOLERANCE, TOLERANCE) for name in ("logits", "distances")
            )
        ours, theirs = (softmax(outputs["logits"] / settings.temperature) for outputs in (actual, expected))
        moved = np.abs(actual["distances"] - expected["distances"]) / settings.usual_distance
        return bool(max(np.abs(ours - theirs).max(), moved.max()) <= FAST_TOLERANCE)

    example = np.zeros((1, settings.size, settings.size, 3), np.float32)
    return Exportable(settings, {MAIN: Traceable(module, example, {0: "images"})}, agrees)
