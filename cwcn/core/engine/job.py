"""The one training job: claim the run folder, train or go on training, score the model, and write the run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.utils import comm
from torch import nn

from ..console import note
from ..io.files import PathLike
from ..runs.folder import CONFIG, WEIGHTS, Run
from ..runs.weights import serialise
from ..runs.writer import RunContents, RunWriter
from ..runtime.loading import ModelKind, Predictor
from .config import Request, flatten
from .models import seeded
from .pairs import PairLoader
from .trainer import PairTrainer, TrainingResult


@dataclass(frozen=True)
class Finished[Judge: Predictor[Any, Any]]:
    predictor: Judge
    files: dict[str, bytes]  # beside the weights and the config
    metrics: dict[str, Any]


class Scores(NamedTuple):
    metrics: dict[str, Any]
    documents: dict[str, str]  # the report, and any other results for people


class TrainingJob[Model: nn.Module, Judge: Predictor[Any, Any]](ABC):
    """A package's subclass says what differs. It derives and checks all its settings before `run` is called."""

    kind: ModelKind[Any, Judge]
    files: Sequence[str] = ()  # the names in `Finished.files`
    trains = True
    data_digest: str  # changes with the training data
    test_digest: str | None  # and with the data that is scored at the end, if there is any
    training_images: list[str]  # the digests of all that the model has seen, in earlier runs too

    def __init__(self, request: Request, cfg: CfgNode, source: Run | None) -> None:
        cfg.freeze()
        self.request, self.cfg, self.source = request, cfg, source

    @abstractmethod
    def build_model(self) -> Model:
        """With its starting weights."""

    @abstractmethod
    def build_loader(self) -> PairLoader: ...

    def wrap(self, model: Model) -> nn.Module:
        """What the trainer calls for the losses."""
        return model

    def hooks(self, model: Model) -> Sequence[HookBase]:
        return ()

    def running_scores(self, model: Model) -> Mapping[str, float]:
        """For the log, every TEST.EVAL_PERIOD steps."""
        return {}

    @abstractmethod
    def finish(self, model: Model, hooks: Sequence[HookBase]) -> Finished[Judge]:
        """Whatever is fitted after the gradient steps."""

    @abstractmethod
    def score(self, predictor: Judge, metrics: Mapping[str, Any]) -> Scores:
        """`metrics` holds what training and `finish` measured."""

    def run(self, resume: bool = False, overwrite: bool = False) -> Run:
        model = self.build_model()  # before the folder is touched, since this may still refuse the settings
        is_main = comm.is_main_process()
        writer = RunWriter(
            self.cfg.OUTPUT_DIR,
            self.kind.task,
            self.identity(),
            [WEIGHTS, CONFIG, *self.files],
            self._inputs(),
            resume=resume,
            overwrite=overwrite,
        )
        with writer if is_main else nullcontext():
            if any(comm.all_gather(writer.finished)):
                return self._reopen() if is_main else Run(writer.folder, {})
            hooks, result = self.hooks(model), TrainingResult(0, 0.0)
            if self.trains:
                with seeded(self.cfg.SEED):
                    wrapped = self.wrap(model).to(self.cfg.MODEL.DEVICE)
                score = partial(self.running_scores, model)
                result = PairTrainer(self.cfg, wrapped, self.build_loader(), writer.checkpoints, hooks, score).fit()
            if not is_main:
                return Run(writer.folder, {})
            finished = self.finish(model.eval(), hooks)
            predictor, metrics = finished.predictor, result._asdict() | finished.metrics
            scores = self.score(predictor, metrics)
            contents = RunContents(
                asdict(predictor.settings),
                {WEIGHTS: serialise(model.state_dict()), CONFIG: self.cfg.dump(), **finished.files},
                self.training_images,
                metrics | scores.metrics,
                scores.documents,
            )
            return writer.finish(contents)

    def identity(self) -> dict[str, Any]:
        """What a resumed run must repeat. Folders may have moved: what they hold is covered by checksums."""
        settings = {key: value for key, value in flatten(self.cfg) if not key.endswith((".SOURCE", ".UNLABELLED"))}
        return settings | {
            "MODEL.WEIGHTS": self.source.manifest["files"][WEIGHTS] if self.source else self.cfg.MODEL.WEIGHTS,
            "the data": self.data_digest,
            "the number of processes": comm.get_world_size(),
        }

    def _inputs(self) -> list[PathLike]:
        weights = [value for key, value in flatten(self.cfg) if key.endswith((".WEIGHTS", ".PRETRAINED"))]
        named = [value for value in weights if isinstance(value, str) and value]
        return [*self.request.files, *named, *([self.source.folder] if self.source else [])]

    def _reopen(self) -> Run:
        """A run that had finished already. Its scores are those on the data that was asked for now."""
        run = Run.open(self.cfg.OUTPUT_DIR, self.kind.task)
        if self.test_digest in (None, run.metrics.get("test_data")):
            return run
        note(f"{run.folder} had finished, and is only scored here. Its report stays; `evaluate` writes a new one.")
        return replace(run, later_scores=self.score(self.kind.load(run.folder), run.metrics).metrics)
