"""The header that a run's manifest and an exported file share: the format, the task and the prediction settings."""

from collections.abc import Iterable, Mapping
from typing import Any

from ... import __version__
from ..console import note
from ..errors import UserError, require
from ..io.files import fingerprint, now
from .migrations import migrate

Header = dict[str, Any]

FORMAT_VERSION = 2
COMMANDS = {"detection": "cwcn", "quality": "tpl-quality"}


def make_header(task: str, settings: Mapping[str, Any], training_images: Iterable[str]) -> Header:
    return {
        "format": FORMAT_VERSION,
        "task": task,
        "version": __version__,
        "date": now(),
        "model": dict(settings),
        "model_checksum": fingerprint(settings),
        "training_images": sorted(set(training_images)),
    }


def read_header(stored: Any, task: str, source: object) -> Header:
    """A stored header in today's format."""
    require(isinstance(stored, dict) and type(stored.get("format")) is int, f"{source} was not written by cwcn")
    require(
        stored["format"] <= FORMAT_VERSION,
        f"{source} has format {stored['format']} and this release reads up to {FORMAT_VERSION}; upgrade cwcn",
    )
    found = str(stored.get("task"))
    require(found == task, f"{source} holds a {found} model; use the `{COMMANDS.get(found, 'other')}` command")
    for key, kind in {"model": dict, "training_images": list}.items():
        require(isinstance(stored.get(key), kind), f"{source} is damaged: it has no {key!r}")
    return migrate(stored)


def read_settings[T](kind: type[T], header: Header, source: object) -> T:
    """The prediction settings as the dataclass `kind`, which checks their ranges."""
    edited = header.get("model_checksum") != fingerprint(header["model"])
    try:
        settings = kind(**header["model"] | ({"calibrated": False} if edited else {}))
    except (TypeError, ValueError, AttributeError, UserError) as error:
        raise UserError(f"the settings in {source} cannot be used: {error}") from error
    if edited:
        note(f"warning: the settings in {source} were edited, so the model counts as uncalibrated")
    return settings
