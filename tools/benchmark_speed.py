#!/usr/bin/env python
"""Every speed target, each as a ratio to its baseline, side by side in one run. Run nothing else meanwhile."""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # the baseline is the tests' oracle

from cwcn.core.console import guarded
from cwcn.core.reporting.report import text_table
from tools.speed import frames, layers, products, service

PARTS = ("layer", "network", "detector", "classifier", "frame", "service", "service-memory", "history")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--detector", nargs=2, type=Path, metavar=("RUN", "IMAGES"), help="a cwcn run and a folder")
    parser.add_argument(
        "--classifier", nargs=2, type=Path, metavar=("RUN", "IMAGES"), help="a tpl-quality run and a folder"
    )
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        if "layer" in options.parts:
            rows += layers.time_layer()
        if "network" in options.parts:
            rows += layers.time_network()
        if "detector" in options.parts and options.detector:
            rows += products.time_detector(options.detector[0], options.detector[1], Path(scratch))
        if "classifier" in options.parts and options.classifier:
            rows += products.time_classifier(options.classifier[0], options.classifier[1], Path(scratch))
        if "frame" in options.parts:
            rows += frames.time_frames(Path(scratch))
        if options.detector and {"service", "service-memory", "history"} & set(options.parts):
            model, images = service.exported(options.detector[0], Path(scratch)), options.detector[1]
            if "service" in options.parts:
                rows += service.time_service(model, images, Path(scratch))
            if "service-memory" in options.parts:
                rows += service.measure_memory(model, images, Path(scratch))
            if "history" in options.parts:
                rows += service.time_history(model, Path(scratch))
    print(text_table(["Measure", "Baseline", "cwcn", "Result", "Target"], rows))


if __name__ == "__main__":
    sys.exit(guarded(main))
