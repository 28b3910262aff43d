"""Where the `path`, `train`, `val` and `test` of an Ultralytics project file lead."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from ...core.io.files import absolute, read_text
from ...core.io.problems import Problems
from .entry import reporting

# Train comes last, and so wins: small projects name one folder for all three.
_SPLIT_KEYS = {"test": "test", "validation": "val", "val": "val", "train": "train"}
_ROBOFLOWS_VAL = "../valid/images"  # it writes this even where there is no such split


@dataclass
class Places:
    """The folders and the listed images of a project, each with its split."""

    folders: dict[Path, str] = field(default_factory=dict)
    images: dict[Path, str] = field(default_factory=dict)
    from_cvat: bool = False
    problems: Problems = field(default_factory=Problems)

    @property
    def roots(self) -> list[Path]:
        return list(dict.fromkeys([*self.folders, *(image.parent for image in self.images)]))


def label_folder(images: Path) -> Path:
    """As Ultralytics has it: the last `images` in the path becomes `labels`."""
    parts = list(images.parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)


def read_places(path: Path, content: dict[str, Any]) -> Places:
    places, bases = Places(), _bases(path.parent, str(content.get("path") or "."))
    for key, split in _SPLIT_KEYS.items():
        stated = content.get(key) or []
        for given in map(str, stated if isinstance(stated, list) else [stated]):
            if given.lower() in ("null", "~", "none"):
                continue
            options = _options(given, bases)
            found = _first(options) or next((p for p in options if os.path.isdir(label_folder(p))), None)  # noqa: PTH112
            if found is None:
                is_optional = split == "test" or given == _ROBOFLOWS_VAL
                told = places.problems.warnings if is_optional else places.problems.errors
                told.append(f"{path}: `{key}` names {given}, which is not in {bases[0]}; correct it or remove it")
            elif found.is_file():
                with reporting(places.problems, found):
                    _read_list(found, split, bases, places)
            else:
                places.folders[found] = split
    return places


def _read_list(file: Path, split: str, bases: list[Path], places: Places) -> None:
    for line in filter(None, map(str.strip, read_text(file).splitlines())):
        places.from_cvat |= line.startswith("data/images/") and not (file.parent / "data/images").is_dir()
        options = _options(line, [file.parent, *bases], stale=True)
        # With --images, only the labels are here.
        found = next((p for p in options if _first([p, label_folder(p.parent) / f"{p.stem}.txt"])), None)
        if found:
            places.images[found] = split
        else:
            places.problems.errors.append(f"{file} lists {line}, which is not there; restore it or remove the line")


def _is_absolute(path: str) -> bool:
    return bool(PureWindowsPath(path).anchor)


def _bases(folder: Path, top: str) -> list[Path]:
    """What `path` may mean. The file's own folder comes before an absolute one, since the export may be a copy."""
    stated = Path(PurePosixPath(top.replace("\\", "/")))
    if _is_absolute(top):
        options = [folder, stated, folder / stated.name]
    elif not stated.parts:
        options = [folder]
    else:  # Ultralytics looks in its datasets folder, or where it runs
        options = [folder / stated, folder / "datasets" / stated, folder.parent / "datasets" / stated, folder, stated]
    return [absolute(option) for option in options if _first([option])]


def _options(given: str, bases: list[Path], stale: bool = False) -> list[Path]:
    """The likeliest first. Paths from another machine count by their endings."""
    stated = Path(PurePosixPath(given.replace("\\", "/")))
    parts = [part for part in stated.parts if part not in ("/", "..")]
    endings = [base.joinpath(*parts[start:]) for base in bases for start in range(1, len(parts) - 1)]
    if _is_absolute(given):
        options = [*endings, stated, *(base.joinpath(*parts[-1:]) for base in bases)]
    else:  # Roboflow writes ../train/images for train/images
        options = [option for base in bases for option in (base.joinpath(*parts), base / stated)]
        options += endings if stale else []
    return [absolute(option) for option in options]


def _first(options: Iterable[Path]) -> Path | None:
    return next(filter(os.path.exists, options), None)  # Path.exists raises on long names
