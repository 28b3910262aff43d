"""The station's work, with no HTTP: judge, record, and only then answer."""

import itertools
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from ..core.io.frames import Frame
from ..core.io.watching import place_of
from ..core.policy import OK
from .alarms import RECORDING, STORAGE, Alarms
from .answers import Answer, Health
from .database import Database
from .errors import CannotRecord
from .inspector import Seen, printable
from .metrics import Metrics
from .models import Models
from .options import Options
from .parts import join_earlier_pictures, make_answer, name_part
from .pictures import PictureStore, heat_file
from .results import add_result
from .shift import ShiftTally

_WORKERS = 4  # decoding and waiting for the disk hide behind another image's network
_RECENT_PICTURES = 8  # stay in memory, so that the live page can show one that is not kept
_FULL = (
    "The cap on pictures leaves no room for new ones, so they are not kept. Start the station with a larger --keep-gb."
)


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes

    def decode(self) -> Frame:
        return Frame.of(Path(self.name or "the picture"), self.content)


@dataclass(frozen=True)
class Inspection:
    pictures: Sequence[Upload | Frame]  # a frame is from the watched folder
    part: str = ""
    lot: str = ""
    is_whole_part: bool = False


class Station:
    def __init__(self, database: Database, models: Models, options: Options) -> None:
        self.database, self.models, self.options = database, models, options
        self.pictures = PictureStore(database, round(options.keep_gb * 1e9))
        self.alarms, self.metrics, self.shift = Alarms(database), Metrics(), ShiftTally(options.shifts)
        self.recent: deque[tuple[int, bytes]] = deque(maxlen=_RECENT_PICTURES)  # image ids and their files
        self.queued = 0  # requests; only the server's event loop changes it
        self._workers = ThreadPoolExecutor(_WORKERS)
        self._passed = itertools.count()

    def submit(self, inspection: Inspection) -> "Future[Answer]":
        return self._workers.submit(self._inspect, inspection, time.perf_counter())

    def close(self) -> None:
        self._workers.shutdown()

    def health(self) -> Health:
        running, alarms = self.models.running, self.alarms.raised()
        status = "alarm" if alarms else "ok"
        drift = running.drift.describe()
        return Health(status=status, model=running.identity, alarms=alarms, drift=drift, queued=self.queued)  # type: ignore[arg-type]

    def show_drift(self) -> None:
        for kind, objection in self.models.running.drift.objections.items():
            self.alarms.set(kind, objection)

    def _inspect(self, inspection: Inspection, started: float) -> Answer:
        running, names = self.models.running, [printable(picture.name) for picture in inspection.pictures]
        inspector = running.inspector
        part = inspection.part or name_part(inspector, names)
        frames = (picture.decode() if isinstance(picture, Upload) else picture for picture in inspection.pictures)
        seen = list(map(inspector.look_at, frames, names))
        answer = make_answer(inspector, [each.image for each in seen], part, inspection.lot, inspection.is_whole_part)
        wanted = [(each, heat_file(each.heat())) for each in self._worth_keeping(answer, seen)]
        try:
            with self.pictures.writing(wanted) as connection:
                if inspector.groups_parts and not inspection.is_whole_part:
                    join_earlier_pictures(connection, inspector, answer)
                add_result(connection, answer)
                watched = [
                    (place_of(each.path), each.sha256) for each in inspection.pictures if isinstance(each, Frame)
                ]
                connection.executemany("REPLACE INTO watched VALUES (?, ?)", watched)
        except CannotRecord as error:
            self.alarms.set(RECORDING, f"No part is judged: {error}.")
            raise
        for each in seen:
            self.recent.append((each.image.id, each.frame.content or b""))
            running.drift.add(each.traits, each.fault)
        self.show_drift()
        self.alarms.set(RECORDING, "")
        self.alarms.set(STORAGE, _FULL if self.pictures.is_full else "")
        self.metrics.answers.labels(answer.verdict).inc()
        self.metrics.seconds.observe(time.perf_counter() - started)
        return answer

    def _worth_keeping(self, answer: Answer, seen: Sequence[Seen]) -> list[Seen]:
        """Every picture of an answer that is not OK, and those of a sample of the rest."""
        every = self.options.keep_ok
        is_wanted = answer.verdict != OK or (every and not next(self._passed) % every)
        return [each for each in seen if is_wanted and each.frame.content]
