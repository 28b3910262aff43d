from collections import Counter
from dataclasses import replace

import pytest

import cwcn
from cwcn.config import detection_request
from cwcn.core.engine.solver import build_schedule
from cwcn.data.pairing import make_items
from cwcn.data.reading import read_dataset
from cwcn.training.job import DetectorJob
from cwcn.training.self_labelling import SelfLabelling, class_bars, doubtful_boxes, new_boxes
from tests.helpers import TOY, found_in_sharp_picture, write_easy_parts


def test_each_class_has_a_bar_from_the_images_that_it_leads():
    images = [
        found_in_sharp_picture([(label, score, (0, 0, 9, 9))])
        for label, score in [("a", 0.9), ("a", 0.5), ("a", 0.4), ("b", 0.1)]
    ]
    assert class_bars([*images, found_in_sharp_picture([])], ["a", "b", "c"], 0.8, 0.15) == pytest.approx(
        {"a": 0.4, "b": 0.15, "c": 1.0}
    )


def test_a_sure_box_is_a_label_a_doubtful_one_is_ignored_and_the_rest_is_background(chips):
    unlabelled = replace(read_dataset(chips / "train.json").records[0], boxes=[])
    sure, twin, doubtful, faint = (0, 0, 20, 20), (2, 2, 20, 20), (40, 40, 60, 60), (70, 70, 90, 90)
    prediction = found_in_sharp_picture([("a", 0.9, sure), ("a", 0.6, twin), ("a", 0.3, doubtful), ("a", 0.1, faint)])
    boxes = new_boxes(unlabelled, prediction, {"a": 0.5}) + doubtful_boxes(prediction, {"a": 0.5})
    assert [(box.corners, box.crowd) for box in boxes] == [(sure, False), (doubtful, True)]


@pytest.mark.parametrize(("guessed", "good_repeats"), [(0, 1), (3, 2), (21, 8)])
def test_good_parts_keep_their_share_among_model_labelled_images(chips, guessed, good_repeats):
    records = read_dataset(chips / "train.json").records
    shown = Counter(item.record for item in make_items([*records[:3], records[-1]], records[3 : 3 + guessed]))
    assert shown == dict.fromkeys(range(4 + guessed), 1) | {3: good_repeats}


def test_unlabelled_images_wait_for_the_end_of_the_first_round(chips, tmp_path, monkeypatch):
    steps = []
    monkeypatch.setattr(SelfLabelling, "_label_unlabelled", lambda self: steps.append(self.trainer.iter) or {})
    cwcn.train(chips / "train.json", unlabelled=chips / "test", out=tmp_path, overrides=TOY | {"SOLVER.MAX_ITER": 10})
    assert steps == [5]


def test_unlabelled_good_parts_are_not_given_defects(detector_run, chips, tmp_path):
    write_easy_parts(tmp_path / "good.json", [[]] * 20, 5)
    overrides = {"SOLVER.MAX_ITER": 10, "SOLVER.BASE_LR": 1e-6, "INPUT.PARTIAL_LABELS": "no"}
    overrides["SOLVER.SELF_LABEL.LEAST_SCORE"] = 0.0
    options = {"start_from": detector_run.folder, "unlabelled": tmp_path / "good", "overrides": overrides}
    assert cwcn.train(chips / "train.json", out=tmp_path / "run", **options).metrics["model_labelled_boxes"] == 0


@pytest.mark.parametrize(
    ("good", "unlabelled", "steps", "labels_at"),
    [(0, False, 420, {168, 294}), (3, False, 500, {200, 350}), (0, True, 840, {168, 294, 420})],
)
def test_good_parts_and_unlabelled_images_lengthen_the_run(chips, good, unlabelled, steps, labels_at):
    dataset = read_dataset(chips / "train.json")
    dataset = replace(dataset, records=dataset.records[: 27 + good])
    request = detection_request("default", {"DATASETS.UNLABELLED": chips / "test"} if unlabelled else {})
    cfg = DetectorJob(request, dataset, None).cfg
    assert steps == cfg.SOLVER.MAX_ITER and SelfLabelling(cfg, [], [], []).steps == labels_at
    if unlabelled:  # the model has come to rest when it labels them, and then learns at the full rate again
        rates = [build_schedule(cfg)(step / steps) for step in range(steps)]
        assert rates[419] < 0.001 and min(max(rates[:420]), max(rates[420:])) > 0.95 and rates[-1] < 0.001
