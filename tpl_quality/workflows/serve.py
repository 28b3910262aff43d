"""A station that runs a grader."""

from typing import Any

from cwcn.core.io.files import PathLike
from cwcn.station.options import Options
from cwcn.station.server import run_station

from ..inspector import open_inspector


def serve(model: PathLike, *, out: PathLike, **options: Any) -> None:
    """Answer requests until Ctrl-C, with the record in `out`. `options` are the command's, and `token`."""
    run_station(open_inspector, model, None, Options(out, **options))
