"""Noting the training pictures' light, focus and features, for the station's drift alarm."""

from collections.abc import Sequence
from typing import Any

from cwcn.core.grouping import spread_evenly
from cwcn.core.novelty.drift_reference import MOST_PICTURES, store_reference, traits_of

from ..data.folders import Example
from ..deploy.batches import in_batches, prepare_all
from ..deploy.grader import Grader, picture_of


def reference_of_grader(grader: Grader, trained: Sequence[Example], held_out: Sequence[Example]) -> dict[str, Any]:
    """Only held-out images give features: those that were trained on lie nearer their class than new ones will."""
    trained, held_out = (spread_evenly(examples, MOST_PICTURES // 2) for examples in (trained, held_out))
    traits = [traits_of(picture_of(image).measures, None) for image in prepare_all(grader.settings, trained)]
    for batch in in_batches(prepare_all(grader.settings, held_out)):
        traits += [grade.traits() for grade in grader.grades(batch)]
    return store_reference(traits, [f"{example.domain} {example.label}" for example in [*trained, *held_out]])
