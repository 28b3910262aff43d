"""Talking to the user: notes, progress bars, one-line errors and exit statuses."""

import io
import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from .errors import UserError, explaining_missing_packages

EXIT_UNREADABLE = 1  # the command finished, but some images could not be read
EXIT_ERROR = 2
EXIT_INTERRUPTED = 130


def progress_bar(items: Iterable[Any] | None, label: str, **options: Any) -> Any:
    from tqdm import tqdm

    live = sys.stderr.isatty()  # in a log file, a line now and then is enough
    return tqdm(items, label, leave=False, mininterval=0.2 if live else 30, delay=1 if live else 30, **options)


def note(message: str) -> None:
    """Tell the user something that is not the command's result."""
    with suppress(OSError):  # the terminal may have closed, and the results still have to be written
        print(message, file=sys.stderr)


def guarded(action: Callable[[], int | None], resumable: bool = False) -> int:
    """Run `action`, and turn what the user can put right into a message and an exit status."""
    logging.raiseExceptions = False  # a full disk must not print a traceback for each log line
    if threading.current_thread() is threading.main_thread():
        _stop_cleanly_on_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with explaining_missing_packages():
            return action() or 0
    except UserError as error:
        note(f"error: {error}")
    except OSError as error:
        note(f"error: {error.strerror or error}" + (f": {error.filename}" if error.filename else ""))
    except MemoryError:
        note("error: out of memory")
    except KeyboardInterrupt:
        note("interrupted" + "; the same command with --resume goes on from the last checkpoint" * resumable)
        return EXIT_INTERRUPTED
    return EXIT_ERROR


def _stop_cleanly_on_signals() -> None:
    """A service that is stopped, or whose terminal closes, ends as it does on Ctrl-C. nohup keeps its effect."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), signal.default_int_handler)


def describe_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items())) or "none came"
