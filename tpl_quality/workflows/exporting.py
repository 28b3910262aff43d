"""Exporting a run as one ONNX file, which is checked against the run before it is written."""

from pathlib import Path

import numpy as np

from cwcn.core.errors import require
from cwcn.core.files import PathLike, write_file
from cwcn.core.onnx_export import claim_export, trace
from cwcn.core.onnx_runtime import OnnxNetwork
from cwcn.core.runs import Run, read_settings

from ..data.sample import REHEARSAL, bounded, unpack
from ..grader import GraderSettings
from ..modeling.classifier import GradingNetwork
from ..passes import run_network
from .building import build_grader, load_model
from .loading import TASK

TOLERANCE = 5e-3


def export(run: PathLike, *, out: PathLike, overwrite: bool = False) -> Path:
    """Write `out`, or raise if it differs from the run on images of every class. The file holds no images."""
    path, source = claim_export(out, overwrite), Run.open(run, TASK)
    settings, model = read_settings(GraderSettings, source.manifest, run), load_model(source)[1]
    examples = bounded(unpack(source.file(REHEARSAL)), 5, seed=0)
    expected = run_network(build_grader(model, settings).network, settings, examples)
    example = np.zeros((1, settings.size, settings.size, 3), np.float32)
    content = trace(GradingNetwork(model), example, {0: "images"}, ("logits", "distances"), source)
    actual = run_network(OnnxNetwork(content, path), settings, examples)
    require(
        all(np.allclose(a, b, TOLERANCE, TOLERANCE) for a, b in zip(actual, expected, strict=True)),
        "the exported model's outputs differ from the run's, so nothing was written; predict with the run folder",
    )
    write_file(path, content)
    return path
