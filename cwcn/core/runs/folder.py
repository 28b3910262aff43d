"""A finished run folder: what it holds, and reading it back whole."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import UserError, require
from ..io.files import PathLike, checksum, fingerprint, read_json
from ..io.outputs import MANIFEST
from .header import Header, read_header

CONFIG = "config.yaml"
WEIGHTS = "model.safetensors"
METRICS = "metrics.json"
LOG = "log.txt"
CHECKPOINTS = "checkpoints"
CHECKPOINT_FILES = f"step_{'[0-9]' * 8}.pt"
STARTED = f"{CHECKPOINTS}/started.json"  # the settings of a training that has not finished
STAGED = f"{CHECKPOINTS}/finished"  # where a run's files are written, before they all move into place


@dataclass(frozen=True)
class Run:
    folder: Path
    manifest: Header
    later_scores: Mapping[str, Any] = field(default_factory=dict)  # on other data than the folder's own report

    @classmethod
    def open(cls, folder: PathLike, task: str) -> "Run":
        folder = Path(folder).parent if Path(folder).name == WEIGHTS else Path(folder)  # as Detectron2 users name it
        if (folder / STAGED / MANIFEST).is_file() or not (folder / MANIFEST).is_file():
            require(
                (folder / CHECKPOINTS).is_dir(), f"{folder} is not a run folder (it has no {MANIFEST}); check the path"
            )
            advice = ", with --resume" if (folder / STARTED).is_file() else ""
            raise UserError(f"{folder} is unfinished; repeat the command that started it{advice}")
        manifest = read_header(read_json(folder / MANIFEST), task, folder)
        require(isinstance(manifest.get("files"), dict), f"{folder / MANIFEST} is damaged: it has no 'files'")
        return cls(folder, manifest)

    @property
    def classes(self) -> list[str]:
        return self.manifest["model"]["classes"]

    @property
    def metrics(self) -> dict[str, Any]:
        return read_json(self.folder / METRICS) | dict(self.later_scores)

    @property
    def weights_checksum(self) -> str:
        return fingerprint({name: value for name, value in self.manifest["files"].items() if name != CONFIG})

    def file(self, name: str) -> Path:
        """The path of one of the run's files, once its checksum has been verified."""
        path = self.folder / name
        require(path.parent == self.folder, f"{self.folder / MANIFEST} names a file outside the run: {name}")
        require(path.is_file(), f"{path} is missing; copy the whole run folder again")
        is_intact = checksum(path.read_bytes()) == self.manifest["files"].get(name)
        require(is_intact, f"{path} is damaged or was changed; copy it again")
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
