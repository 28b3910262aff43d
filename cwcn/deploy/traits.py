"""What the drift alarm follows in a detector's pictures."""

import numpy as np

from ..core.novelty.drift_reference import Traits, traits_of
from ..core.policy import Outputs
from ..core.runtime.picture_check import Picture


def picture_traits(picture: Picture, patches: Outputs | None) -> Traits:
    """With a good-parts model, the feature is the median patch's distance from good parts, which no defect moves."""
    features = np.log([np.median(patches["distance"]).clip(1e-6)]) if patches else picture.look
    return traits_of(picture.measures, features)
