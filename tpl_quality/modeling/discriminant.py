"""A linear read-out of the pooled features in closed form. Unlike a trained head, it cannot memorise a small class."""

from typing import NamedTuple

import numpy as np

SHRINKAGE = 0.5
PRIOR_IMAGES = 7  # a class in a new geometry is expected where the old one has it, shifted; as firmly as this many show
SHARE_POWER = 0.25  # a geometry's share of the covariance grows as this power of its number of images


class _Whitening(NamedTuple):
    """The inverse of the shrunk within-class covariance, kept as its principal axes: cheap also where P >> N."""

    axes: np.ndarray  # (R, P)
    variances: np.ndarray  # (R,) along them, before shrinking
    floor: float  # the shrunk variance in all other directions

    @classmethod
    def of(cls, residuals: np.ndarray) -> "_Whitening":
        _, singular, axes = np.linalg.svd(residuals, full_matrices=False)
        variances = singular**2
        return cls(axes, variances, SHRINKAGE * variances.sum() / residuals.shape[1] + 1e-6)

    @property
    def precisions(self) -> np.ndarray:
        return 1 / ((1 - SHRINKAGE) * self.variances + self.floor)

    def solve(self, rows: np.ndarray) -> np.ndarray:
        """rows (M, P) times the inverse covariance."""
        along_axes = rows @ self.axes.T
        return rows / self.floor + (along_axes * (self.precisions - 1 / self.floor)) @ self.axes


def fit_discriminant(features: np.ndarray, cells: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights (G * K, P) and biases (G * K,) of shrinkage LDA with equal priors, for features (N, P).

    Each class has a mean in each of the G geometries, since a geometry can move the features more than a defect does.
    `cells` (N,) holds geometry * K + class. Several rows may be views of one image; `counts` (G, K) counts the images.
    """
    centre, scale = features.mean(0), features.std(0) + 1e-6
    standard = (features - centre) / scale
    members = np.eye(counts.size)[cells].T  # (G * K, N)
    averages = members @ standard / members.sum(1, keepdims=True).clip(1)
    row_weights = _row_weights(cells // counts.shape[1], counts)
    whitening = _Whitening.of((standard - averages[cells]) * np.sqrt(row_weights)[:, None])
    borrowing = _borrowing(counts)
    means = borrowing @ averages
    weights = whitening.solve(means)
    # The noise in a small class's mean makes every image look farther from it, by this much on average.
    noise_of_one_image = (whitening.variances * whitening.precisions).sum()
    noise = noise_of_one_image * borrowing**2 @ (1 / counts.ravel().clip(1))
    biases = (noise - (weights * means).sum(1)) / 2
    return weights / scale, biases - weights / scale @ centre


def _row_weights(geometries: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(N,): each row's part in the covariance. A geometry's share is spread evenly over its rows."""
    shares = counts.sum(1) ** SHARE_POWER
    return (shares / shares.sum())[geometries] / np.bincount(geometries)[geometries]


def _borrowing(counts: np.ndarray) -> np.ndarray:
    """(G * K, G * K): draws each mean toward the least-squares fit of class plus geometry, small cells the most."""
    geometries, classes = counts.shape
    design = np.hstack([np.tile(np.eye(classes), (geometries, 1)), np.repeat(np.eye(geometries), classes, 0)])
    root, trust = np.sqrt(counts.ravel()), counts.ravel() / (counts.ravel() + PRIOR_IMAGES)
    additive = design @ np.linalg.pinv(design * root[:, None], 1e-9) * root
    return np.diag(trust) + (1 - trust)[:, None] * additive
