"""The pictures that the record keeps, byte for byte as they came, under a cap on their size."""

import itertools
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.io.files import write_file
from ..core.io.images import encode, rescale
from ..core.policy import NG, OK, REVIEW
from .database import Database, insert
from .errors import CannotRecord
from .inspector import Seen

PICTURES = "pictures"
URGENCY = {REVIEW: 0, NG: 1, OK: 2}  # an ERROR shows nothing to review
_SUFFIXES = {b"\x89P": ".png", b"\xff\xd8": ".jpg", b"BM": ".bmp", b"II": ".tif", b"MM": ".tif", b"RI": ".webp"}
_SUFFIXES |= {b"P2": ".pgm", b"P5": ".pgm", b"P3": ".ppm", b"P6": ".ppm"}
_HEAT_SIDE = 128


def heat_file(heat: np.ndarray | None) -> bytes | None:
    if heat is None:
        return None
    levels = (heat.clip(0, 1) * 255).round().astype(np.uint8)
    return encode(rescale(levels, min(1.0, _HEAT_SIDE / max(levels.shape))))


class PictureStore:
    def __init__(self, database: Database, most_bytes: int) -> None:
        self.database, self.most_bytes = database, most_bytes
        with database.reading() as connection:
            self.bytes = connection.execute("SELECT coalesce(sum(bytes), 0) FROM pictures").fetchone()[0]
        self.is_full = False  # of reviewed pictures, so that there was no room for the last new one
        self._arriving, self._arrivals = database.folder / PICTURES / ".arriving", itertools.count()
        _remove(self._arriving.glob("*"))  # what a station that was killed left

    @contextmanager
    def writing(self, wanted: Sequence[tuple[Seen, bytes | None]]) -> Iterator[sqlite3.Connection]:
        """A transaction that ends by keeping these pictures and their heat maps. It must give the images their ids."""
        files = [self._arriving / str(next(self._arrivals)) for _ in wanted]
        try:
            # Before the transaction, so that requests wait for the disk side by side and not in turn.
            for file, (seen, _) in zip(files, wanted, strict=True):
                _write(file, seen.frame.content or b"")
            with self.database.writing() as connection:
                yield connection
                self._commit(connection, files, wanted)
        finally:
            _remove(files)

    def _commit(
        self, connection: sqlite3.Connection, files: Sequence[Path], wanted: Sequence[tuple[Seen, bytes | None]]
    ) -> None:
        total, placed = self.bytes, []
        try:
            for file, (seen, heat) in zip(files, wanted, strict=True):
                size = file.stat().st_size + len(heat or b"")
                if size <= self.most_bytes:
                    total = self._make_room(connection, total, self.most_bytes - size)
                self.is_full = total + size > self.most_bytes
                if not self.is_full:
                    name, urgency = _file_name(seen), URGENCY.get(seen.image.verdict)
                    picture_path(self.database, name).parent.mkdir(exist_ok=True)
                    placed.append(file.replace(picture_path(self.database, name)))
                    row = {"image": seen.image.id, "file": name, "bytes": size, "urgency": urgency, "heat": heat}
                    insert(connection, "pictures", row)
                    total += size
            connection.commit()
        except BaseException:
            _remove(placed)
            raise
        self.bytes = total

    def _make_room(self, connection: sqlite3.Connection, total: int, most: int) -> int:
        """Deletes the oldest pictures that nobody has reviewed."""
        while total > most:
            query = "SELECT image, file, bytes FROM pictures WHERE reviewed = 0 ORDER BY image LIMIT 1"
            if not (oldest := connection.execute(query).fetchone()):
                break
            picture_path(self.database, oldest["file"]).unlink(missing_ok=True)
            connection.execute("DELETE FROM pictures WHERE image = ?", [oldest["image"]])
            total -= oldest["bytes"]
        return total


def _file_name(seen: Seen) -> str:
    number, suffix = seen.image.id, _SUFFIXES.get((seen.frame.content or b"")[:2], ".bin")
    return f"{PICTURES}/{number // 1000:06d}/{number:09d}{suffix}"


def _write(file: Path, content: bytes) -> None:
    try:
        write_file(file, content)
    except UserError as error:
        raise CannotRecord(error) from error


def _remove(files: Iterable[Path]) -> None:
    for file in files:
        with suppress(OSError):
            file.unlink()


def picture_path(database: Database, file: str) -> Path:
    """Always below the station's own pictures, whatever a record that came from elsewhere says."""
    return database.folder.joinpath(PICTURES, *(part.replace("..", "") for part in Path(file).parts[1:][-2:]))


def kept_picture(database: Database, connection: sqlite3.Connection, image: int) -> tuple[Path, bytes | None] | None:
    """The picture's file and its heat map, if the file is there."""
    row = connection.execute("SELECT file, heat FROM pictures WHERE image = ?", [image]).fetchone()
    path = picture_path(database, row["file"]) if row else None
    return (path, row["heat"]) if path and path.is_file() else None
