"""Is this a picture of the product at all? Its light, focus and look, against the training pictures'."""

import base64
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import numpy as np

from ..grouping import group_indices, spread_evenly
from ..io.images import WhiteLevel, rescale, to_rgb
from ..limits import TEXT, list_of, number

CLIPPED_FROM = 250
MOST_LOOKS = 200  # appearance vectors that a model keeps
_SHARP, _COARSELY_SHARP = 0.8, 0.55  # from these up, a picture is in focus whatever it shows
_NOISE_SHARPNESS = 2.5  # a picture with a higher coarse sharpness shows little but noise
_FEWEST_ALIKE, _STRAY_SHARE = 3, 0.2  # fewer pictures with one fault are accidents, and set no limit


class Measures(NamedTuple):
    """Of a picture on the 0-255 scale. Its detail is the size of second differences, in a pyramid of halved copies."""

    light: float  # the mean
    shadows: float  # the level that 1% lie below
    highlights: float  # the level that 0.5% lie above
    clipped: float  # the share that is white
    blank: float  # the share of rows, or of columns, that hold a single value
    detail: float  # at 8 px
    contrast: float  # the same, as a share of the light
    grain: float  # detail at 1 px over that at 8: about 25 for pure noise
    sharpness: float  # at 1 px over 4, in the direction that has least
    coarse_sharpness: float  # at 2 px over 8: it sees a blur under the sensor's noise
    short_side: int
    long_side: int


@dataclass(frozen=True)
class Picture:
    measures: Measures
    look: np.ndarray | None = field(default=None, compare=False)  # (D,): a network's early features, averaged


def measure(pixels: np.ndarray, white_level: WhiteLevel, scale: float) -> Measures:
    """At `scale`, where the model looks at the picture, but never enlarged."""
    small = rescale(pixels, min(1.0, scale))
    if small.dtype != np.uint8:
        small = to_rgb(small, white_level).round().astype(np.uint8)
    grey = small if small.ndim == 2 else cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    shares = cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel() / grey.size
    light, below = float(shares @ np.arange(256)), shares.cumsum()
    is_blank = (grey.max(axis) == grey.min(axis) for axis in (0, 1))
    at_1, at_2, at_4, at_8 = _detail_by_level(grey)
    return Measures(
        light=light,
        shadows=float(np.searchsorted(below, 0.01)),
        highlights=float(np.searchsorted(below, 0.995)),
        clipped=float(shares[CLIPPED_FROM:].sum()),
        blank=max(float(lines.mean()) for lines in is_blank),
        detail=float(at_8.mean()),
        contrast=float(at_8.mean()) / (light + 5),
        grain=float(at_1.mean() / at_8.mean()),
        sharpness=float((at_1 / at_4).min()),
        coarse_sharpness=float((at_2 / at_8).min()),
        short_side=min(pixels.shape[:2]),
        long_side=max(pixels.shape[:2]),
    )


def _detail_by_level(grey: np.ndarray) -> np.ndarray:
    """(4, 2): across and down, at each level. The floor keeps the ratios of a flat picture finite."""
    level: np.ndarray = grey.astype(np.float32)
    sums = []
    for _ in range(4):
        differences = (cv2.Sobel(level, -1, *order, ksize=1) for order in ((2, 0), (0, 2)))
        sums.append([cv2.norm(each, cv2.NORM_L1) / level.size for each in differences])
        level = cv2.pyrDown(level)
    return np.array(sums) + 0.02


@dataclass(frozen=True)
class PictureLimits:
    """The defaults need no stored data: they stop only what no camera on any line should give."""

    least_highlights: float = 12
    most_clipped: float = 0.5
    backlit_shadows: float = 48  # a mostly white picture with shadows this dark shows a backlit part
    most_blank: float = 0.3
    least_detail: float = 0.19
    least_contrast: float = 0
    most_grain: float = 1e6
    least_sharpness: float = 0.17
    least_coarse_sharpness: float = 0.2
    least_sides: Sequence[float] = (0, 0)  # short, long
    most_sides: Sequence[float] = (1e9, 1e9)
    looks: str = ""  # the known pictures' looks, and last their spread: float16 (N + 1, D), in base64
    usual_look: float = 0  # the distance from the others that nine known pictures in ten stay within
    most_look: float = 0

    def __post_init__(self) -> None:
        sides = list_of(number(0), 2, 2)
        for name, value in vars(self).items():
            (TEXT if name == "looks" else sides if name.endswith("sides") else number(0)).check(name, value)

    def fault(self, picture: Picture) -> str:
        """Why the picture cannot be trusted, in words; empty if it can."""
        return self._fault_of_light(picture.measures) or self._fault_of_content(picture)

    def _fault_of_light(self, seen: Measures) -> str:
        if seen.highlights < self.least_highlights:
            return "the picture is black or far too dark"
        if seen.clipped > self.most_clipped and seen.shadows >= self.backlit_shadows:
            return "the picture is overexposed"
        if seen.detail < self.least_detail or seen.contrast < self.least_contrast or seen.grain > self.most_grain:
            return "the picture is flat or empty"
        if seen.blank > self.most_blank:
            return "the picture is cut off"
        if seen.sharpness < self.least_sharpness or seen.coarse_sharpness < self.least_coarse_sharpness:
            return "the picture is blurred, or magnified"
        return ""

    def _fault_of_content(self, picture: Picture) -> str:
        sides = np.array([picture.measures.short_side, picture.measures.long_side])
        if (sides < self.least_sides).any():
            return "the picture is far smaller than the training pictures: cut off, or at another magnification"
        if picture.look is None or not self.looks:
            return ""
        known, spread = self._known_looks(len(picture.look))
        distance = _nearest(picture.look[None], known, spread)[0]
        # A larger frame may show more of the same, and then it looks no stranger than the known ones do.
        if (sides > self.most_sides).all() and distance > 1.15 * self.usual_look:
            return "the picture is at another magnification than the training pictures"
        return "the picture is unlike any that the model was trained on" if distance > self.most_look else ""

    def _known_looks(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        stored = np.frombuffer(base64.b64decode(self.looks), "<f2").reshape(-1, width).astype(np.float32)
        return stored[:-1], stored[-1]

    def widened(self, pictures: Sequence[Picture]) -> "PictureLimits":
        """So that these true pictures of the product pass too."""
        pictures = without_accidents(pictures, self)
        fitted = vars(fit_limits([picture.measures for picture in pictures]))
        if self == PictureLimits():
            return PictureLimits(**fitted)
        wider = {name: np.minimum(getattr(self, name), fitted[name]) for name in fitted if name.startswith("least_")}
        wider |= {name: np.maximum(getattr(self, name), fitted[name]) for name in fitted if name.startswith("most_")}
        limits = replace(self, **{name: value.tolist() for name, value in wider.items()})
        strange = [picture.look for picture in pictures if picture.look is not None and limits.fault(picture)]
        if not (strange and self.looks):
            return limits
        known, spread = self._known_looks(len(strange[0]))
        return replace(limits, looks=_pack(np.concatenate([known, spread_evenly(strange, MOST_LOOKS)]), spread))


def without_accidents(pictures: Sequence[Picture], limits: PictureLimits | None = None) -> list[Picture]:
    """A black frame that slipped in must not teach that black is fine. If many are alike, that is the product."""
    faults = list(map((limits or PictureLimits()).fault, pictures))
    enough = min(max(_FEWEST_ALIKE, _STRAY_SHARE * len(faults)), len(faults) / 2)
    accidents = {fault for fault, count in Counter(faults).items() if fault and count < enough}
    kept = [picture for picture, fault in zip(pictures, faults, strict=True) if fault not in accidents]
    return kept or list(pictures)


def fit_limits(known: Sequence[Measures]) -> PictureLimits:
    """Well outside all that the `known` pictures show, and the more so the fewer and the more varied they are."""
    lowest, highest = Measures(*np.min(known, 0).tolist()), Measures(*np.max(known, 0).tolist())

    def slack(name: str) -> float:
        return ((getattr(highest, name) + 1e-3) / (getattr(lowest, name) + 1e-3)) ** (2.5 / (len(known) + 1))

    def least(name: str, margin: float) -> float:
        return round(getattr(lowest, name) / margin / slack(name), 5)

    is_featureless = lowest.coarse_sharpness > _NOISE_SHARPNESS  # then a defect lowers the ratios, and a blur hardly
    return PictureLimits(
        least_highlights=least("highlights", 2.5),
        most_clipped=round(highest.clipped + (0.3 + 0.6 / (len(known) + 1)) * (1 - highest.clipped), 5),
        backlit_shadows=0,
        most_blank=round(highest.blank + 0.08, 5),
        least_detail=0,
        least_contrast=least("contrast", 2.2),
        most_grain=round(highest.grain * 2.5 * slack("grain"), 5),
        least_sharpness=0 if is_featureless else min(least("sharpness", 2), _SHARP),
        least_coarse_sharpness=0 if is_featureless else min(least("coarse_sharpness", 1.5), _COARSELY_SHARP),
        least_sides=[least("short_side", 1.8), least("long_side", 1.5)],
        most_sides=[highest.short_side * 1.5, highest.long_side * 1.5],
    )


def with_looks(limits: PictureLimits, looks: Sequence[np.ndarray], parts: Sequence[object]) -> PictureLimits:
    """`looks` (N, D) are of views of known pictures, and `parts` says which physical part each one shows."""
    known, groups = np.array(looks), group_indices(parts).values()
    if len(groups) < 3:
        return limits
    spread = known.std(0)
    spread += 0.5 * np.median(spread) + 1e-4  # a channel that was silent so far must not decide alone
    unseen = np.concatenate([_nearest(known[group], np.delete(known, group, 0), spread) for group in groups])
    usual = float(np.percentile(unseen, 90))
    margin = 1.4 + 1.5 / math.sqrt(len(groups))
    return replace(limits, looks=_pack(known, spread), usual_look=round(usual, 4), most_look=round(usual * margin, 4))


def _nearest(looks: np.ndarray, known: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """(N,): the root mean square difference from the nearest known look, in units of `spread`."""
    return np.sqrt(np.square((looks[:, None] - known) / spread).mean(2).min(1))


def _pack(known: np.ndarray, spread: np.ndarray) -> str:
    return base64.b64encode(np.vstack([known, spread]).astype("<f2").tobytes()).decode()
