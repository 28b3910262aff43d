"""Reading one folder a class."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cwcn.core.console import progress_bar
from cwcn.core.errors import UserError, require
from cwcn.core.io.files import PathLike, clean_name, fingerprint, read_bytes
from cwcn.core.io.images import ImageFacts, decode, is_image, list_images, read_image
from cwcn.core.io.masks import without_masks
from cwcn.core.io.problems import Problems
from cwcn.core.io.threads import map_ahead


@dataclass(frozen=True)
class Example:
    name: str  # the file's path, or its place in a run's sample
    label: str | None  # None where it is unlabelled
    facts: ImageFacts
    content: bytes | None = field(default=None, repr=False)  # for an image that has no file of its own
    domain: int = 0  # counts up with each adaptation

    @property
    def key(self) -> int:
        """A number that depends on the original pixels alone."""
        return zlib.crc32(self.facts.digest.encode())

    def pixels(self) -> np.ndarray:
        return decode(self.content or read_bytes(Path(self.name)), self.name)[0]


def class_counts(examples: Sequence[Example]) -> dict[str, int]:
    return dict(sorted(Counter(example.label for example in examples if example.label is not None).items()))


def label_indices(examples: Sequence[Example], classes: list[str]) -> np.ndarray:
    return np.array([classes.index(str(example.label)) for example in examples], np.int64)


def _natural_order(path: Path) -> list[object]:
    """cell9 before cell10: neighbours in this order are taken to come from one lot."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", str(path)))]


def class_folders(folder: Path) -> list[Path]:
    require(folder.is_dir(), f"{folder}: no such folder; it should hold one folder of images a class")
    return [path for path in sorted(folder.iterdir()) if path.is_dir() and not path.name.startswith((".", "__"))]


def read_class_folders(folder: PathLike) -> list[Example]:
    """Every image below FOLDER/CLASS/, decoded and checked, with copies left out."""
    folder, problems = Path(folder), Problems()
    classes = class_folders(folder)
    require(classes, f"{folder} has no class folders; put the images in {folder / 'CLASS'}/")
    splits = {path.name.lower() for path in classes} & {"train", "val", "valid", "test"}
    require(
        "train" not in splits or not class_folders(next(path for path in classes if path.name.lower() == "train")),
        f"{folder} holds splits, not classes; give one of them, such as {folder / 'train'}",
    )
    loose = [path for path in folder.iterdir() if is_image(path) and path.is_file() and not path.name.startswith(".")]
    if loose:
        problems.warnings.append(
            f"{len(loose)} image(s) lie outside the class folders and are left out, such as {loose[0]}"
        )
    labels: dict[Path, str | None] = {}
    spellings: dict[str, Path] = {}
    pictures = {path: list_images(path) for path in classes}
    photographs = set(without_masks([image for images in pictures.values() for image in images], folder))
    for path in classes:
        images = [image for image in pictures[path] if image in photographs]
        if pictures[path] and not images:  # a folder of masks is no class
            continue
        if not images:
            problems.errors.append(f"the class folder {path} holds no images; fill it or remove it")
        if spellings.setdefault(clean_name(path.name).casefold(), path) != path:
            problems.errors.append(
                f"{path} and {spellings[clean_name(path.name).casefold()]} name one class; merge them"
            )
        labels |= dict.fromkeys(sorted(images, key=_natural_order), clean_name(path.name))
    return read_labelled(labels, problems, folder)


def read_unlabelled(folder: PathLike) -> list[Example]:
    images = without_masks(list_images(Path(folder)), Path(folder))
    require(images, f"{folder} holds no images")
    return read_labelled(dict.fromkeys(sorted(images, key=_natural_order)), Problems(), Path(folder))


def read_labelled(labels: dict[Path, str | None], problems: Problems, source: Path) -> list[Example]:
    copies: dict[str, list[Example]] = defaultdict(list)
    results = map_ahead(lambda path: ImageFacts.of(read_image(path)), labels)
    for path, facts in progress_bar(results, "reading images", total=len(labels)):
        if isinstance(facts, UserError):
            problems.errors.append(str(facts))
        else:
            copies[facts.digest].append(Example(str(path), labels[path], facts))
    for same in copies.values():
        names = " and ".join(example.name for example in same)
        if len({example.label for example in same}) > 1:
            problems.errors.append(f"{names} are the same image in different classes; keep one")
        elif len(same) > 1:
            problems.warnings.append(f"{names} are the same image; it counts once")
    problems.raise_errors(source)
    problems.tell_warnings()
    return [same[0] for same in copies.values()]


def require_known(examples: Sequence[Example], classes: Sequence[str], source: object) -> None:
    unknown = [name for name in class_counts(examples) if name not in classes]
    require(
        not unknown,
        f"{source} has the class(es) {', '.join(unknown)}, and the model knows {', '.join(classes)}; "
        "classes are matched by folder name, and `tpl-quality add-class` teaches a new one",
    )


def digest_of(examples: Sequence[Example]) -> str:
    """Changes with the pixels, the labels and their order."""
    return fingerprint([(example.facts.digest, example.label) for example in examples])
