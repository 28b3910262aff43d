"""Photometric augmentation: the same part under another light."""

import cv2
import numpy as np


def log_uniform(rng: np.random.Generator, spread: float) -> float:
    """A factor between 1 / (1 + spread) and 1 + spread."""
    return float((1 + spread) ** rng.uniform(-1, 1))


def relight(image: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Change the exposure and the contrast of a float32 image in 0-255, each by up to a factor of 1 + strength."""
    exposure, contrast = log_uniform(rng, strength), log_uniform(rng, strength)
    level = float(image[::4, ::4].mean())
    lit = cv2.addWeighted(image, exposure * contrast, image, 0, exposure * level * (1 - contrast))
    return np.clip(lit, 0, 255, out=lit)
