"""The drift alarm: the novelty test of a batch's mean, run on the latest pictures against the training ones."""

import math
import threading
from collections import Counter, deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.novelty import batch_mean
from ..core.novelty.drift_reference import FEATURES, FOCUS, LIGHT, Known, Traits, read_reference

WINDOW = 40  # pictures
FAULTS = "pictures"  # the alarm that needs no reference
KINDS = (LIGHT, FOCUS, FEATURES, FAULTS)
_STRIDE = 5
_LOT = 4  # neighbouring pictures are alike, in training and on the line
_RAISE_BELOW, _CLEAR_ABOVE = 0.001, 0.05  # p-values
# A steady rig makes a harmless change significant, so it must also be large: in logarithms, or in pictures' spreads.
_LEAST_CHANGE = {LIGHT: math.log(1.25), FOCUS: math.log(1.25), FEATURES: 2.0}
_CLEAR_SHARE = 0.7  # of that change: an alarm that flickers is soon ignored
_FAULT_WINDOW, _MOST_FAULTS, _FEW_FAULTS = 20, 10, 4


class _Aspect:
    def __init__(self, name: str, known: Known) -> None:
        groups = np.unique(known.groups)
        means = np.stack([known.values[known.groups == group].mean(0) for group in groups])
        spread = math.sqrt(np.square(known.values - means[known.groups]).sum(1).mean()) + 1e-6
        self.name, self._unit, self._means = name, spread if name == FEATURES else 1.0, means
        arrays = batch_mean.fit(known.values[:, None], known.groups, _LOT)
        self._test = batch_mean.BatchMeanTest(arrays, list(map(str, groups)), _LOT, _RAISE_BELOW)
        self.recent: deque[np.ndarray] = deque(maxlen=WINDOW)

    def objection(self, is_raised: bool) -> str:
        batch = np.array(self.recent)
        shares, squared_distance = batch_mean.nearest_mixture(batch.mean(0), self._means)
        if math.sqrt(squared_distance) / self._unit < _LEAST_CHANGE[self.name] * (_CLEAR_SHARE if is_raised else 1):
            return ""
        if self._test(batch[:, None]).p_value > (_CLEAR_ABOVE if is_raised else _RAISE_BELOW):
            return ""
        if self.name == FEATURES:
            return "The parts look unlike the training pictures. Check the product, the fixture and the camera."
        ratio = math.exp((batch.mean(0) - shares @ self._means)[0])
        if self.name == LIGHT:
            return f"The light is at {ratio:.0%} of the training pictures'. Check the lamp and the exposure."
        return f"The sharpness is at {ratio:.0%} of the training pictures'. Check the focus and the lens."


class DriftWatch:
    """`reference` is what the model stores of its training pictures. Any number of threads may share one."""

    def __init__(self, reference: Mapping[str, Any]) -> None:
        self._aspects = [_Aspect(name, known) for name, known in read_reference(reference).items()]
        self._faults: deque[str] = deque(maxlen=_FAULT_WINDOW)
        self._count = 0
        self._turn = threading.Lock()
        self.objections = dict.fromkeys(KINDS, "")  # in words; empty where all is well

    def add(self, traits: Traits | None, fault: str) -> None:
        """`traits` is None for a picture that could not be judged."""
        with self._turn:
            self._add_fault(fault)
            if traits is None:
                return
            self._count += 1
            for aspect in self._aspects:
                if aspect.name in traits:
                    aspect.recent.append(traits[aspect.name])
                if len(aspect.recent) == WINDOW and not self._count % _STRIDE:
                    self.objections[aspect.name] = aspect.objection(bool(self.objections[aspect.name]))

    def _add_fault(self, fault: str) -> None:
        self._faults.append(fault)
        faults = Counter(filter(None, self._faults))
        if faults.total() < (_FEW_FAULTS if self.objections[FAULTS] else _MOST_FAULTS):
            self.objections[FAULTS] = ""
            return
        share, commonest = f"{faults.total()} of the last {len(self._faults)}", faults.most_common(1)[0][0]
        self.objections[FAULTS] = f"{share} pictures cannot be trusted: {commonest}."

    def describe(self) -> str:
        if not self._aspects:
            return (
                "This model stores nothing of its training pictures, so only runs of unusable pictures raise an "
                "alarm. Train it again to watch light, focus and features."
            )
        names = ", ".join(aspect.name for aspect in self._aspects)
        if self._count < WINDOW:
            return f"Drift ({names}) is tested from {WINDOW} pictures on; {self._count} have come."
        return f"Drift ({names}) is tested on the last {WINDOW} pictures."
