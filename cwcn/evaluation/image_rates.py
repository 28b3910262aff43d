"""How well single images are told apart, for the kinds of defect that the model knows and for the others."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.policy import NG, OK, REVIEW
from ..core.reporting.rates import rate
from ..data.records import Record
from ..deploy.settings import DetectorSettings
from ..deploy.verdicts import Prediction
from .labelled_parts import faults_of, is_bad
from .operating_point import share_with


def auroc(bad: Sequence[float], good: Sequence[float]) -> float | None:
    """The chance, from 0 to 100, that a bad image scores above a good one. Ties count half."""
    if not (bad and good):
        return None
    ordered = np.sort(good)
    below = np.searchsorted(ordered, bad, "left") + np.searchsorted(ordered, bad, "right")
    return round(50 * float(below.mean()) / len(good), 2)


def image_rates(
    records: Sequence[Record], predictions: Sequence[Prediction], settings: DetectorSettings
) -> dict[str, Any]:
    """An image is of an unseen kind if none of its faults is of a class that the model was shown."""
    rules, groups = settings.acceptance, defaultdict(list)
    for record, prediction in zip(records, predictions, strict=True):
        if faults := faults_of(record, rules):
            is_known = any(fault.label in settings.classes for fault in faults)
            groups["known" if is_known else "unseen"].append(prediction)
        elif is_bad(record, rules) is False:
            groups["good"].append(prediction)
    bad = {"all": groups["known"] + groups["unseen"], "known": groups["known"], "unseen": groups["unseen"]}
    good_scores = [prediction.score for prediction in groups["good"]]
    aurocs = {kind: auroc([each.score for each in own], good_scores) for kind, own in bad.items()}
    return {
        "image_AUROC": aurocs.pop("all"),
        "image_AUROC_by_kind": aurocs,
        "escapes": {kind: share_with([OK], own) for kind, own in bad.items()},
        "good_images_stopped": share_with([REVIEW, NG], groups["good"]),
        "picture_faults": rate(sum(bool(each.picture_fault) for each in predictions), len(predictions)),
    }


def describe_image_rates(metrics: Mapping[str, Any]) -> list[str]:
    lines = []
    for kind in ("known", "unseen"):
        if escapes := metrics["escapes"][kind]:
            area = metrics["image_AUROC_by_kind"][kind]
            ranking = "" if area is None else f"; AUROC {area:.1f}"
            lines.append(f"Images of {kind} kinds passed as OK: {escapes['count']} of {escapes['of']}{ranking}.")
    if stopped := metrics["good_images_stopped"]:
        ranking = "" if metrics["image_AUROC"] is None else f" Image AUROC {metrics['image_AUROC']:.1f}."
        lines.append(f"Good images stopped: {stopped['count']} of {stopped['of']}.{ranking}")
    if metrics["picture_faults"]["count"]:
        lines.append(f"{metrics['picture_faults']['count']} picture(s) failed the picture check.")
    return lines
