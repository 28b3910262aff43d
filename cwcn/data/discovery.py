"""From what the user points at (a file or an export's folder) to entries whose images have been found."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import UserError, require
from ..core.io.files import absolute, read_json, walk
from ..core.io.images import is_image
from ..core.io.problems import Problems
from .finder import ImageFinder, neighbouring_image_folders
from .formats.coco import is_coco, read_coco
from .formats.cvat import is_cvat, read_cvat
from .formats.entry import Entry, reporting
from .formats.label_studio import is_label_studio, read_label_studio
from .formats.labelme import is_labelme, read_labelme
from .formats.voc import is_voc, read_voc
from .formats.xml_files import read_xml
from .formats.yolo import (
    NAME_FILES,
    ProjectFinder,
    YoloProject,
    is_project_file,
    looks_like_labels,
    read_project,
    read_yolo,
)
from .formats.yolo_places import Places, label_folder
from .masked import add_masks, read_masked_folder
from .splits import DeclaredSplits, assign_splits, follow_strays

# The splits that each purpose takes from an export that has several, in order of preference.
PREFERENCES = {"train": ("train", "", "val", "test"), "val": ("val", "test"), "test": ("test", "val")}
_FORMATS = "COCO, CVAT for images, Label Studio JSON, LabelMe, Pascal VOC or YOLO"


@dataclass
class Export:
    """Everything that the annotation files under one path say."""

    path: Path
    finder: ImageFinder
    entries: list[Entry] = field(default_factory=list)
    category_ids: dict[Path, dict[str, int | str]] = field(default_factory=dict)  # by COCO file
    problems: Problems = field(default_factory=Problems)
    photographs: list[Path] = field(default_factory=list)  # only where masks are the labels
    undeclared: list[Entry] = field(default_factory=list)  # those that a YOLO project file leaves out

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
                self._find_image(entry)
                first = located.setdefault(os.path.normpath(entry.image or ""), entry)
                if first.source != entry.source and first.listed and entry.listed:
                    problems.errors[:] = [f"{first.source} and {entry.source} label the same images; name one file"]
                    break
                if first is entry:
                    continue
                if first.listed or entry.listed or first.source.suffix == entry.source.suffix:
                    where = f"{first.source} ({first.reference}) and in {entry.source} ({entry.reference})"
                    raise UserError(f"{entry.image} is labelled twice, in {where}; keep one")
                # A converter left its output beside its input. YOLO's file says the least, so the other one counts.
                kept, twin = (entry, first) if first.relative else (first, entry)
                kept.twin = twin
                located[os.path.normpath(entry.image or "")] = kept
        own_files = [entry for entry in located.values() if not entry.listed]
        if own_files and not self.photographs:
            add_masks(own_files, self.finder.masks, self.path, problems)
        return list(located.values())

    def _find_image(self, entry: Entry) -> None:
        if entry.image:
            return
        try:
            entry.image, entry.embedded = self.finder.find(entry), None
        except UserError:
            if not entry.embedded:
                raise
            entry.image = entry.source

    def unlabelled(self, located: list[Entry]) -> list[Path]:
        """Images that have no file of their own. A COCO file says nothing about those that it leaves out."""
        if any(entry.listed for entry in self.entries):
            return []
        taken = {entry.image for entry in [*self.entries, *located]} | self.finder.spare_copies
        used = {entry.image.parent for entry in located if entry.image}
        stems = {entry.source.stem for entry in [*self.entries, *self.undeclared] if entry.image is None}
        images = self.photographs or self.finder.images
        return [path for path in images if path.parent in used and path not in taken and path.stem not in stems]

    def unlabelled_folders(self) -> Counter[Path]:
        """Folders in which no image has a label in any split, with their numbers of images."""
        if not self.entries or not self.path.is_dir():
            return Counter()
        for entry in [*self.entries, *self.undeclared]:
            with suppress(UserError):  # reported when its split is read
                self._find_image(entry)
        found = [entry.image for entry in [*self.entries, *self.undeclared] if entry.image]
        used = {image.parent for image in [*found, *self.finder.spare_copies]}
        return Counter(image.parent for image in self.photographs or self.finder.images if image.parent not in used)


def discover(given: Path, images: Path | None, purpose: str = "train") -> Export:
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
    if export.entries:
        _sort_into_splits(export, folder, files, project)
        _warn_of_cvats_voc(export, folder)
    elif path.is_dir() and not export.problems.errors:
        export.entries, export.photographs = read_masked_folder(folder, export.problems)
        if purpose == "train":
            _pool_splits_if_training_has_no_defects(export)
    elif project:
        export.problems.errors += project.places.problems.errors
    if not export.entries:
        export.problems.raise_errors(given)
        raise UserError(f"{given}: found no labelled images; give photographs with masks, or an export as {_FORMATS}")
    return export


def _sort_into_splits(export: Export, folder: Path, files: list[Path], project: YoloProject | None) -> None:
    problems, is_yolo = export.problems, any(entry.relative for entry in export.entries)
    places = project.places if project and is_yolo else Places()
    problems.errors += places.problems.errors
    problems.warnings += places.problems.warnings
    assign_splits(export.entries, folder, files, places, problems)
    follow_strays(export.entries, export.finder, problems)
    if project and "train" in {*places.folders.values(), *places.images.values()}:
        declared, entries, export.entries = DeclaredSplits(places), export.entries, []
        for entry in entries:
            is_meant = entry.listed or entry.image or declared.split_of(entry.source)
            (export.entries if is_meant else export.undeclared).append(entry)
        if export.undeclared:
            count, first = len(export.undeclared), export.undeclared[0].source
            problems.warnings.append(f"{count} label file(s) are in no split of {project.path}, such as {first}")
        if "train" not in export.splits:
            problems.errors.append(f"{project.path}: the images of `train` have no label files")
    if "train" in export.splits:  # beside a training split, other COCO files are draws from it
        export.entries = [entry for entry in export.entries if entry.split or entry.source not in export.category_ids]


def _warn_of_cvats_voc(export: Export, folder: Path) -> None:
    empty = [entry for entry in export.entries if entry.source.suffix == ".xml" and not (entry.boxes or entry.listed)]
    empty = [entry for entry in empty if not entry.has_mask]
    if empty and any((place / "labelmap.txt").is_file() for place in (folder, folder.parent)):
        export.problems.warnings.append(
            f"{len(empty)} label file(s) without boxes count as good parts, such as {empty[0].source}; CVAT's VOC "
            'export leaves out polygons, lines and tags, so if you used those, export as "CVAT for images"'
        )


def _pool_splits_if_training_has_no_defects(export: Export) -> None:
    """MVTec AD keeps every defect in test/."""
    with_defects = {entry.split for entry in export.entries if entry.boxes}
    if "train" in export.splits and with_defects and "train" not in with_defects:
        for entry in export.entries:
            entry.split = ""
        export.problems.warnings.append(
            f"{export.path}: train/ holds no defects, so all splits are read as one; `cwcn split` holds out a test set"
        )


def _list_files(path: Path, folder: Path, project: YoloProject | None) -> tuple[list[Path], list[Path]]:
    """The files that may hold labels, and the folders that may hold their images."""
    if path.is_file() and not project:
        return [path], [folder, *neighbouring_image_folders(folder)]
    places = project.places.roots if project else []
    # A named project file may share its folder with other data sets.
    inside = [folder] if path.is_dir() or not places else []
    roots = inside + [place for place in places if not (inside and place.is_relative_to(folder))]
    trees = dict.fromkeys([*roots, *filter(Path.is_dir, map(label_folder, roots[len(inside) :]))])
    files = list(dict.fromkeys(file for tree in trees if tree.is_dir() for file in walk(tree)))
    roots = [root for root in roots if root.is_dir()]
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
        elif is_label_studio(content):
            export.entries += read_label_studio(file, content, export.problems)
        elif alone or export.finder.has_image_for(file):
            raise UserError(f"{file}: not a label format that is read; export the labels as COCO")
    elif suffix == ".xml":
        root = read_xml(file)
        if is_voc(root):
            export.entries.append(read_voc(file, root, export.problems))
        elif is_cvat(root):
            export.entries += read_cvat(file, root, export.problems)
    elif suffix == ".txt" and file.name not in NAME_FILES:
        project = (
            projects.nearest(file.parent) if export.finder.has_image_for(file) or looks_like_labels(file) else None
        )
        if project:
            export.entries.append(read_yolo(file, project, export.problems))
        elif looks_like_labels(file):
            raise UserError(f"{export.path}: YOLO labels need their class names in data.yaml, classes.txt or obj.names")
