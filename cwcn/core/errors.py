"""The one exception that users see."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_TRAINING_PACKAGES = ("detectron2", "fvcore", "onnx", "pywt", "safetensors", "sklearn", "timm", "torch", "torchvision")


class UserError(Exception):
    """Something the user can put right. The commands print its message with no traceback."""


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise UserError(f"{what} is {value!r}; choose from {', '.join(choices)}")


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


@contextmanager
def explaining_missing_packages() -> Iterator[None]:
    """A line PC may have only what exported models need. Say what to install, where something needs more."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _TRAINING_PACKAGES:
            raise
        raise UserError(
            f"{package} is not installed, and training and run folders need PyTorch, Detectron2 and cwcn[train]; "
            "run `make env` in the cwcn checkout, or predict with an exported .onnx file"
        ) from error


def did_you_mean(word: str, known: Collection[str]) -> str:
    close = get_close_matches(word, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]
