"""Reading a request for a verdict: one picture as the body, or a part's pictures as a form."""

import sys
from typing import Any

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from ..core.errors import UserError, require
from ..core.io.files import clean_name
from .answers import LONGEST_TEXT
from .inspector import printable
from .station import Inspection, Upload

MOST_PICTURES = 32
_FILE = {"type": "string", "format": "binary"}
_TEXT = {"type": "string", "maxLength": LONGEST_TEXT}
_FORM = {"images": {"type": "array", "items": _FILE, "maxItems": MOST_PICTURES}, "part": _TEXT, "lot": _TEXT}
REQUEST_BODY: dict[str, Any] = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {"schema": {"type": "object", "properties": _FORM, "required": ["images"]}},
    },
}


class _FormInMemory(MultiPartParser):
    spool_max_size = sys.maxsize  # the body is bounded and in memory already, and the disk may be full


async def read_inspection(request: Request, name: str, part: str, lot: str) -> Inspection:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return Inspection([Upload(name, await request.body())], _text(part), _text(lot))
    try:
        form = await _FormInMemory(request.headers, request.stream(), max_files=MOST_PICTURES, max_fields=8).parse()
    except (MultiPartException, ValueError) as error:
        raise UserError(f"the form cannot be read: {error}") from error
    try:
        pictures, texts = [], {"part": part, "lot": lot}
        for field, value in form.multi_items():
            if isinstance(value, UploadFile):
                pictures.append(Upload(_text(value.filename or ""), await value.read()))
            else:  # a picture that was sent as text must not go unjudged in silence
                require(field in texts, f"the form's field {field!r} is no file; only part and lot may be text")
                texts[field] = value
    finally:
        await form.close()
    require(pictures, "the form holds no file")
    return Inspection(pictures, _text(texts["part"]), _text(texts["lot"]), is_whole_part=True)


def _text(given: str) -> str:
    text = clean_name(printable(given))
    require(len(text) <= LONGEST_TEXT, f"a part, a lot or a file's name may have {LONGEST_TEXT} characters at most")
    return text
