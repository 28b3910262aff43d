"""From what the user points at (a file or an export's folder) to entries whose images have been found."""

import os
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ..core.errors import UserError, require
from ..core.files import read_json, read_text, walk
from ..core.images import is_image
from ..core.problems import Problems
from .finder import ImageFinder, neighbouring_image_folders
from .formats.coco import is_coco, read_coco
from .formats.entry import Entry, reporting, split_of
from .formats.labelme import is_labelme, read_labelme
from .formats.voc import read_voc
from .formats.yolo import NAME_FILES, YoloProject, read_project, read_yolo

# The splits that each purpose takes from an export that has several, in order of preference.
PREFERENCES = {"train": ("train", "", "val", "test"), "val": ("val", "test"), "test": ("test", "val")}
_FORMATS = "COCO, Pascal VOC, YOLO or LabelMe"
_PROJECT_SUFFIXES = (".yaml", ".yml", ".names")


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


def discover(path: Path, images: Path | None) -> Export:
    require(path.exists(), f"{path}: no such file or folder; check the path")
    require(images is None or images.is_dir(), f"{images}: no such folder; check --images")
    require(path.suffix.lower() != ".zip", f"{path}: unzip it, and give the folder")
    folder = path if path.is_dir() else path.parent
    if path.is_dir():
        project, files = _nearest_project(folder / "_", {}), walk(folder)
    elif _is_project_file(path):
        project, files = (
            read_project(path),
            [file for file in walk(folder) if file.suffix.lower() not in (".json", ".xml")],
        )
    else:
        project, files = None, [path]
    roots = [folder]
    if project and project.path.parent == folder:  # its folders may lie anywhere
        roots += [p for p in project.places if p.is_dir() and (".." in p.parts or not p.is_relative_to(folder))]
        files += [file for place in roots[1:] for file in walk(_label_folder(place))]
    if len(roots) == 1 and not any(map(is_image, files)):
        roots += neighbouring_image_folders(folder)
    export = Export(path, ImageFinder([images] if images else roots, explicit=images is not None))
    # A project file that the user named applies to every label file, wherever they lie.
    projects = {file.parent: project for file in files} if project and path.is_file() else {}
    for file in dict.fromkeys(files):
        with reporting(export.problems, file):
            _read_file(file, export, projects, alone=file == path)
    if not export.entries:
        export.problems.raise_errors(path)
        raise UserError(f"{path}: found no labelled images; give a {_FORMATS} export")
    _assign_splits(export, folder, files, project)
    return export


def _is_project_file(path: Path) -> bool:
    return path.name in NAME_FILES or path.suffix.lower() in _PROJECT_SUFFIXES


def _label_folder(images: Path) -> Path:
    return Path(*("labels" if part == "images" else part for part in images.parts))


def _nearest_project(label_file: Path, known: dict[Path, YoloProject]) -> YoloProject | None:
    """The class names that apply to a YOLO label file: those in its folder, or in the nearest one above."""
    for folder in [label_file.parent, *(label_file.parent / ("../" * up) for up in (1, 2, 3))]:
        folder = Path(os.path.normpath(folder))
        if folder not in known:
            found = [folder / name for name in NAME_FILES if (folder / name).is_file()]
            if not found:
                continue
            known[folder] = read_project(found[0])
        known[label_file.parent] = known[folder]
        return known[folder]
    return None


def _read_file(file: Path, export: Export, projects: dict[Path, YoloProject], alone: bool) -> None:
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
        in_labels = any(part == "labels" or part.startswith("obj_") for part in file.parts[-3:-1])
        if export.finder.has_image_for(file) or (in_labels and not file.stem.lower().startswith("readme")):
            project = _nearest_project(file, projects)
            if project is None:
                message = f"{export.path}: YOLO labels need their class names in data.yaml, classes.txt or obj.names"
                require(message in export.problems.errors, message)
            else:
                export.entries.append(read_yolo(file, project, export.problems))


def _assign_splits(export: Export, folder: Path, files: list[Path], project: YoloProject | None) -> None:
    """Splits come from the names of folders and COCO files, from lists of images, and from a YOLO project."""
    places = project.places if project else {}
    lists = {file: split for file in files if file.suffix == ".txt" and (split := split_of([file.stem]))}
    lists |= {place: split for place, split in places.items() if place.is_file()}
    by_stem = {}
    for file, split in sorted(lists.items(), key=lambda item: item[1] == "train"):
        with reporting(export.problems, file):
            for line in read_text(file).splitlines():
                name = PurePosixPath(line.strip().replace("\\", "/"))
                by_stem[name.stem if is_image(Path(name)) else name.name] = split
    by_folder = {_label_folder(place): split for place, split in places.items()} | places
    for entry in export.entries:
        source = entry.source
        inside = source.relative_to(folder) if source.is_relative_to(folder) else Path(source.name)
        stated = next((by_folder[parent] for parent in source.parents if parent in by_folder), "")
        named = split_of([*inside.parent.parts, inside.stem] if entry.listed else inside.parent.parts)
        entry.split = stated or named or ("" if entry.listed else by_stem.get(source.stem, ""))
