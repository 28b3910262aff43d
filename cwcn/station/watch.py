"""Feeding the record from a folder, with the watch that `predict --watch` uses."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..core.errors import first_line, require
from ..core.io.files import PathLike
from ..core.io.frames import Frame
from ..core.io.sources import FrameSource
from .alarms import WATCH
from .errors import CannotRecord
from .station import Inspection, Station

_PAUSE_SECONDS = 1.0


def watched_source(folder: PathLike, out: PathLike) -> FrameSource:
    inner, outer = sorted((Path(out).resolve(), Path(folder).resolve()), reverse=True)
    require(
        not inner.is_relative_to(outer),
        f"one of {folder} and {out} lies in the other, so the station would judge its own pictures; keep them apart",
    )
    return FrameSource([folder], watch=math.inf)


@contextmanager
def watching(station: Station, source: FrameSource) -> Iterator[None]:
    stop = threading.Event()
    threads = [threading.Thread(target=job, args=(station, source, stop)) for job in (_feed, _mind_the_folder)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def _feed(station: Station, source: FrameSource, stop: threading.Event) -> None:
    try:
        with closing(source.frames(_judged(station), stop)) as frames:
            for frame in frames:
                _record(station, frame, stop)
    except Exception as error:  # a thread that died in silence would look like a line that stands still
        stop.set()
        station.alarms.set(WATCH, f"The folder is no longer watched ({first_line(error)}). Restart the station.")


def _record(station: Station, frame: Frame, stop: threading.Event) -> None:
    """Nobody is there to be refused, so a picture waits until the record can take it."""
    while not stop.is_set():
        try:
            station.submit(Inspection([frame])).result()
            return
        except CannotRecord:
            stop.wait(_PAUSE_SECONDS)


def _judged(station: Station) -> dict[str, str]:
    """What earlier sittings judged. A file that has left the folder is forgotten: another may take its name."""
    with station.database.reading() as connection:
        judged = dict(map(tuple, connection.execute("SELECT place, sha256 FROM watched")))
    gone = [place for place in judged if not Path(place).exists() and "\\udc" not in place]
    with station.database.writing() as connection:
        connection.executemany("DELETE FROM watched WHERE place = ?", zip(gone))
    for place in gone:
        del judged[place]
    return judged


def _mind_the_folder(station: Station, source: FrameSource, stop: threading.Event) -> None:
    folder, was_there = source.paths[0], True
    while not stop.wait(_PAUSE_SECONDS):
        if os.path.isdir(folder) != was_there:  # noqa: PTH112  # Path's own raises on a share that has gone stale
            was_there = not was_there
            station.alarms.set(WATCH, "" if was_there else f"The watched folder {folder} has gone.")
