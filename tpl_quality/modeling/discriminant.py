"""A linear read-out of the pooled features in closed form. Unlike a trained head, it cannot memorise a small class."""

import numpy as np

SHRINKAGE = 0.5


def fit_discriminant(features: np.ndarray, labels: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Weights (K, P) and biases (K,) of shrinkage LDA with equal priors, for features (N, P)."""
    centre, scale = features.mean(0), features.std(0) + 1e-6
    standard = (features - centre) / scale
    means = np.stack([standard[labels == k].mean(0) for k in range(classes)])
    _, singular, axes = np.linalg.svd(standard - means[labels], full_matrices=False)  # cheap also where P >> N
    variances = singular**2 / len(features)
    floor = SHRINKAGE * variances.sum() / features.shape[1] + 1e-6
    inverse = 1 / ((1 - SHRINKAGE) * variances + floor)
    weights = means / floor + (means @ axes.T * (inverse - 1 / floor)) @ axes
    # The noise in a small class's mean makes every image look farther from it, by this much on average.
    noise = (variances * inverse).sum() / np.bincount(labels, minlength=classes)
    biases = (noise - (weights * means).sum(1)) / 2
    return weights / scale, biases - weights / scale @ centre
