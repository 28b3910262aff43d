"""A linear read-out of the pooled features in closed form. Unlike a trained head, it cannot memorise a small class."""

import numpy as np

SHRINKAGE = 0.5
PRIOR_IMAGES = 7  # a class in a new geometry is expected where the old one has it, shifted; as firmly as this many show
SHARE_POWER = 0.25  # a geometry's share of the covariance grows as this power of its number of images


def fit_discriminant(features: np.ndarray, cells: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights (G * K, P) and biases (G * K,) of shrinkage LDA with equal priors, for features (N, P).

    Each class has a mean in each of the G geometries, since a geometry can move the features more than a defect does.
    `cells` (N,) holds geometry * K + class. Several rows may be views of one image; `counts` (G, K) counts the images.
    """
    centre, scale = features.mean(0), features.std(0) + 1e-6
    standard, geometries = (features - centre) / scale, cells // counts.shape[1]
    members = np.eye(counts.size)[cells].T  # (G * K, N)
    averages = members @ standard / members.sum(1, keepdims=True).clip(1)
    shares = counts.sum(1) ** SHARE_POWER
    row_weights = (shares / shares.sum())[geometries] / np.bincount(geometries)[geometries]
    residuals = (standard - averages[cells]) * np.sqrt(row_weights)[:, None]
    _, singular, axes = np.linalg.svd(residuals, full_matrices=False)  # cheap also where P >> N
    variances = singular**2
    floor = SHRINKAGE * variances.sum() / features.shape[1] + 1e-6
    inverse = 1 / ((1 - SHRINKAGE) * variances + floor)
    borrowing = _borrowing(counts)
    means = borrowing @ averages
    weights = means / floor + (means @ axes.T * (inverse - 1 / floor)) @ axes
    # The noise in a small class's mean makes every image look farther from it, by this much on average.
    noise = (variances * inverse).sum() * borrowing**2 @ (1 / counts.ravel().clip(1))
    biases = (noise - (weights * means).sum(1)) / 2
    return weights / scale, biases - weights / scale @ centre


def _borrowing(counts: np.ndarray) -> np.ndarray:
    """(G * K, G * K): draws each mean toward the least-squares fit of class plus geometry, small cells the most."""
    geometries, classes = counts.shape
    design = np.hstack([np.tile(np.eye(classes), (geometries, 1)), np.repeat(np.eye(geometries), classes, 0)])
    root, trust = np.sqrt(counts.ravel()), counts.ravel() / (counts.ravel() + PRIOR_IMAGES)
    additive = design @ np.linalg.pinv(design * root[:, None], 1e-9) * root
    return np.diag(trust) + (1 - trust)[:, None] * additive
