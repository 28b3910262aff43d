"""The alarms that are on. Each change goes into the record and the log."""

import threading
from contextlib import suppress

from ..core.console import note
from ..core.io.files import now
from . import drift
from .answers import Alarm
from .database import Database
from .errors import CannotRecord
from .events import add_event
from .inspector import printable

RECORDING, STORAGE, WATCH = "record", "storage", "watch"
KINDS = (RECORDING, WATCH, *drift.KINDS, STORAGE)  # the gravest first


class Alarms:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._raised: dict[str, Alarm] = {}
        self._turn = threading.Lock()

    def set(self, kind: str, message: str) -> None:
        """An empty message clears the alarm."""
        with self._turn:
            before = self._raised.get(kind)
            if message:
                self._raised[kind] = Alarm(
                    kind=kind, message=printable(message), since=before.since if before else now()
                )
            elif before:
                del self._raised[kind]
            if bool(message) != bool(before):
                event, text = ("alarm", message) if message else ("all clear", f"The {kind} alarm is over.")
                note(f"{event}: {text}")
                with suppress(CannotRecord):  # that has an alarm of its own
                    add_event(self._database, event, text, {"kind": kind})

    def raised(self) -> list[Alarm]:
        raised = dict(self._raised)  # with no wait for a write that is under way
        return [raised[kind] for kind in KINDS if kind in raised]
