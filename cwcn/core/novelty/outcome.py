"""What either novelty test says of a batch."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Outcome:
    is_new: bool
    p_value: float
    scores: np.ndarray  # for each image; higher is more unusual
    caveat: str = ""  # why the false-alarm rate cannot be promised, if it cannot
    details: dict[str, object] = field(default_factory=dict)
