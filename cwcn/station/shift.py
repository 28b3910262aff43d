"""The current shift's counts. They are read from the record, so a restart loses none."""

import json
import sqlite3
import threading
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, time, timedelta

from .answers import Shift
from .results import epoch_of


def shift_start(hours: Sequence[int], moment: datetime) -> datetime:
    """`hours` are those at which shifts begin, and `moment` is in local time."""
    days = (moment.date(), moment.date() - timedelta(days=1))
    starts = (datetime.combine(day, time(hour)) for day in days for hour in hours)
    return max(start for start in starts if start <= moment)


class ShiftTally:
    """Each look reads only the results that have come since the last."""

    def __init__(self, hours: Sequence[int]) -> None:
        self._hours = hours
        self._turn = threading.Lock()
        self._start: datetime | None = None

    def _begin(self, connection: sqlite3.Connection, start: datetime) -> None:
        query = "SELECT min(id) - 1 FROM results INDEXED BY results_by_time WHERE epoch >= ?"
        before = connection.execute(query, [epoch_of(start)]).fetchone()[0]
        latest = connection.execute("SELECT coalesce(max(id), 0) FROM results").fetchone()[0]
        self._start, self._last_read = start, latest if before is None else before
        self._verdicts, self._defects = Counter[str](), Counter[str]()
        self._named_parts: dict[tuple[str, str], str] = {}

    def look(self, connection: sqlite3.Connection) -> Shift:
        start = shift_start(self._hours, datetime.now())
        query = """SELECT result, part, lot, part_verdict, defects FROM images JOIN results ON results.id = result
            WHERE result > ? ORDER BY result"""
        with self._turn:
            if start != self._start:
                self._begin(connection, start)
            for result, part, lot, verdict, defects in connection.execute(query, [self._last_read]):
                self._defects.update(defect["label"] for defect in json.loads(defects))
                if result != self._last_read:
                    self._count_part(part, lot, verdict)
                self._last_read = result
            since = start.astimezone().isoformat()
            return Shift(since=since, verdicts=+self._verdicts, defects=dict(self._defects.most_common()))

    def _count_part(self, part: str, lot: str, verdict: str) -> None:
        if earlier := self._named_parts.get((part, lot)):
            self._verdicts[earlier] -= 1
        if part:
            self._named_parts[part, lot] = verdict
        self._verdicts[verdict] += 1
