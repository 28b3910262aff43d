#!/usr/bin/env python
"""Train or evaluate any recipe of either package, with Detectron2's usual flags."""

import argparse
import sys
from pathlib import Path

from cwcn.core.console import guarded
from cwcn.core.errors import require


def run(options: argparse.Namespace) -> None:
    from cwcn.core.engine.config import as_mapping, read_config_file

    path = Path(options.config_file)
    if any(key.startswith("QUALITY.") for key in read_config_file(path)):
        from tpl_quality.workflows.launching import run_config
    else:
        from cwcn.workflows.launching import run_config
    flags = {"eval_only": options.eval_only, "resume": options.resume, "overwrite": options.overwrite}
    run_config(path, as_mapping(options.opts), **flags)


def run_in_worker(options: argparse.Namespace) -> None:
    if status := guarded(lambda: run(options), resumable=True):
        sys.exit(status)


def main() -> None:
    from cwcn.core.engine.compat import launch, train_net_parser
    from cwcn.core.engine.config import as_mapping, read_config_file

    options = train_net_parser().parse_args()
    require(options.config_file, "give a recipe with --config-file, such as configs/detection/default.yaml")
    settings = read_config_file(Path(options.config_file)) | as_mapping(options.opts)
    launch(run_in_worker, options, settings.get("MODEL.DEVICE", "auto"))


if __name__ == "__main__":
    sys.exit(guarded(main, resumable=True))
