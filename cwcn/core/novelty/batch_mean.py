"""The default test: how far a batch's mean lies from every mixture of the known classes.

The mean of any mixture of known classes lies in the convex hull of their means. The statistic is the squared
distance from that hull, in whitened features. Its null distribution is a bootstrap of cross-fitted residuals.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import nnls

from .outcome import Outcome

FOLDS = 4
DRAWS = 1000
SHRINKAGE = 0.3
LOT_SHARE = 0.5  # of the covariance that is taken from lots' means, so that directions in which lots differ count less
ALLOWANCE = 1.15  # on the null distances: the residuals are themselves a sample
ENOUGH_IMAGES = 20
ENOUGH_RUNS = 4  # of neighbours, in a class that the batch resembles: fewer cannot show how much lots differ
_RESEMBLING_SHARE = 0.25


def _whitening(residuals: np.ndarray, lot: int) -> np.ndarray:
    """(D, D). It is symmetric up to the channels' scales, so that the folds' results share their axes."""
    deviation = residuals.std(0)
    deviation += 0.05 * deviation.mean() + 1e-9  # a channel that was silent so far must not decide alone
    standard = residuals / deviation
    lots = uniform_filter1d(standard, lot, axis=0) * math.sqrt(lot)
    stacked = np.concatenate([standard * math.sqrt(1 - LOT_SHARE), lots * math.sqrt(LOT_SHARE)])
    values, vectors = np.linalg.eigh(stacked.T @ stacked / len(standard))
    return (vectors / np.sqrt((1 - SHRINKAGE) * values.clip(0) + SHRINKAGE)) @ vectors.T / deviation[:, None]


def fit_view(features: np.ndarray, groups: np.ndarray, lot: int) -> dict[str, np.ndarray]:
    """The whitening (D, D), the whitened means (G, D) and the cross-fitted residuals (N, D) of features (N, D).

    `groups` is sorted, and within a group the images keep their file order.
    """
    sizes = np.bincount(groups)
    means = np.stack([features[groups == group].mean(0) for group in range(len(sizes))])
    residuals = features - means[groups]
    folds = np.concatenate([np.arange(size) * FOLDS // size for size in sizes])
    crossed = np.zeros_like(residuals)
    for fold in np.unique(folds):
        others = residuals[folds != fold]
        crossed[folds == fold] = residuals[folds == fold] @ _whitening(others if len(others) else residuals, lot)
    crossed *= np.sqrt(sizes / np.maximum(sizes - 1, 1))[groups, None]  # residuals about their own mean are too small
    whitening = _whitening(residuals, lot)
    return {"whitening": whitening, "means": means @ whitening, "residuals": crossed}


def fit(features: np.ndarray, groups: np.ndarray, lot: int) -> dict[str, np.ndarray]:
    """The arrays that `BatchMeanTest` needs, from features (N, views, D) and each image's group: its class."""
    order = np.argsort(groups, kind="stable")
    views = [fit_view(view, groups[order], lot) for view in features[order].swapaxes(0, 1)]
    arrays = {key: np.stack([view[key] for view in views]).astype(np.float32) for key in views[0]}
    return arrays | {"groups": groups[order].astype(np.int64)}


def nearest_mixture(point: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, float]:
    """The shares (G,) of the hull's point that is nearest to `point`, and its squared distance."""
    offsets = (means - point).T.astype(np.float64)
    weight = np.abs(offsets).max() + 1e-9
    # The last row asks for shares that sum to 1; rescaling then gives the exact constrained solution.
    shares = nnls(np.vstack([offsets, np.full(len(means), weight)]), np.append(np.zeros(len(point)), weight))[0]
    shares /= shares.sum()
    return shares, float(np.square(offsets @ shares).sum())


class BatchMeanTest:
    def __init__(self, arrays: dict[str, np.ndarray], names: list[str], lot: int, false_alarm_rate: float) -> None:
        """`names` says what each group is."""
        self.arrays, self.names, self.lot, self.false_alarm_rate = arrays, names, lot, false_alarm_rate
        self.sizes = np.bincount(arrays["groups"])
        self.null_distances = lru_cache(maxsize=4)(self._null_distances)

    def _null_distances(self, size: int) -> np.ndarray:
        """(views, G, DRAWS): the squared error of a batch's mean against the estimate of its class's mean."""
        rng, distances = np.random.default_rng(size), []
        for group, count in enumerate(self.sizes.tolist()):
            residuals = self.arrays["residuals"][:, self.arrays["groups"] == group]
            lot = max(1, min(self.lot, count // 4))
            weights = _resample(size, count, lot, rng) - _resample(count, count, lot, rng)
            # Blocks drawn around the sample's own mean vary too little, by this factor.
            distances.append(np.square(weights @ residuals).sum(2) * count / max(count - lot + 1, 1))
        return ALLOWANCE * np.stack(distances, 1)

    def __call__(self, features: np.ndarray) -> Outcome:
        """features: (n, views, D)."""
        nulls, p_values, scores, mixtures = self.null_distances(len(features)), [], [], []
        for view, null in enumerate(nulls):
            points, means = features[:, view] @ self.arrays["whitening"][view], self.arrays["means"][view]
            shares, distance = nearest_mixture(points.mean(0), means)
            # Quantile by quantile, which is wider than a true mixture's null.
            p_values.append((1 + (shares @ np.sort(null, 1) >= distance).sum()) / (1 + DRAWS))
            energy = np.square(self.arrays["residuals"][view]).sum(1)
            usual = np.bincount(self.arrays["groups"], energy) / self.sizes + 1e-9
            scores.append((np.square(points[:, None] - means).sum(2) / usual).min(1))
            mixtures.append(shares)
        p_value = min(1.0, len(p_values) * float(min(p_values)))  # Bonferroni, over the views
        mixture = {name: round(float(share), 2) for name, share in zip(self.names, mixtures[0], strict=True)}
        details: dict[str, object] = {"nearest_mixture": {name: share for name, share in mixture.items() if share}}
        caveat = self._caveat(len(features), np.max(mixtures, 0))
        return Outcome(p_value <= self.false_alarm_rate and not caveat, p_value, np.max(scores, 0), caveat, details)

    def _caveat(self, size: int, shares: np.ndarray) -> str:
        """`shares` (G,) are the classes' parts in the mixture that is nearest to the batch."""
        # In a small batch one odd image decides, so the tail itself must have been seen.
        of_any = max(ENOUGH_IMAGES, math.ceil(len(self.arrays["means"]) / self.false_alarm_rate / size))
        needed = np.where(shares >= _RESEMBLING_SHARE, max(of_any, ENOUGH_RUNS * self.lot), of_any)
        scarce = [
            f"{count} of {name} where it takes {need}"
            for name, count, need in zip(self.names, self.sizes, needed, strict=True)
            if count < need
        ]
        return f"too few images to hold the false-alarm rate: the run has {', and '.join(scarce)}" if scarce else ""


def _resample(size: int, count: int, lot: int, rng: np.random.Generator) -> np.ndarray:
    """(DRAWS, count): the weights of `count` images in the mean of `size` of them, drawn in runs of `lot`."""
    runs, rest = divmod(size, lot)
    even = np.full(count, 1 / count)
    weights = np.zeros((DRAWS, count), np.float32)
    for number, length in ((runs, lot), (1, rest)):
        starts = rng.multinomial(number, even, DRAWS)
        for shift in range(length):
            weights += np.roll(starts, shift, 1)
    return weights / size
