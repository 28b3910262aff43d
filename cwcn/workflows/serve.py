"""A station that runs a detector."""

from typing import Any

from ..core.io.files import PathLike
from ..inspector import open_inspector
from ..station.options import Options
from ..station.server import run_station


def serve(model: PathLike, *, out: PathLike, rules: PathLike | None = None, **options: Any) -> None:
    """Answer requests until Ctrl-C, with the record in `out`. `options` are the command's, and `token`."""
    run_station(open_inspector, model, rules, Options(out, **options))
