"""YOLO: one text file an image, and the class names in a file of their own."""

import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import yaml

from ...core.errors import UserError, require
from ...core.io.files import absolute, read_bytes, read_text
from ...core.io.problems import Problems
from ..records import Box
from .entry import Entry, enclose, number, reporting, text

NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml", "obj.names", "classes.txt", "_darknet.labels")
_MOST_OVERHANG = 0.5  # of the image's side; beyond it the numbers must be pixels


@dataclass
class YoloProject:
    path: Path
    names: dict[int, str]
    places: dict[Path, str] = field(default_factory=dict)  # image folders or list files, with their split
    has_keypoints: bool = False


def is_project_file(path: Path) -> bool:
    return path.name in NAME_FILES or path.suffix.lower() in (".yaml", ".yml", ".names")


def looks_like_labels(path: Path) -> bool:
    """Whether a text file starts with a line of five or more numbers."""
    return bool(re.match(rb"\W*\d[\d.]*([ \t]+-?[\d.,e-]+){4}", read_bytes(path)[:200]))


def label_folder(images: Path) -> Path:
    """As Ultralytics has it: the last `images` in the path becomes `labels`."""
    parts = list(images.parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)


class ProjectFinder:
    """Finds the class names for label files. A project that the user named applies to all of them."""

    def __init__(self, named: YoloProject | None) -> None:
        self.named = named
        self._known: dict[Path, YoloProject | None] = {}

    def nearest(self, folder: Path) -> YoloProject | None:
        return self.named or next(filter(None, map(self.in_folder, [folder, *folder.parents[:3]])), None)

    def in_folder(self, folder: Path) -> YoloProject | None:
        if folder not in self._known:
            usual = [folder / name for name in NAME_FILES if (folder / name).is_file()]
            others = [] if usual else [file for file in folder.glob("*.y*ml") if b"names:" in read_bytes(file)]
            found = usual or others * (len(others) == 1)
            self._known[folder] = read_project(found[0]) if found else None
        return self._known[folder]


def read_project(path: Path) -> YoloProject:
    if path.suffix.lower() not in (".yaml", ".yml"):
        return YoloProject(path, dict(enumerate(map(text, read_text(path).splitlines()))))
    try:
        # BaseLoader leaves every value as text, so that classes named no, on or 01 keep their names.
        content = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path}: not valid YAML ({' '.join(str(error).split())[:200]})") from error
    names = content.get("names") if isinstance(content, dict) else None
    require(isinstance(names, list | dict), f"{path}: has no `names` list of classes")
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))  # type: ignore[arg-type]
    plain = all(str(index).isdecimal() and isinstance(name, str) for index, name in pairs)
    require(plain, f"{path}: `names` must map class numbers to names")
    project = YoloProject(path, {int(index): text(name) for index, name in pairs}, {}, "kpt_shape" in content)
    top = content["path"] if isinstance(content.get("path"), str) else "."
    for split in ("test", "val", "train"):  # train last: small projects name one folder for all three
        places = content.get(split) or []
        for place in places if isinstance(places, list) else [places]:
            given = place.replace("\\", "/") if isinstance(place, str) else ""
            # Its own folder first, since the export may have been copied, and Roboflow writes ../train/images.
            parts = [part for part in PurePosixPath(given).parts if part not in ("/", "..")]
            tails = [path.parent.joinpath(*parts[start:]) for start in range(max(1, len(parts) - 1))]
            options = (tails[0], path.parent / top / given, path.parent / given)
            found = next((p for p in (*tails * Path(given).is_absolute(), *options) if given and p.exists()), None)
            if found:
                project.places[absolute(found)] = split
    return project


def read_yolo(path: Path, project: YoloProject, problems: Problems) -> Entry:
    entry = Entry(path, "", relative=True)
    for position, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            with reporting(problems, f"{path}: line {position}"):
                entry.boxes.append(_read_line(line, project))
    return entry


def _read_line(line: str, project: YoloProject) -> Box:
    index, *values = map(number, line.split())
    if index not in project.names:
        raise ValueError(f"class {index:g} is not in {project.path}")
    if len(values) < 4:
        raise ValueError("expected a class, then x y width height or a polygon")
    if len(values) < 6 or project.has_keypoints:  # a fifth number is a confidence
        x, y, width, height = values[:4]
        values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    box = enclose(project.names[int(index)], values)
    if max(box.corners) > 1 + _MOST_OVERHANG:
        raise ValueError("YOLO coordinates are shares of the image's sides, from 0 to 1; these look like pixels")
    return box
