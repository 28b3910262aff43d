"""Fitting the good-parts model's folds, centres and probes. All of it works on plain tensors of patch features."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from torch import Tensor, nn
from torch.nn import functional as F

from .good_parts import FOLDS, squared_distances

SAME_PART = 0.5  # pictures whose layouts have a higher cosine than this show one part
MOST_PHOTOGRAPHS = 8  # of one part, where no part is stated
_SEEDING_ROUNDS, _LLOYD_STEPS = 8, 2
_PROBE_STEPS, _PROBE_RATE = 200, 3e-3
_PROBE_BATCH, _GOOD_POOL = 128, 1024


def group_photographs(layouts: Tensor, stated: Sequence[str]) -> np.ndarray:
    """(N,): a number for each physical part, from the parts that were `stated` and from layouts (N, D) that agree.

    Two photographs of one part in different folds would vouch for each other, and the thresholds would be too low.
    """
    alike = _alike(layouts, most=min(MOST_PHOTOGRAPHS, len(layouts) // 4))
    parts = alike.max() + 1 + np.unique(stated, return_inverse=True)[1]
    links = coo_array((np.ones(len(parts)), (alike, parts)), shape=(parts.max() + 1,) * 2)
    return np.unique(connected_components(links, directed=False)[1][parts], return_inverse=True)[1]


def _alike(layouts: Tensor, most: int) -> np.ndarray:
    """(N,): numbers for groups of at most `most` pictures.

    A larger group is no part but a kind of product or of light, which every fold must see. It is grouped again, by how
    its pictures differ from their own mean.
    """
    centred = F.normalize(layouts - layouts.mean(0), dim=1)
    distances = squareform((1 - centred @ centred.T).clamp(min=0).numpy(), checks=False)
    groups = fcluster(linkage(distances, "average"), 1 - SAME_PART, "distance")
    if groups.max() == 1:
        return np.arange(len(layouts))
    for group in np.flatnonzero(np.bincount(groups) > most):
        members = np.flatnonzero(groups == group)
        groups[members] = groups.max() + 1 + _alike(layouts[members], most)
    return groups


def deal_folds(groups: np.ndarray) -> np.ndarray:
    """(N,): each group, largest first, joins the emptiest fold. Too few groups have to be broken up."""
    if groups.max() + 1 < FOLDS:
        return np.argsort(np.argsort(groups, kind="stable")) * FOLDS // len(groups)
    folds, sizes = np.zeros(len(groups), int), np.zeros(FOLDS, int)
    for group in np.argsort(-np.bincount(groups), kind="stable"):
        folds[groups == group] = sizes.argmin()
        sizes[sizes.argmin()] += (groups == group).sum()
    return folds


def k_means(patches: Tensor, count: int) -> Tensor:
    """(count, D). The seeds favour patches that no centre covers yet, so that rare looks get centres too."""
    gaps, seeds = patches.new_full((len(patches),), 1e4), []
    for share in torch.arange(count).tensor_split(_SEEDING_ROUNDS):
        seeds.append(patches[torch.multinomial(gaps.square() + 1e-9, len(share), replacement=len(share) > len(gaps))])
        gaps = torch.minimum(gaps, squared_distances(patches, seeds[-1]).amin(1))
    centres = torch.cat(seeds)
    for _ in range(_LLOYD_STEPS):
        owners = squared_distances(patches, centres).argmin(1)
        members = torch.bincount(owners, minlength=count)[:, None]
        sums = torch.zeros_like(centres).index_add_(0, owners, patches)
        centres = torch.where(members > 0, sums / members.clamp(min=1), centres)
    return centres


def train_probe(probe: nn.Module, defects: Tensor, chances: Tensor, good: Tensor) -> None:
    """Patches of labelled defects (M, D), drawn by their `chances` (M,), against the hardest of the good (N, D)."""
    optimiser = torch.optim.AdamW(probe.parameters(), weight_decay=0.01, fused=True)
    draws = torch.multinomial(chances, _PROBE_STEPS * _PROBE_BATCH, replacement=True).view(_PROBE_STEPS, -1)
    for step, drawn in enumerate(draws):
        optimiser.param_groups[0]["lr"] = _PROBE_RATE * (1 - step / _PROBE_STEPS)
        logits = probe(torch.cat([defects[drawn], good[torch.randint(len(good), (_GOOD_POOL,))]]).float())[:, 0]
        hardest = logits[_PROBE_BATCH:].topk(_PROBE_BATCH).values
        optimiser.zero_grad()
        (F.softplus(-logits[:_PROBE_BATCH]).mean() + F.softplus(hardest).mean()).backward()
        optimiser.step()
