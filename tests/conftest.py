from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

import cwcn
import tpl_quality
from cwcn.data.synthetic import CLASSES
from tests.helpers import REAL_PATCHES, TOY, TOY_QUALITY, TOY_RCNN, TOY_STEPS, write_easy_parts
from tpl_quality.data.synthetic import GRADES, write_parts

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

LEARNING = {"SOLVER.MAX_ITER": 150, "SOLVER.IMS_PER_BATCH": 8, "SOLVER.BACKBONE_LR_FACTOR": 1.0}


@pytest.fixture(scope="session")
def chips(tmp_path_factory):
    """A folder with train.json and test.json: easy synthetic parts."""
    folder = tmp_path_factory.mktemp("chips")
    write_easy_parts(folder / "train.json", [[name] for name in CLASSES for _ in range(9)] + [[]] * 3, 0)
    write_easy_parts(folder / "test.json", [[name] for name in CLASSES for _ in range(6)] + [[]] * 6, 1)
    return folder


@pytest.fixture(scope="session")
def detector_run(chips, tmp_path_factory):
    out = tmp_path_factory.mktemp("detector") / "run"
    return cwcn.train(chips / "train.json", val=chips / "test.json", out=out, overrides=TOY | LEARNING)


@pytest.fixture(scope="session")
def exported_detector(detector_run):
    return cwcn.export(detector_run.folder, out=detector_run.folder.with_name("detector.onnx"), exact=True)


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    """Synthetic class folders: hemisphere/{train,test}, cube/{train,test}, known/ (two grades) and new/ (the third)."""
    folder = tmp_path_factory.mktemp("parts")
    for seed, (shape, split, count) in enumerate(
        [("hemisphere", "train", 24), ("hemisphere", "test", 20), ("cube", "train", 5), ("cube", "test", 15)]
    ):
        write_parts(folder / shape / split, shape, dict.fromkeys(GRADES, count), seed, 64)
    write_parts(folder / "known", "hemisphere", {"good": 80, "minor_damaged": 40}, 4, 64)
    write_parts(folder / "new", "hemisphere", {"damaged": 20}, 5, 64)
    return folder


@pytest.fixture(scope="session")
def quality_run(parts, tmp_path_factory):
    """Knows good and minor_damaged."""
    out = tmp_path_factory.mktemp("quality") / "run"
    return tpl_quality.train(parts / "known", out=out, overrides=TOY_QUALITY | {"SOLVER.MAX_ITER": 120})


SCHEDULE = {"SOLVER.MAX_ITER": 9, "SOLVER.CHECKPOINT_PERIOD": 2}


@pytest.fixture
def jobs(chips, parts, request):
    def job(function, settings, *arguments, **options):
        def start(out, overrides=(), **more):
            given = [request.getfixturevalue("quality_run").folder if a == "RUN" else a for a in arguments]
            return function(*given, out=out, overrides=settings | SCHEDULE | dict(overrides), **options | more)

        return start

    return {
        "detect": job(cwcn.train, TOY | {"SOLVER.SELF_LABEL.LEAST_SCORE": 0.0}, chips / "train.json"),
        "rcnn": job(cwcn.train, TOY_RCNN, chips / "train.json", recipe="two_stage"),
        "grade": job(tpl_quality.train, TOY_QUALITY, parts / "cube/train"),
        "add": job(tpl_quality.add_class, TOY_STEPS, "RUN", parts / "new"),
        "adapt": job(tpl_quality.adapt, TOY_STEPS, "RUN", parts / "cube/train/good"),
    }


@pytest.fixture(params=["detect", "grade"])
def train(request, jobs):
    return jobs[request.param]


@pytest.fixture(params=["detection", "quality"])
def trained(request, chips, parts):
    if request.param == "detection":
        return SimpleNamespace(
            api=cwcn, run=request.getfixturevalue("detector_run"), images=chips / "test", table="verdicts.csv"
        )
    images = parts / "hemisphere/test/good"
    return SimpleNamespace(
        api=tpl_quality, run=request.getfixturevalue("quality_run"), images=images, table="predictions.csv"
    )


@pytest.fixture(scope="session")
def fast_exports(detector_run, quality_run, tmp_path_factory):
    """Each package's run as an OpenVINO export."""
    folder = tmp_path_factory.mktemp("exports")
    runs = {cwcn: detector_run, tpl_quality: quality_run}
    return {api: api.export(run.folder, out=folder / f"{api.__name__}.onnx") for api, run in runs.items()}


@pytest.fixture(scope="session")
def line(tmp_path_factory):
    """Easy synthetic parts: good/, few.json with two kinds of defect, and test.json with a third kind too."""
    folder = tmp_path_factory.mktemp("line")
    write_easy_parts(folder / "good.json", [[]] * 30, 10)
    write_easy_parts(folder / "few.json", [[name] for name in CLASSES[:2] for _ in range(6)], 11)
    write_easy_parts(folder / "test.json", [[name] for name in CLASSES for _ in range(6)] + [[]] * 30, 12)
    return folder


@pytest.fixture(scope="session")
def good_only_run(line):
    return cwcn.train(good=line / "good", out=line / "good_only", overrides=TOY | REAL_PATCHES)


@pytest.fixture(scope="session")
def line_run(line):
    """The detector and the good-parts model."""
    return cwcn.train(line / "few.json", good=line / "good", out=line / "both", overrides=TOY | LEARNING | REAL_PATCHES)
