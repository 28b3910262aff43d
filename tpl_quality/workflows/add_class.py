"""Learning a new class from a few images, by rehearsing the old ones."""

from collections.abc import Sequence

from detectron2.engine import HookBase

from cwcn.core.engine.config import Overrides, Request, with_arguments
from cwcn.core.errors import require
from cwcn.core.io.files import PathLike, as_paths
from cwcn.core.runs.folder import Run

from ..data.folders import Example, class_counts
from ..data.sample import CALIBRATION, REHEARSAL, bounded, in_domain, unpack, without
from ..data.station import read_examples, read_together
from ..modeling.grading import GradingModel
from ..modeling.two_stage import TwoStages
from ..recipes import quality_request
from ..training.job import GraderJob, Images, open_source, split_calibration


def add_class(
    run: PathLike,
    data: PathLike,
    *,
    out: PathLike,
    val: PathLike | None = None,
    also: PathLike | Sequence[PathLike] = (),
    recipe: PathLike = "default",
    seed: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    overrides: Overrides = None,
) -> Run:
    """`data` holds a folder for each new class, and may hold more images of old ones. The old data is not needed.

    It may also be a station's folder, and so may each of `also`.
    """
    arguments = {"OUTPUT_DIR": out, "SEED": seed, "MODEL.WEIGHTS": run}
    request = quality_request(recipe, with_arguments(arguments, overrides), "add_class")
    examples, held_out = read_together([data, *as_paths(also)]), read_examples(val, held_out=True) if val else None
    return AddingJob(request, examples, held_out).run(resume, overwrite)


class AddingJob(GraderJob):
    def __init__(self, request: Request, given: list[Example], val: list[Example] | None) -> None:
        cfg, source = open_source(request)
        counts, wanted = class_counts(given), cfg.QUALITY.ADD_CLASS.REHEARSE
        new = _new_classes(source, list(counts))
        carried, held = unpack(source.file(REHEARSAL)), unpack(source.file(CALIBRATION))
        given = in_domain(_unmet(given, carried + held, source), max(example.domain for example in carried))
        training, calibration = split_calibration(cfg, given, source)
        rehearse = max(counts[name] for name in new) if wanted < 0 else wanted
        rehearsed = bounded(carried, rehearse, max(cfg.SEED, 0)) if rehearse else carried
        images = Images(rehearsed + training, carried + training, held + calibration, given, val)
        super().__init__(request, cfg, source, [*source.classes, *new], images)

    def hooks(self, model: GradingModel) -> Sequence[HookBase]:
        settings = self.cfg.QUALITY.ADD_CLASS
        boundary = round(settings.HEAD_SHARE * self.cfg.SOLVER.MAX_ITER)
        return [TwoStages(model, boundary, settings.SECOND_LR)] if settings.TWO_STAGES else []


def _new_classes(source: Run, given: Sequence[str]) -> list[str]:
    new = [name for name in given if name not in source.classes]
    require(new, f"{source.folder} already knows {', '.join(given)}; the new class needs a folder with a new name")
    spellings = {name.casefold(): name for name in source.classes}
    for name in new:
        known = spellings.get(name.casefold())
        require(known is None, f"{name} and the known class {known} differ only in case")
    return new


def _unmet(given: Sequence[Example], carried: Sequence[Example], source: Run) -> list[Example]:
    known = {example.facts.digest: example.label for example in carried}
    for example in given:
        old = known.get(example.facts.digest, example.label)
        require(old == example.label, f"{example.name} is an image that {source.folder} learnt as {old}; take it out")
    return without(given, carried)
