"""The pictures that the record keeps, byte for byte as they came, under a cap on their size."""

import sqlite3
from collections.abc import Iterator, Sequence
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

    @contextmanager
    def writing(self, wanted: Sequence[tuple[Seen, bytes | None]]) -> Iterator[sqlite3.Connection]:
        """A transaction that ends by keeping these pictures and their heat maps. It must give the images their ids."""
        with self.database.writing() as connection:
            yield connection
            written: list[Path] = []
            try:
                total = self.bytes
                for seen, heat in wanted:
                    total = self._keep(connection, seen, heat, total, written)
                connection.commit()
                self.bytes = total
            except BaseException:
                for path in written:
                    with suppress(OSError):
                        path.unlink()
                raise

    def _keep(
        self, connection: sqlite3.Connection, seen: Seen, heat: bytes | None, total: int, written: list[Path]
    ) -> int:
        """Returns the new total of bytes."""
        content, image = seen.frame.content or b"", seen.image
        size = len(content) + len(heat or b"")
        if size > self.most_bytes:
            return total
        total = self._make_room(connection, total, self.most_bytes - size)
        self.is_full = total + size > self.most_bytes
        if self.is_full:
            return total
        file = f"{PICTURES}/{image.id // 1000:06d}/{image.id:09d}{_SUFFIXES.get(content[:2], '.bin')}"
        try:
            write_file(self.database.folder / file, content)
        except UserError as error:
            raise CannotRecord(error) from error
        written.append(self.database.folder / file)
        row = {"image": image.id, "file": file, "bytes": size, "urgency": URGENCY.get(image.verdict), "heat": heat}
        insert(connection, "pictures", row)
        return total + size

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


def picture_path(database: Database, file: str) -> Path:
    """Always below the station's own pictures, whatever a record that came from elsewhere says."""
    return database.folder.joinpath(PICTURES, *(part.replace("..", "") for part in Path(file).parts[1:][-2:]))


def kept_picture(database: Database, connection: sqlite3.Connection, image: int) -> tuple[Path, bytes | None] | None:
    """The picture's file and its heat map, if the file is there."""
    row = connection.execute("SELECT file, heat FROM pictures WHERE image = ?", [image]).fetchone()
    path = picture_path(database, row["file"]) if row else None
    return (path, row["heat"]) if path and path.is_file() else None
