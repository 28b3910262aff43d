"""Bringing the header of an older run or export up to today's format, in memory. Stored files never change."""

from typing import Any

from ..io.files import fingerprint
from ..policy import MAIN


def _from_1(header: dict[str, Any]) -> dict[str, Any]:
    # A format 1 export does not say whether it was ever checked in bf16, so it runs in float32.
    of_exports = {"bf16_checked": False, "networks": {MAIN: None}}
    return header | of_exports | {"format": 2, "date": None, "model_checksum": fingerprint(header["model"])}


_STEPS = {1: _from_1}


def migrate(header: dict[str, Any]) -> dict[str, Any]:
    while header["format"] in _STEPS:
        header = _STEPS[header["format"]](header)
    return header
