"""From what the user points at (a file or an export's folder) to entries whose images have been found."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import UserError, require
from ..core.io.files import absolute, read_json, walk
from ..core.io.images import is_image
from ..core.io.problems import Problems
from .finder import ImageFinder, neighbouring_image_folders
from .formats.coco import is_coco, read_coco
from .formats.entry import Entry, reporting
from .formats.labelme import is_labelme, read_labelme
from .formats.voc import read_voc
from .formats.yolo import (
    NAME_FILES,
    ProjectFinder,
    YoloProject,
    is_project_file,
    label_folder,
    looks_like_labels,
    read_project,
    read_yolo,
)
from .splits import assign_splits

# The splits that each purpose takes from an export that has several, in order of preference.
PREFERENCES = {"train": ("train", "", "val", "test"), "val": ("val", "test"), "test": ("test", "val")}
_FORMATS = "COCO, Pascal VOC, YOLO or LabelMe"


@dataclass
class Export:
    """Everything that the annotation files under one path say."""

    path: Path
    finder: ImageFinder
    entries: list[Entry] = field(default_factory=list)
    category_ids: dict[Path, dict[str, int | str]] = field(default_factory=dict)  # by COCO file
    problems: Problems = field(default_factory=Problems)

    @property
    def splits(self) -> list[str]:
        return sorted({entry.split for entry in self.entries})

    def choose_split(self, purpose: str) -> str:
        return next((split for split in PREFERENCES[purpose] if split in self.splits), self.splits[0])

    def locate(self, split: str, problems: Problems) -> list[Entry]:
        """The entries of one split, each with its image."""
        located: dict[str, Entry] = {}
        for entry in self.entries:
            if entry.split != split:
                continue
            with reporting(problems, entry.source):
                try:
                    entry.image, entry.embedded = self.finder.find(entry), None
                except UserError:
                    if not entry.embedded:
                        raise
                    entry.image = entry.source
                first = located.setdefault(os.path.normpath(entry.image), entry)
                if first.source != entry.source and first.listed and entry.listed:
                    problems.errors[:] = [f"{first.source} and {entry.source} label the same images; name one file"]
                    break
                if first is not entry:
                    where = f"{first.source} ({first.reference}) and in {entry.source} ({entry.reference})"
                    raise UserError(f"{entry.image} is labelled twice, in {where}; keep one")
        return list(located.values())

    def unlabelled(self, located: list[Entry]) -> list[Path]:
        """Images that have no file of their own. A COCO file says nothing about those that it leaves out."""
        if any(entry.listed for entry in self.entries):
            return []
        taken = {entry.image for entry in located}
        used = {image.parent for image in taken if image}
        stems = {entry.source.stem for entry in self.entries if entry.image is None}
        return [
            path for path in self.finder.images if path.parent in used and path not in taken and path.stem not in stems
        ]


def discover(given: Path, images: Path | None) -> Export:
    require(given.exists(), f"{given}: no such file or folder; check the path")
    require(images is None or images.is_dir(), f"{images}: no such folder; check --images")
    require(given.suffix.lower() != ".zip", f"{given}: unzip it, and give the folder")
    path = absolute(given)
    folder = path if path.is_dir() else path.parent
    named = read_project(path) if path.is_file() and is_project_file(path) else None
    projects, project = ProjectFinder(named), named
    if path.is_dir():
        with suppress(UserError):  # it matters only if there turn out to be YOLO labels
            project = projects.in_folder(folder)
    files, roots = _list_files(path, folder, project)
    export = Export(given, ImageFinder([absolute(images)] if images else roots, explicit=images is not None))
    for file in files:
        with reporting(export.problems, file):
            _read_file(file, export, projects, alone=file == path)
    export.problems.errors[:] = dict.fromkeys(export.problems.errors)
    assign_splits(export.entries, folder, files, project, export.problems)
    if "train" in export.splits:
        # Beside a training split, other COCO files are draws from it; and a named project lists all that it means.
        export.entries = [entry for entry in export.entries if entry.split or not (entry.listed or named)]
    if not export.entries:
        export.problems.raise_errors(given)
        raise UserError(f"{given}: found no labelled images; give a {_FORMATS} export")
    return export


def _list_files(path: Path, folder: Path, project: YoloProject | None) -> tuple[list[Path], list[Path]]:
    """The files that may hold labels, and the folders that may hold their images."""
    if path.is_file() and not project:
        return [path], [folder, *neighbouring_image_folders(folder)]
    places = [place for place in project.places if place.is_dir()] if project else []
    # A named project file may share its folder with other data sets.
    inside = [folder] if path.is_dir() or not places else []
    roots = inside + [place for place in places if not (inside and place.is_relative_to(folder))]
    trees = dict.fromkeys([*roots, *filter(Path.is_dir, map(label_folder, roots[len(inside) :]))])
    files = list(dict.fromkeys(file for tree in trees for file in walk(tree)))
    if not any(map(is_image, files)):
        roots += neighbouring_image_folders(folder)
    return [file for file in files if path.is_dir() or file.suffix.lower() == ".txt"], roots


def _read_file(file: Path, export: Export, projects: ProjectFinder, alone: bool) -> None:
    suffix = file.suffix.lower()
    if suffix == ".json":
        content = read_json(file)
        if is_coco(content):
            entries, export.category_ids[file] = read_coco(file, content, export.problems)
            export.entries += entries
        elif is_labelme(content):
            export.entries.append(read_labelme(file, content, export.problems))
        elif alone or export.finder.has_image_for(file):
            raise UserError(f"{file}: neither COCO nor LabelMe; export the labels as {_FORMATS}")
    elif suffix == ".xml":
        export.entries += filter(None, [read_voc(file, export.problems)])
    elif suffix == ".txt" and file.name not in NAME_FILES:
        project = (
            projects.nearest(file.parent) if export.finder.has_image_for(file) or looks_like_labels(file) else None
        )
        if project:
            export.entries.append(read_yolo(file, project, export.problems))
        elif looks_like_labels(file):
            raise UserError(f"{export.path}: YOLO labels need their class names in data.yaml, classes.txt or obj.names")
