"""The paper's three experiments on any class folders. Each finished run is kept and never repeated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cwcn.core.engine.benchmark_cache import BenchmarkCache
from cwcn.core.engine.config import Request
from cwcn.core.errors import require
from cwcn.core.grouping import group_indices
from cwcn.core.io.files import PathLike
from cwcn.core.runs.folder import Run
from cwcn.core.runtime.torch_network import TorchNetwork

from ..data.folders import Example, class_counts, digest_of
from ..data.sample import bounded
from ..deploy.batches import run_network
from ..evaluation.assessment import Assessment
from ..loading import load
from ..modeling.grading import EmbeddingNetwork
from ..networks import load_model
from ..recipes import quality_request
from ..training.job import GraderJob
from .adapt import METHODS, AdaptingJob
from .add_class import AddingJob
from .novelty import NoveltyChecker
from .train import training_job

MIXTURE = "(mixture)"


def draw_shots(examples: Sequence[Example], shots: int, seed: int) -> list[Example]:
    """`shots` of each class. For one seed, a larger draw holds the smaller ones."""
    for name, count in class_counts(examples).items():
        require(count >= shots, f"{name} has {count} images, fewer than {shots} shots")
    return bounded(examples, shots, seed)


def embed(run: Run, examples: Sequence[Example]) -> np.ndarray:
    """z (N, width)."""
    return run_network(TorchNetwork(EmbeddingNetwork(load_model(run)[1])), load(run.folder).settings, examples)["z"]


@dataclass
class Experiments:
    cache: BenchmarkCache
    train: list[Example]
    test: list[Example]
    recipe: PathLike
    overrides: dict[str, Any]
    batch_size: int = 20
    trials: int = 200
    _scores: dict[tuple[Path, str], dict[str, Any]] = field(default_factory=dict)

    def _run(
        self,
        name: str,
        seed: int,
        workflow: str,
        make_job: Callable[[Request], GraderJob],
        settings: dict[str, Any],
        recipe: PathLike | None = None,
    ) -> Run:
        def for_cell(cell: dict[str, Any]) -> GraderJob:
            return make_job(quality_request(recipe or self.recipe, cell | settings | self.overrides, workflow))

        return self.cache.run([f"seed{seed}", name], seed, for_cell)

    def base(self, seed: int, without: str | None = None) -> Run:
        """The model of all classes, or of all but one, which its backbone then has never seen."""
        job = partial(training_job, examples=[example for example in self.train if example.label != without], val=None)
        return self._run(f"without_{without}" if without else "all", seed, "train", job, {})

    def score(self, run: Run, examples: Sequence[Example] | None = None) -> dict[str, Any]:
        examples = examples or self.test
        key = run.folder, digest_of(examples)
        if key not in self._scores:
            self._scores[key] = Assessment.of(load(run.folder), examples).metrics
        return self._scores[key]

    def flag_rates(self, seed: int, new: str, method: str) -> dict[str, float]:
        """The percentage of random test batches that are called new: by class, and for mixtures of the known ones."""
        checker, rng = NoveltyChecker(self.base(seed, new), method), np.random.default_rng(seed)
        features = run_network(checker.network, checker.settings, self.test)[checker.output]
        groups = group_indices([str(example.label) for example in self.test])
        known = [name for name in groups if name != new]

        def draw(name: str) -> np.ndarray:
            if name != MIXTURE:
                return rng.choice(groups[name], self.batch_size, replace=len(groups[name]) < self.batch_size)
            counts = rng.multinomial(self.batch_size, rng.dirichlet(np.ones(len(known))))
            return np.concatenate([draw(each)[:count] for each, count in zip(known, counts, strict=True)])

        return {
            name: 100 * float(np.mean([checker.test(features[draw(name)]).is_new for _ in range(self.trials)]))
            for name in [*groups, MIXTURE]
        }

    def _shots_of(self, new: str, shots: int, seed: int) -> list[Example]:
        return draw_shots([example for example in self.train if example.label == new], shots, seed)

    def add_class(self, seed: int, new: str, shots: int) -> Run:
        job = partial(AddingJob, given=self._shots_of(new, shots, seed), val=None)
        return self._run(f"add_{new}_{shots}", seed, "add_class", job, {"MODEL.WEIGHTS": self.base(seed, new).folder})

    def add_class_baseline(self, seed: int, new: str, shots: int) -> Run:
        """The paper's baseline: a plain ResNet-18, trained from ImageNet weights on the imbalanced set."""
        examples = [example for example in self.train if example.label != new] + self._shots_of(new, shots, seed)
        job = partial(training_job, examples=examples, val=None)
        return self._run(f"plain_{new}_{shots}", seed, "train", job, {"QUALITY.SAMPLE.ALWAYS_TRAIN": shots}, "plain")

    def adapt(self, seed: int, pool: list[Example], shots: int) -> dict[str, Run]:
        """By every method, from the same shots."""
        runs = {"zero_shot": self.base(seed)}
        job = partial(AdaptingJob, sources=self.train, targets=draw_shots(pool, shots, seed), val=None)
        for method in [method for method in METHODS if method not in runs]:
            settings = {"MODEL.WEIGHTS": runs["zero_shot"].folder, "QUALITY.ADAPT.METHOD": method}
            runs[method] = self._run(f"{method}_{shots}", seed, "adapt", job, settings)
        return runs
