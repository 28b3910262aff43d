"""How a station is set up. Light enough for a quick --help."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from ..core.command_line import Parser, named, whole_number
from ..core.errors import require
from ..core.io.files import PathLike
from ..core.limits import above, check_limits, list_of, whole

TOKEN_VARIABLE = "CWCN_TOKEN"
_SHORTEST_TOKEN = 16
_LIMITS = {
    "port": whole(0, 65535),
    "max_body_mb": above(0),
    "queue": whole(1),
    "keep_ok": whole(0),
    "keep_gb": above(0),
    "shifts": list_of(whole(0, 23), 1),
}


@dataclass(frozen=True)
class Options:
    out: PathLike
    host: str = "127.0.0.1"
    port: int = 8470
    watch: PathLike | None = None
    models: PathLike | None = None
    max_body_mb: float = 64
    queue: int = 32
    keep_ok: int = 20
    keep_gb: float = 10
    shifts: Sequence[int] = (6, 14, 22)
    # Not an argument of the command, where every user of the machine could read it.
    token: str = field(default_factory=lambda: os.environ.get(TOKEN_VARIABLE, ""), repr=False)

    def __post_init__(self) -> None:
        check_limits(vars(self), _LIMITS)
        is_fit = len(self.token) >= _SHORTEST_TOKEN and all("!" <= letter <= "~" for letter in self.token)
        require(
            is_fit or not self.token,
            f"{TOKEN_VARIABLE} must have at least {_SHORTEST_TOKEN} ASCII characters, and no spaces",
        )


def add_station_options(command: Parser) -> None:
    def add(name: str, metavar: str, what: str, **more: Any) -> None:
        default = getattr(Options, name.replace("-", "_"))
        shown = " ".join(map(str, default)) if isinstance(default, tuple) else default
        what += "" if default is None else f"; default: {shown}"
        command.add_argument(f"--{name}", metavar=metavar, default=default, help=what, **more)

    command.add_argument("model", metavar="MODEL", help="a run folder or an exported .onnx file")
    command.add_argument("--out", metavar="DIR", required=True, help="the record's folder; an earlier record goes on")
    add("port", "N", "0 takes any free one", type=whole_number(0))
    add("host", "ADDRESS", f"any but loopback needs a token in {TOKEN_VARIABLE}")
    add("watch", "FOLDER", "also judge the images that are in this folder, and those that arrive")
    add("models", "DIR", "the folder of models that can be switched to; default: the one that holds MODEL")
    add("max-body-mb", "MB", "the largest request", type=float)
    add("queue", "N", "the most requests that may wait for a verdict", type=whole_number(1))
    add("keep-ok", "N", "keep the pictures of one OK part in N, or of none with 0", type=whole_number(0))
    add("keep-gb", "GB", "the cap on kept pictures; reviewed ones are never deleted", type=float)
    add("shifts", "HOUR", "the hours at which shifts begin", type=whole_number(0), nargs="+")


def station_arguments(options: argparse.Namespace) -> dict[str, Any]:
    return named(options, *(each.name for each in fields(Options) if each.name != "token"))


def add_comparison_option(command: Parser) -> None:
    what = "where the data is a station's folder: the model to compare with; default: the one that ran there last"
    command.add_argument("--against", metavar="MODEL", help=what)
