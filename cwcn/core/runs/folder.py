"""A finished run folder: what it holds, and reading it back whole."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ..errors import UserError, require
from ..io.files import PathLike, read_json

T = TypeVar("T")

FORMAT_VERSION = 1
MANIFEST = "run.json"  # written last: a folder that has it is complete
CONFIG = "config.yaml"
WEIGHTS = "model.safetensors"
METRICS = "metrics.json"
REPORT = "report.html"
LOG = "log.txt"
CHECKPOINTS = "checkpoints"
COMMANDS = {"detection": "cwcn", "quality": "tpl-quality"}


def checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def check_header(header: Any, task: str, source: object) -> None:
    """Check the format version and the task of a run's manifest or an exported file's metadata."""
    require(isinstance(header, dict) and type(header.get("format")) is int, f"{source} was not written by cwcn")
    require(
        header["format"] <= FORMAT_VERSION,
        f"{source} has format {header['format']} and this release reads up to {FORMAT_VERSION}; upgrade cwcn",
    )
    found = str(header.get("task"))
    require(found == task, f"{source} holds a {found} model; use the `{COMMANDS.get(found, 'other')}` command")


def read_settings(kind: type[T], header: dict[str, Any], source: object) -> T:
    """The prediction settings in a manifest or an exported file's header, as the dataclass `kind`."""
    try:
        return kind(**header["model"])
    except (KeyError, TypeError) as error:
        raise UserError(f"the settings in {source} are damaged ({error}); copy it again") from error


@dataclass(frozen=True)
class Run:
    folder: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, folder: PathLike, task: str) -> "Run":
        folder = Path(folder).parent if Path(folder).name == WEIGHTS else Path(folder)  # as Detectron2 users name it
        if not (folder / MANIFEST).is_file():
            if (folder / CHECKPOINTS).is_dir():
                raise UserError(f"{folder} is unfinished; repeat the command that started it, with --resume")
            raise UserError(f"{folder} is not a run folder (it has no {MANIFEST}); check the path")
        manifest = read_json(folder / MANIFEST)
        check_header(manifest, task, folder)
        for key, kind in {"model": dict, "files": dict, "training_images": list}.items():
            require(isinstance(manifest.get(key), kind), f"{folder / MANIFEST} is damaged: it has no {key!r}")
        return cls(folder, manifest)

    @property
    def classes(self) -> list[str]:
        return self.manifest["model"]["classes"]

    @property
    def metrics(self) -> dict[str, Any]:
        return read_json(self.folder / METRICS)

    def file(self, name: str) -> Path:
        """The path of one of the run's files, once its checksum has been verified."""
        path = self.folder / name
        require(path.parent == self.folder, f"{self.folder / MANIFEST} names a file outside the run: {name}")
        require(path.is_file(), f"{path} is missing; copy the whole run folder again")
        require(checksum(path) == self.manifest["files"].get(name), f"{path} is damaged or was changed; copy it again")
        return path


def refuse_shared_images(trained: Iterable[str], tested: Iterable[tuple[object, str]]) -> None:
    """`trained` holds pixel digests, and `tested` (name, digest) pairs."""
    seen = set(trained)
    shared = [str(name) for name, digest in tested if digest in seen]
    if shared:
        more = f" and {len(shared) - 3} more" if len(shared) > 3 else ""
        raise UserError(
            f"the same image is in the training and the test data, which would flatter the score: "
            f"{', '.join(shared[:3])}{more}; remove the copies from one side"
        )
