"""The paper's three experiments on any class folders. Each finished run is kept and never repeated."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cwcn.core.engine.pairs import group_indices
from cwcn.core.errors import require
from cwcn.core.io.files import PathLike, fingerprint
from cwcn.core.runs.folder import Run
from cwcn.core.runtime.torch_network import TorchNetwork

from ..data.folders import Example, class_counts
from ..data.sample import bounded
from ..deploy.batches import run_network
from ..evaluation.assessment import Assessment
from ..modeling.classifier import EmbeddingNetwork
from ..training.builders import configure, load_model, open_source
from .adapt import METHODS, adapting_job
from .add_class import adding_job
from .load import load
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
    return run_network(TorchNetwork(EmbeddingNetwork(load_model(run)[1])), load(run.folder).settings, examples)[1]


@dataclass
class Experiments:
    folder: Path
    train: list[Example]
    test: list[Example]
    recipe: PathLike
    overrides: dict[str, Any]
    batch_size: int = 20
    trials: int = 200
    _scores: dict[tuple[Path, str], dict[str, Any]] = field(default_factory=dict)

    def _place(self, seed: int, *names: object) -> Path:
        """Class names may hold any character, so a folder's name also carries a digest of them."""
        plain = re.sub(r"[^\w-]+", "_", "_".join(map(str, names)))
        return (
            self.folder
            / f"seed{seed}"
            / (plain if plain == "_".join(map(str, names)) else f"{plain}_{fingerprint(names)[:6]}")
        )

    def _train(self, examples: list[Example], place: Path, seed: int, **settings: Any) -> Run:
        cfg, _ = configure("train", self.recipe, {"OUTPUT_DIR": place, "SEED": seed}, settings | self.overrides)
        return training_job(cfg, examples, None).run(resume=True, overwrite=False)

    def base(self, seed: int, without: str | None = None) -> Run:
        """The model of all classes, or of all but one, which its backbone then has never seen."""
        place = self._place(seed, *(("without", without) if without else ("all",)))
        return self._train([example for example in self.train if example.label != without], place, seed)

    def score(self, run: Run, examples: Sequence[Example] | None = None) -> dict[str, Any]:
        examples = examples or self.test
        key = run.folder, fingerprint([example.facts.digest for example in examples])
        if key not in self._scores:
            self._scores[key] = Assessment.of(load(run.folder), examples).metrics
        return self._scores[key]

    def flag_rates(self, seed: int, new: str, method: str) -> dict[str, float]:
        """The percentage of random test batches that are called new: by class, and for mixtures of the known ones."""
        checker, rng = NoveltyChecker(self.base(seed, new), method), np.random.default_rng(seed)
        features = run_network(checker.network, checker.settings, self.test)[-1]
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
        given = {
            "OUTPUT_DIR": self._place(seed, "add", new, shots),
            "SEED": seed,
            "MODEL.WEIGHTS": self.base(seed, new).folder,
        }
        cfg, chosen = configure("add_class", self.recipe, given, self.overrides)
        return adding_job(cfg, open_source(cfg, chosen), self._shots_of(new, shots, seed), None).run(True, False)

    def add_class_baseline(self, seed: int, new: str, shots: int) -> Run:
        """The paper's baseline: training from ImageNet weights on the imbalanced set, with no rebalancing."""
        examples = [example for example in self.train if example.label != new] + self._shots_of(new, shots, seed)
        plain = {
            "QUALITY.BALANCED": False,
            "QUALITY.RARE_CLASS_BOOST": 0.0,
            "QUALITY.DISCRIMINANT_SHARE": 0.0,
            "QUALITY.SAMPLE.ALWAYS_TRAIN": shots,
        }
        return self._train(examples, self._place(seed, "baseline", new, shots), seed, **plain)

    def adapt(self, seed: int, pool: list[Example], shots: int) -> dict[str, Run]:
        """By every method, from the same shots."""
        runs, targets = {"zero_shot": self.base(seed)}, draw_shots(pool, shots, seed)
        for method in [method for method in METHODS if method not in runs]:
            given = {"OUTPUT_DIR": self._place(seed, method, shots), "SEED": seed, "QUALITY.ADAPT.METHOD": method}
            cfg, chosen = configure(
                "adapt", self.recipe, given | {"MODEL.WEIGHTS": runs["zero_shot"].folder}, self.overrides
            )
            runs[method] = adapting_job(cfg, open_source(cfg, chosen), self.train, targets, None).run(True, False)
        return runs
