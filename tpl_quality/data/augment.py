"""Training views. Zooming pads and never crops, since a defect can lie anywhere in the picture."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch

from cwcn.core.engine.lighting import relight
from cwcn.core.engine.pairs import IGNORED, ImageCache, Sample
from cwcn.core.io.images import MIRRORS, WhiteLevel, resize, to_rgb

from .folders import Example


class ViewMapper:
    def __init__(
        self,
        examples: Sequence[Example],
        classes: Sequence[str],
        size: int,
        white_level: WhiteLevel,
        *,
        flip: bool,
        all_flips_up_to: int,
        zoom: float,
        light: float,
    ) -> None:
        self.examples, self.classes, self.size, self.white_level = examples, list(classes), size, white_level
        self.flip, self.zoom, self.light = flip, zoom, light
        groups = [(example.label, example.domain) for example in examples]
        sizes = Counter(groups)
        self.has_one_mirror = [0 < all_flips_up_to < sizes[group] for group in groups]
        self._pixels = ImageCache(self._load)

    def _load(self, index: int) -> np.ndarray:
        return resize(self.examples[index].pixels(), self.size, self.size)

    def __call__(self, index: int, rng: np.random.Generator) -> Sample:
        pixels, example = self._pixels[index], self.examples[index]
        if self.zoom and rng.random() < 0.7:  # the rest stay at the size that prediction uses
            width, height = np.round(self.size / (1 + self.zoom * rng.random(2))).astype(int).tolist()
            left, top = rng.integers(self.size - width + 1), rng.integers(self.size - height + 1)
            shrunk = resize(pixels, width, height)
            pixels = np.full_like(pixels, np.median(np.concatenate([pixels[0], pixels[-1]]), 0))
            pixels[top : top + height, left : left + width] = shrunk
        if self.flip:
            axes: tuple[int, ...] = tuple(np.flatnonzero(rng.random(2) < 0.5).tolist())
            if self.has_one_mirror[index]:
                axes = MIRRORS[example.key % len(MIRRORS)] if 0 in axes else ()
            pixels = np.ascontiguousarray(np.flip(pixels, axes))
        image = relight(to_rgb(pixels, self.white_level), self.light, rng)
        label = IGNORED if example.label is None else self.classes.index(example.label)
        return {"image": torch.from_numpy(image), "label": label, "key": example.key}
