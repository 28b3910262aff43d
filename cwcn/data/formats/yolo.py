"""YOLO: one text file an image, and the class names in a file of their own."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from ...core.errors import UserError, require
from ...core.io.files import read_bytes, read_text
from ...core.io.problems import Problems
from ..records import Box
from .entry import Entry, enclose, number, reporting, text
from .yolo_places import Places, read_places

NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml", "obj.names", "classes.txt", "_darknet.labels")
_MOST_OVERHANG = 0.5  # of the image's side; beyond it the numbers must be pixels
_CVAT_FOLDER = re.compile(r"obj_\w+_data")
_EMPTY_FROM_CVAT = (
    "have an empty label file from CVAT, whose YOLO exports leave out some kinds of shape",
    'export as "CVAT for images", or give the good parts as --good',
)


@dataclass
class YoloProject:
    path: Path
    names: dict[int, str]
    places: Places = field(default_factory=Places)
    has_keypoints: bool = False


def is_project_file(path: Path) -> bool:
    return path.name in NAME_FILES or path.suffix.lower() in (".yaml", ".yml", ".names")


def looks_like_labels(path: Path) -> bool:
    """Whether a text file starts with a line of five or more numbers."""
    return bool(re.match(rb"\W*\d[\d.]*([ \t,;]+-?[\d.e-]+){4}", read_bytes(path)[:200]))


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
    classes = {int(index): text(name) for index, name in pairs}
    return YoloProject(path, classes, read_places(path, content), "kpt_shape" in content)


def read_yolo(path: Path, project: YoloProject, problems: Problems) -> Entry:
    entry = Entry(path, "", relative=True)
    for position, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            with reporting(problems, f"{path}: line {position}"):
                entry.boxes.append(_read_line(line, project))
    if not entry.boxes and (project.places.from_cvat or any(map(_CVAT_FOLDER.fullmatch, path.parent.parts))):
        entry.doubt = _EMPTY_FROM_CVAT
    return entry


def _split_fields(line: str) -> list[str]:
    """Where spaces or semicolons part the fields, a comma inside one is a decimal comma."""
    fields = re.split(r"[\s;]+", line.strip().rstrip(";"))
    if len(fields) >= 5 and fields[0].endswith(","):
        fields = [field.removesuffix(",") for field in fields]
    if len(fields) >= 5:
        return [re.sub(r",(?=\d)", ".", field) for field in fields]
    fields = [field for field in ",".join(fields).split(",") if field]
    if len(fields) > 5 and "." not in line:
        raise ValueError("its commas could part fields or mark decimals; put spaces between the fields")
    return fields


def _read_line(line: str, project: YoloProject) -> Box:
    fields = _split_fields(line)
    index, *values = map(number, fields)
    if index not in project.names:
        raise ValueError(f"class {index:g} is not in {project.path}")
    if len(values) < 4:
        raise ValueError("expected a class, then x y width height or a polygon")
    ends_in_track_id = len(values) == 6 and fields[-1].isdecimal() and values[-1] > 0
    if len(values) == 5 or (not project.has_keypoints and (len(values) % 2 or ends_in_track_id)):
        raise ValueError(f"the extra column {fields[-1]} could be an angle, a confidence or a track; remove it")
    if len(values) == 4 or project.has_keypoints:
        x, y, width, height = values[:4]
        values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    box = enclose(project.names[int(index)], values)
    if max(box.corners) > 1 + _MOST_OVERHANG:
        raise ValueError("YOLO coordinates are shares of the image's sides, from 0 to 1; these look like pixels")
    return box
