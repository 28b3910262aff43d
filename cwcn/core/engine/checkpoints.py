"""Checkpoints of a run in progress. The two newest are kept, so that one damaged file never ends a run."""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch

from ..errors import UserError
from ..io.files import write_file
from ..runs.folder import CHECKPOINT_FILES


def list_checkpoints(folder: Path) -> list[Path]:
    return sorted(folder.glob(CHECKPOINT_FILES))


def save_checkpoint(folder: Path, step: int, state: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save(state, buffer)
    write_file(folder / f"step_{step:08d}.pt", buffer.getvalue())
    for old in list_checkpoints(folder)[:-2]:
        old.unlink()


def load_newest_checkpoint(folder: Path) -> dict[str, Any] | None:
    saved = list_checkpoints(folder)
    if not saved:
        return None
    try:
        with zipfile.ZipFile(saved[-1]) as archive:
            if archive.testzip():  # torch.load does not check the sums
                raise zipfile.BadZipFile
        return torch.load(saved[-1], map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file can raise nearly anything
        fallback = saved[-2].name if len(saved) > 1 else "the start"
        raise UserError(f"{saved[-1]} is damaged; delete it and --resume again to go on from {fallback}") from error
