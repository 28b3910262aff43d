"""Remembering frozen patch features, so that a job or a benchmark passes each image through the transformer once."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from cwcn.core.engine.patch_features import PatchFeatures
from cwcn.core.runtime.hardware import full_precision

MEMORY_BYTES = 3 << 30


class _Memory:
    """Keeps features until MEMORY_BYTES are used; the rest are computed each time, with the same result."""

    def __init__(self) -> None:
        self._kept: dict[tuple[bytes, bool, bytes], Tensor] = {}
        self._backbones: WeakKeyDictionary[PatchFeatures, bytes] = WeakKeyDictionary()
        self._room = MEMORY_BYTES

    def patches(self, backbone: PatchFeatures, image: Tensor) -> Tensor:
        device = backbone.mean.device
        is_mixed = torch.is_autocast_enabled(device.type)
        key = self._identity(backbone), is_mixed, _digest(image)
        if key in self._kept:
            return self._kept[key].to(device)
        patches = backbone(image[None])[0].to(torch.float16 if is_mixed else torch.float32)
        if patches.nbytes <= self._room:
            self._room -= patches.nbytes
            self._kept[key] = patches.cpu()
        return patches

    def _identity(self, backbone: PatchFeatures) -> bytes:
        if backbone not in self._backbones:
            backbone.load_pretrained()
            self._backbones[backbone] = _digest(torch.tensor(backbone.blocks), *backbone.state_dict().values())
        return self._backbones[backbone]


def _digest(*tensors: Tensor) -> bytes:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.digest()


_memory: ContextVar[_Memory | None] = ContextVar("patch memory", default=None)


@contextmanager
def remembering_patches() -> Iterator[None]:
    """Blocks that are nested share one memory."""
    token = _memory.set(_memory.get() or _Memory())
    try:
        yield
    finally:
        _memory.reset(token)


def patches_of(backbone: PatchFeatures, images: Tensor | Sequence[Tensor]) -> Tensor:
    """(N, patches, D), for N images (H, W, 3)."""
    memory = _memory.get()
    if memory is None:
        return backbone(images if isinstance(images, Tensor) else torch.stack(list(images)))
    patches = [memory.patches(backbone, image) for image in images]
    with full_precision(patches[0]):  # autocast refuses to stack float16
        return torch.stack(patches)
