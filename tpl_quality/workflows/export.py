"""Exporting a run as one ONNX file, which is checked against the run before it is written."""

from pathlib import Path

import numpy as np

from cwcn.core.console import note
from cwcn.core.errors import require
from cwcn.core.io.files import PathLike
from cwcn.core.runs.folder import Run, read_settings
from cwcn.core.runtime.export import claim_export, trace, write_export
from cwcn.core.runtime.onnx_networks import OnnxNetwork, OpenVinoNetwork

from ..data.sample import REHEARSAL, bounded, unpack
from ..deploy.batches import run_network
from ..deploy.grader import GraderSettings, softmax
from ..modeling.classifier import GradingNetwork
from ..training.builders import build_grader, load_model
from .load import TASK

TOLERANCE = 5e-3
FAST_TOLERANCE = 0.08  # on a probability


def export(run: PathLike, *, out: PathLike, exact: bool = False, overwrite: bool = False) -> Path:
    """Write `out`, or raise if it differs from the run on images of every class. The file holds no images.

    With `exact`, the file always runs in float32, at about half the speed.
    """
    path, source = claim_export(out, overwrite), Run.open(run, TASK)
    settings, model = read_settings(GraderSettings, source.manifest, run), load_model(source)[1]
    examples = bounded(unpack(source.file(REHEARSAL)), 5, seed=0)
    expected = run_network(build_grader(model, settings).network, settings, examples)
    example = np.zeros((1, settings.size, settings.size, 3), np.float32)
    graph = trace(GradingNetwork(model), example, {0: "images"}, ("logits", "distances"))
    actual = run_network(OnnxNetwork(graph, path), settings, examples)
    require(
        all(np.allclose(a, b, TOLERANCE, TOLERANCE) for a, b in zip(actual, expected, strict=True)),
        "the exported model's outputs differ from the run's, so nothing was written",
    )
    if not exact:
        logits = np.stack([run_network(OpenVinoNetwork(graph), settings, examples)[0], expected[0]])
        if np.ptp(softmax(logits / settings.temperature), axis=0).max() > FAST_TOLERANCE:
            note("This model's probabilities move too much in bf16, so the file will run in float32.")
            exact = True
    return write_export(path, graph, source, fast=not exact)
