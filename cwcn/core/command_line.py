"""What the two commands share: parsing, and their common options. Light enough for a quick --help."""

import argparse
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from .. import __version__
from .console import EXIT_UNREADABLE, describe_counts, guarded
from .errors import UserError

_KEY = re.compile(r"[A-Z_]+(\.[A-Z0-9_]+)+")
_END_OF_LIST = "--key-value"  # a hidden flag that does nothing


def is_setting(word: str) -> bool:
    return word in ("SEED", "OUTPUT_DIR") or bool(_KEY.fullmatch(word))


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see `{self.prog} --help`")

    def parse_command(self, words: Sequence[str]) -> argparse.Namespace:
        """KEY VALUE overrides may stand before or after any option, even one that takes a list, as --seeds does."""
        takes_overrides = self.get_default("overrides") is not None
        marked: list[str] = []
        for word in words:
            if takes_overrides and is_setting(word) and marked and not marked[-1].startswith("--"):
                marked.append(_END_OF_LIST)
            marked.append(word)
        return self.parse_intermixed_args(marked)


class Commands:
    """A program with subcommands. Each handler takes its parsed options and may return an exit status."""

    def __init__(self, program: str, description: str) -> None:
        self.parser = Parser(program, description=description)
        self.parser.add_argument("--version", action="version", version=f"{program} {__version__}")
        self._choices = self.parser.add_subparsers(metavar="COMMAND")

    def add(self, name: str, handler: Callable[[argparse.Namespace], int | None], summary: str) -> Parser:
        command = self._choices.add_parser(name, help=summary, description=summary)
        command.set_defaults(handler=handler)
        return command

    def run(self, arguments: Sequence[str] | None) -> int:
        given = list(sys.argv[1:] if arguments is None else arguments)
        command = self._choices.choices.get(given[0]) if given else None

        def dispatch() -> int | None:
            if command:
                options = command.parse_command(given[1:])
                return options.handler(options)
            self.parser.parse_args(given)
            self.parser.print_help()
            return 0

        return guarded(dispatch, resumable=command is not None and command.get_default("resume") is not None)


def add_output(command: Parser, metavar: str, what: str, default: str | None = None) -> None:
    command.add_argument("--out", metavar=metavar, required=default is None, default=default, help=what)
    command.add_argument("--overwrite", action="store_true", help="replace what an earlier command wrote there")


def add_training_options(command: Parser) -> None:
    add_output(command, "RUN", "the run folder to write")
    command.add_argument("--recipe", default="default", metavar="NAME", help="a shipped recipe or a YAML file")
    command.add_argument("--seed", type=whole_number(0), metavar="N", help="default: 0")
    command.add_argument("--resume", action="store_true", help="go on with an interrupted run")
    add_overrides(command)


def add_overrides(command: Parser) -> None:
    command.add_argument("overrides", nargs="*", default=[], metavar="KEY VALUE", help="such as SOLVER.MAX_ITER 500")
    command.add_argument(_END_OF_LIST, action="store_true", help=argparse.SUPPRESS)


def add_export_options(command: Parser) -> None:
    command.add_argument("run", metavar="RUN")
    add_output(command, "FILE.onnx", "the file to write")
    command.add_argument("--exact", action="store_true", help="always run in float32, at about half the speed")


def add_prediction_options(command: Parser, what: str) -> None:
    command.add_argument("model", metavar="MODEL", help="a run folder or an exported .onnx file")
    command.add_argument("paths", nargs="+", metavar="PATH", help="images, videos or folders")
    add_output(command, "DIR", what)
    command.add_argument(
        "--watch",
        type=float,
        nargs="?",
        const=float("inf"),
        metavar="SECONDS",
        help="go on with images that arrive in the folders, until Ctrl-C or until none has come for SECONDS",
    )


def finish_predicting(counts: Mapping[str, int], table: str) -> int:
    print(f"{sum(counts.values())} image(s): {describe_counts(counts)}. See {table}")
    return EXIT_UNREADABLE if counts.get("ERROR") else 0


def named(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names}


def training_arguments(options: argparse.Namespace) -> dict[str, Any]:
    return named(options, "out", "recipe", "seed", "resume", "overwrite", "overrides")


def whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least}, got {text!r}")
        return int(text)

    return parse
