"""Fitting the good-parts model to a data set, and scoring each good image by the folds that have not seen it."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import Tensor
from torch.nn import functional as F

from ..core.console import progress_bar
from ..core.engine.models import seeded
from ..core.engine.patch_features import patch_size_of
from ..core.errors import UserError
from ..core.io.threads import map_ahead
from ..core.policy import Outputs
from ..core.runtime.hardware import autocast, keep_freed_memory
from ..data.records import Record
from ..deploy.evidence import Evidence
from ..deploy.patch_grid import PatchGrid, cover
from ..modeling.good_parts import FOLDS, SETTINGS, GoodParts
from ..modeling.good_parts_fitting import deal_folds, group_photographs, k_means, train_probe

FEWEST_GOOD_IMAGES = 10
MOST_GOOD_IMAGES = 3000  # grouping them costs the square of their number
_SAMPLED_PATCHES = 60_000  # from all the images, for the centres and the probes
_KEPT_PATCHES = 150_000  # between the two passes; the features of further images are computed again
_DEFECT_PATCHES = 40_000
_LAYOUT_SIDE, _LAYOUT_WIDTH = 8, 64


def distinct_good_parts(records: Sequence[Record]) -> list[Record]:
    return list({record.facts.digest: record for record in records if not record.boxes}.values())


def choose_grid(cfg: CfgNode, good: Sequence[Record]) -> PatchGrid:
    sizes, settings = [(record.facts.height, record.facts.width) for record in good], cfg.MODEL.GOOD_PARTS
    return PatchGrid.for_sizes(sizes, settings.PATCHES, patch_size_of(settings.BACKBONE, SETTINGS))


@dataclass(frozen=True)
class CrossFitted:
    """For each good image: its physical part, its fold, and the maps of a model that has not seen that fold."""

    records: Sequence[Record]
    parts: np.ndarray
    folds: np.ndarray
    maps: Sequence[Outputs]
    defective: Sequence[Evidence]  # what the distances alone say of the images with labelled defects

    def evidence(self, box_scores: Mapping[str, float]) -> list[Evidence]:
        """`box_scores` holds, by digest, the detector's best score on the images that it was not trained on."""
        return [
            Evidence.of(maps, box=box_scores.get(record.facts.digest))
            for record, maps in zip(self.records, self.maps, strict=True)
        ]


class GoodPartsFit:
    def __init__(self, cfg: CfgNode, model: GoodParts, grid: PatchGrid) -> None:
        self.cfg, self.model, self.grid = cfg, model, grid
        self._mixed_precision = partial(autocast, cfg.MODEL.DEVICE, cfg.SOLVER.PRECISION)

    def run(self, good: Sequence[Record], defective: Sequence[Record]) -> CrossFitted:
        keep_freed_memory()
        with seeded(self.cfg.SEED):
            samples, layouts, kept = self._sample(good)
            parts = group_photographs(layouts, [record.part_key for record in good])
            folds = deal_folds(parts)
            by_fold = [torch.cat([samples[index] for index in np.flatnonzero(folds == k)]) for k in range(FOLDS)]
            del samples
            of_defects = self._fit(by_fold, defective)
            del by_fold
        features = itertools.chain(kept, self._features(good[len(kept) :], "scoring good parts"))
        return CrossFitted(good, parts, folds, list(map(self._maps, good, features, folds.tolist())), of_defects)

    @torch.no_grad()
    def _features(self, records: Sequence[Record], label: str) -> Iterator[Tensor]:
        """(windows, patches, D) of each image, in float16."""
        white_level, device = self.cfg.INPUT.WHITE_LEVEL, self.cfg.MODEL.DEVICE
        for _, pixels in progress_bar(map_ahead(Record.pixels, records), label, total=len(records)):
            if isinstance(pixels, UserError):
                raise pixels
            windows = (torch.from_numpy(window).to(device) for window in self.grid.windows(pixels, white_level))
            with self._mixed_precision():
                features = [self.model.features(window[None])[0].half() for window in windows]
            yield torch.stack(features)

    def _sample(self, good: Sequence[Record]) -> tuple[list[Tensor], Tensor, list[Tensor]]:
        """Some patches of each image, each one's layout (N, L), and all the features of the first images."""
        samples, layouts, kept, room = [], [], [], _KEPT_PATCHES
        projection = torch.randn(self.model.features.width, _LAYOUT_WIDTH).to(self.cfg.MODEL.DEVICE)
        for features in self._features(good, "learning good parts"):
            patches = features.flatten(0, 1)
            samples.append(patches[torch.randperm(len(patches))[: math.ceil(_SAMPLED_PATCHES / len(good))]])
            stacked = (patches.float() @ projection).T.unflatten(1, (-1, self.grid.window[1]))  # (L, rows, columns)
            layouts.append(F.adaptive_avg_pool2d(stacked, _LAYOUT_SIDE).flatten().cpu())
            room -= len(patches)
            kept += [features] if room >= 0 else []
        return samples, torch.stack(layouts), kept

    def _fit(self, by_fold: list[Tensor], defective: Sequence[Record]) -> list[Evidence]:
        model = self.model
        model.origin.copy_(torch.stack([patches.float().mean(0) for patches in by_fold]).mean(0))
        for patches in by_fold:
            patches -= model.origin.half()
        with self._mixed_precision():
            centres = [k_means(patches.float(), len(model.centres) // FOLDS) for patches in by_fold]
        model.centres.copy_(torch.cat(centres))
        if not defective:
            return []
        defects, chances, evidence = self._look_at_defects(defective)
        for fold, probe in enumerate(model.probes):
            train_probe(probe, defects, chances, torch.cat(by_fold[:fold] + by_fold[fold + 1 :]))
        return evidence

    def _look_at_defects(self, defective: Sequence[Record]) -> tuple[Tensor, Tensor, list[Evidence]]:
        """The patches under the boxes, their chances of being drawn (each image counts alike), and the evidence."""
        patches, chances, evidence = [], [], []
        for record, features in zip(defective, self._features(defective, "learning defects"), strict=True):
            width, height = record.facts.width, record.facts.height
            grid = self.grid.grid_for((height, width))
            covered = cover((box.corners for box in record.defects), (width, height), grid)
            weights = torch.from_numpy(np.stack([covered[place] for place in self.grid.places(grid)])).flatten() ** 2
            most = min(int((weights > 0).sum()), math.ceil(_DEFECT_PATCHES / len(defective)))
            chosen = torch.multinomial(weights, most)
            patches.append(features.flatten(0, 1)[chosen] - self.model.origin.half())
            chances.append(weights[chosen] / weights[chosen].sum())
            evidence.append(Evidence.of({"distance": self._maps(record, features)["distance"]}))
        return torch.cat(patches), torch.cat(chances), evidence

    @torch.no_grad()
    def _maps(self, record: Record, features: Tensor, own_fold: int | None = None) -> Outputs:
        with self._mixed_precision():
            by_window = [self.model.maps(patches.float(), own_fold) for patches in features]
        arrays = [{name: values.cpu().numpy() for name, values in maps.items()} for maps in by_window]
        return self.grid.join((record.facts.height, record.facts.width), arrays)
