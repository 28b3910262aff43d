"""The frames below the paths that a command was given: those that are there now, or those that keep arriving."""

import os
import re
from collections.abc import Generator, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from threading import Event

from ..console import note
from ..errors import require
from .files import PathLike, absolute, walk
from .frames import Frame, is_picture, is_video, read_frames
from .images import is_image
from .masks import could_be_a_dead_camera, find_masks, tell_of_masks
from .paths import name_below, shared_folder
from .threads import read_ahead
from .watching import Watcher

# The folders of pictures that `predict` writes, and the tables that show a folder to be its output.
OVERLAYS, HEAT_MAPS, TO_LABEL = "overlays", "heatmaps", "to_label"
VERDICT_TABLE, GRADE_TABLE = "verdicts.csv", "predictions.csv"
_OUR_FOLDER = re.compile(rf"{OVERLAYS}|{HEAT_MAPS}|{TO_LABEL}\d*")
_NO_PICTURES = (".txt", ".json", ".jsonl", ".xml", ".csv", ".yaml", ".yml", ".md", ".html", ".log", ".ini", ".db")


class FrameSource:
    """With `watch`, it goes on with the images that arrive, until none has come for that many seconds."""

    def __init__(self, paths: Sequence[PathLike], watch: float | None = None) -> None:
        self.paths, self.watch = [Path(path) for path in paths], watch
        require(self.paths, "give at least one image, video or folder")
        require(watch is None or watch > 0, f"--watch takes a number of seconds above 0; got {watch}")
        for path in self.paths if watch else ():
            require(path.is_dir(), f"{path}: no such folder; --watch takes folders")
        require(any(map(os.path.lexists, self.paths)), f"{self.paths[0]}: no such file or folder; check the path")
        self.files = [] if watch else self._list_once()
        require(watch or self.files, f"{self.paths[0]}: holds no images or videos")
        places = (path if path.is_dir() else path.parent for path in self.paths)
        self._root = shared_folder(map(absolute, places))
        self._unreadable_folders: set[str] = set()

    @property
    def total(self) -> int | None:
        return None if self.watch or any(map(is_video, self.files)) else len(self.files)

    def short_name(self, frame: Frame) -> PurePosixPath:
        """The frame's path below the folder that all inputs share, so that namesakes stay apart."""
        relative = name_below(absolute(frame.path), self._root)
        return PurePosixPath(relative if frame.number is None else f"{relative}.{frame.number:06d}")

    def frames(
        self, judged: Mapping[str, str] | None = None, stop: Event | None = None
    ) -> Generator[Frame, None, None]:
        """Decoded ahead on a thread. A watch passes over what is `judged`: SHA-256 sums by `place_of` each file."""
        if self.watch:
            return read_ahead(Watcher(self._list_watched, self.watch, judged or {}).arrivals, stop)
        return read_ahead(lambda _: (frame for path in self.files for frame in read_frames(path)))

    def _list_once(self) -> list[Path]:
        found = []
        for path in self.paths:
            if path.is_dir():
                found += _pictures_and_videos(path)
            else:
                found.append(path)
        return list(dict.fromkeys(found))

    def _list_watched(self) -> list[Path]:
        listings = (_without_ours(path, walk(path, self._pass_over)) for path in self.paths)
        return [file for files in listings for file in files if is_picture(file)]

    def _pass_over(self, error: OSError) -> None:
        """A subfolder may be moved out at any moment. Anything else is said once, and the watch goes on."""
        moved_out = isinstance(error, FileNotFoundError | NotADirectoryError) and Path(error.filename) not in self.paths
        if not moved_out and error.filename not in self._unreadable_folders:
            self._unreadable_folders.add(error.filename)
            note(f"error: cannot read the folder {error.filename}: {error.strerror}; still watching")


def _pictures_and_videos(folder: Path) -> list[Path]:
    """Whatever could be a photograph is either among them or spoken of."""
    files = list(_without_ours(folder, walk(folder)))
    pairs = find_masks(list(filter(is_image, files)), folder).items()
    masks = {mask: None for mask, photo in pairs if photo and not could_be_a_dead_camera(mask, photo, folder)}
    tell_of_masks(list(masks))
    others = [file for file in files if not is_picture(file) and not is_video(file)]
    if unknown := [file for file in others if file.suffix.lower() not in _NO_PICTURES]:
        note(f"warning: {len(unknown)} file(s) are of no known image or video type, such as {unknown[0]}")
    return [file for file in files if (is_picture(file) or is_video(file)) and file not in masks]


def _without_ours(root: Path, files: Sequence[Path]) -> Iterable[Path]:
    """Leave out the pictures that this or an earlier `predict` wrote below `root`."""
    outputs = {file.parent for file in files if file.name.removesuffix(".partial") in (VERDICT_TABLE, GRADE_TABLE)}

    @cache
    def is_ours(folder: Path) -> bool:
        if folder == root:
            return False
        return bool(folder.parent in outputs and _OUR_FOLDER.fullmatch(folder.name)) or is_ours(folder.parent)

    return [file for file in files if not is_ours(file.parent)] if outputs else files
