"""Acceptance rules, from the file to the verdicts of images and parts."""

import json
import shutil
from collections import Counter
from dataclasses import asdict, replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cwcn
from cwcn.core.errors import UserError
from cwcn.core.io.files import write_file
from cwcn.core.runtime.part_table import PartTable
from cwcn.data.reading import read_dataset
from cwcn.data.writing import write_coco
from cwcn.deploy.patch_grid import PatchGrid
from cwcn.deploy.rules import Rules
from cwcn.deploy.rules_file import read_rules
from cwcn.deploy.settings import DetectorSettings
from cwcn.deploy.verdicts import judge
from tests.helpers import REAL_PATCHES, SHARED, TOY, found_in_sharp_picture, needs_shared, read_csv, save_text

SMALL, LARGE, ELSEWHERE = (10, 10, 14, 12), (10, 30, 30, 34), (60, 60, 63, 63)
TOP, LEFT = [[0, 0], [100, 0], [100, 12], [0, 12]], [[0, 12], [20, 12], [20, 100], [0, 100]]


def judged(rules, *boxes):
    settings = DetectorSettings(["pit", "crack"], 1.0, 0, 1024, 0.005, 0.5, 0.6, 100, False)
    return judge(found_in_sharp_picture(boxes), settings.with_rules({"mm_per_pixel": 0.05} | rules))


@pytest.mark.parametrize(
    ("rule", "boxes", "counted"),
    [
        ({"allowed_below_mm": 0.3}, [SMALL, ELSEWHERE], []),
        ({"allowed_below_mm": 0.3}, [SMALL, LARGE], [LARGE]),
        ({"allowed_below_mm": 0.2}, [SMALL], [SMALL]),
        ({"allowed_count": 2}, [SMALL, LARGE], []),
        ({"allowed_count": 2}, [SMALL, LARGE, ELSEWHERE], [ELSEWHERE]),
        ({"allowed_count": 1, "allowed_below_mm": 0.3}, [LARGE, SMALL, ELSEWHERE], [LARGE, ELSEWHERE]),
    ],
)
def test_sizes_and_counts(rule, boxes, counted):
    result = judged({"classes": {"pit": rule}}, *(("pit", 0.9, box) for box in boxes))
    assert [box.box for box in result.defects] == counted and result.verdict == ("NG" if counted else "OK")
    assert len(result.allowed) + len(counted) == len(result.candidates) == len(boxes)


def test_a_class_may_have_its_own_threshold_and_the_score_still_ranks():
    rules = {"classes": {"crack": {"ng_from": 0.1}}}
    crack, pit, faint = (judged(rules, (*box, LARGE)) for box in (("crack", 0.1), ("pit", 0.25), ("crack", 0.09)))
    assert [each.verdict for each in (crack, pit, faint)] == ["NG", "REVIEW", "OK"]
    assert crack.score > pit.score > faint.score and "crack" in crack.reason and "1 mm" in crack.reason


@pytest.mark.parametrize(
    ("box", "verdict"),
    [((30, 0, 90, 12), "OK"), ((30, 0, 90, 13), "NG"), ((5, 5, 20, 60), "OK"), ((5, 5, 22, 60), "NG")],
)
def test_a_finding_that_reaches_outside_the_zones_still_counts(box, verdict):
    assert judged({"ignore": [TOP, LEFT]}, ("pit", 0.9, box)).verdict == verdict


@given(st.lists(st.tuples(st.integers(-20, 60), st.integers(-20, 60)), min_size=3, max_size=7))
def test_zones_hold_the_pixels_whose_centres_they_hold(corners):
    polygon = np.array(corners, np.float32) + np.float32([0.013, 0.027])  # so that no centre lies on an edge
    depth = np.array([[cv2.pointPolygonTest(polygon, (x + 0.5, y + 0.5), True) for x in range(40)] for y in range(30)])
    mask = Rules(ignore=[polygon.tolist()]).zone_mask((40, 30))
    assert (mask == (depth > 0))[np.abs(depth) > 1e-3].all()


def test_what_the_rules_allow_does_not_come_back_as_unknown(line_run, line):
    record = read_dataset(line / "test.json").records[0]
    x0, y0, x1, y1 = np.add(record.boxes[0].corners, [-24, -24, 24, 24]).tolist()
    zone = {"ignore": [[[x0, y0], [x1, y0], [x1, y1], [x0, y1]]]}
    by_size = {"mm_per_pixel": 0.1, "classes": {"blotch": {"allowed_below_mm": 9}}}
    strict = cwcn.load(line_run.folder)
    # Thresholds that no good part reaches by chance.
    strict = strict.under(replace(strict.settings, review_threshold=0.75, ng_threshold=0.8))
    assert strict.predict(record.path).verdict == "NG"
    for rules in (zone, by_size):
        detector, marked = strict.under(strict.settings.with_rules(rules)), record.pixels().copy()
        assert detector.predict(marked).verdict == "OK"
        marked[96:124, 128:156:2] = 0
        assert detector.predict(marked).verdict == "NG"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mm_per_pixl: 1", "did you mean mm_per_pixel"),
        ("mm_per_pixel: 0,05", "mm_per_pixel is '0,05'"),
        ("mm_per_pixel: nan", "mm_per_pixel is nan"),
        ("classes: {scrach: {ng_from: 0.2}}", "'scrach'.*did you mean scratch"),
        ("classes: {scratch: {ngfrom: 0.2}}", "'ngfrom'.*did you mean ng_from"),
        ("classes: {scratch: {ng_from: 20}}", "ng_from is 20"),
        ("classes: {scratch: {allowed_below_mm: 1}}", "needs mm_per_pixel"),
        ("classes:\n  scratch: {ng_from: 0.2}\n  scratch: {allowed_count: 1}", "scratch is given twice"),
        ("classes: {scratch: {ng_from: }}", "ng_from in the rules for scratch has no value"),
        ("part: view", "needs a group"),
        ("part: '(view'", "no regular expression"),
        ("ignore: [[0, 0], [9, 0], [9, 9]]", "zone 1 must be three or more"),
        ("ignore: [[[0, 0], [0.5, 0], [0.5, 0.5]]]", "own pixels"),
        ("a: [", "not valid YAML"),
    ],
)
def test_a_slip_in_the_file_is_named(exported_detector, text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        cwcn.load(exported_detector, rules=save_text(tmp_path / "rules.yaml", text))


def test_a_file_as_people_save_it_gives_the_same_rules(tmp_path):
    text = "# Größe\r\nmm_per_pixel: 5e-2\r\nignore:\r\nclasses:\r\n  no: {allowed_count: 2.0}\r\n  01:\r\n"
    expected = {"mm_per_pixel": 0.05, "classes": {"no": {"allowed_count": 2}, "01": {}}}
    assert read_rules(save_text(tmp_path / "rules.yaml", text, "utf-8-sig")) == expected


def test_calibrate_and_export_store_the_rules_and_the_identity_covers_them(detector_run, chips, tmp_path):
    rules = save_text(tmp_path / "rules.yaml", "mm_per_pixel: 0.1\nclasses: {blotch: {allowed_below_mm: 99}}")
    run = cwcn.calibrate(detector_run.folder, chips / "test.json", rules=rules, out=tmp_path / "run")
    assert (run.metrics["parts"]["miss"]["of"], run.metrics["parts"]["false_reject"]["of"]) == (12, 12)
    exported = cwcn.export(run.folder, out=tmp_path / "a.onnx", exact=True)
    other = cwcn.export(run.folder, out=tmp_path / "b.onnx", exact=True, rules={"mm_per_pixel": 0.1})
    models = [cwcn.load(model) for model in (run.folder, exported, other)]
    assert [model.predict(chips / "test/synthetic_000.png").verdict for model in models] == ["OK", "OK", "NG"]
    assert [model.settings.calibrated for model in models] == [True, True, False]
    assert models[0].identity == models[1].identity != models[2].identity
    cwcn.predict(other, chips / "test/synthetic_000.png", out=tmp_path / "out")
    box = json.loads((tmp_path / "out/predictions.json").read_text())["annotations"][0]
    assert float(read_csv(tmp_path / "out/verdicts.csv")[0]["size_mm"]) == box["size_mm"]
    assert box["size_mm"] == pytest.approx(0.1 * max(box["bbox"][2:]), abs=1e-3)


@pytest.mark.parametrize("watch", [None, 0.3])
def test_a_part_is_ok_only_if_all_its_photographs_are(exported_detector, chips, watch, tmp_path, monkeypatch):
    monkeypatch.setattr("cwcn.core.io.watching.PATIENCE_SECONDS", 0.2)
    good, bad, junk = chips / "test/synthetic_018.png", chips / "test/synthetic_000.png", chips / "test.json"
    parts = {"fine": [good, good], "bad": [good, bad], "short": [good], "unread": [good, junk]}
    (tmp_path / "in").mkdir()
    for part, views in parts.items():
        for number, view in enumerate(views):
            shutil.copy(view, tmp_path / f"in/{part}_view{number}.png")
    cwcn.predict(exported_detector, tmp_path / "in", out=tmp_path / "out", rules={"part": r"(.+)_view\d+"}, watch=watch)
    verdicts = {row["part"]: row["verdict"] for row in read_csv(tmp_path / "out/parts.csv")}
    assert verdicts == {"fine": "OK", "bad": "NG", "short": "REVIEW", "unread": "ERROR"}
    assert {row["part"] for row in read_csv(tmp_path / "out/verdicts.csv")} == parts.keys()


def test_patterns_name_parts_and_scenes_in_split_and_training(chips, tmp_path):
    rules = save_text(tmp_path / "rules.yaml", "part: synthetic_..(.)\nscene: _(..)")
    cwcn.split(chips / "train.json", out=tmp_path, shots=[1], rules=rules)
    pool, test = (read_dataset(tmp_path / name).records for name in ("pool.json", "test.json"))
    assert all((record.part, record.scene) == (record.path.stem[-1], record.path.stem[-3:-1]) for record in pool)
    assert test and not {record.part for record in pool} & {record.part for record in test}
    run = cwcn.train(chips / "train.json", rules=rules, out=tmp_path / "run", overrides=TOY)
    assert "part 2" in run.manifest["training_images"] and cwcn.load(run.folder).settings.rules["scene"] == "_(..)"
    with pytest.raises(UserError, match="matches no file name"):
        cwcn.split(chips / "train.json", out=tmp_path / "none", shots=[1], rules={"part": "(lot)"})


@needs_shared
def test_evaluates_part_rates_are_a_count_of_predicts_parts_on_real_tiles(tmp_path):
    tiles = SHARED / "data/line/tile"
    records = []
    for number, record in enumerate(read_dataset(tiles / "val.json").records):
        records.append(replace(record, path=tmp_path / f"in/{record.part}_view{number}.jpg", part=""))
        write_file(records[-1].path, record.path.read_bytes())
    write_coco(tmp_path / "val.json", records, [])
    rules = {
        "mm_per_pixel": 0.05,
        "part": r"(.+)_view\d+",
        "ignore": [TOP],
        "classes": {"blowhole": {"allowed_below_mm": 1}},
    }
    run = cwcn.train(tiles / "few.json", good=tiles / "good", out=tmp_path / "run", overrides=TOY | REAL_PATCHES)
    rates = cwcn.evaluate(run.folder, tmp_path / "val.json", rules=rules)["parts"]
    cwcn.predict(run.folder, tmp_path / "in", out=tmp_path / "out", rules=rules)

    def spoils(box):
        is_allowed = box.label == "blowhole" and max(box.x1 - box.x0, box.y1 - box.y0) < 20
        return not is_allowed and not (box.x1 <= 100 and box.y1 <= 12)

    bad = {record.path.stem.partition("_view")[0] for record in records if any(map(spoils, record.boxes))}
    seen = Counter((row["part"] in bad, row["verdict"]) for row in read_csv(tmp_path / "out/parts.csv"))
    assert (rates["miss"]["count"], rates["miss"]["of"]) == (seen[True, "OK"], len(bad))
    assert rates["false_reject"]["count"] == seen[False, "NG"]
    assert rates["good_not_passed"]["count"] == seen[False, "NG"] + seen[False, "REVIEW"]
    assert 0 < rates["verdicts"]["OK"] < 42 and len(bad) < 22, "the test needs mixed verdicts, and an allowed defect"


def test_defects_that_a_classs_own_threshold_stops_do_not_raise_the_others(detector_run, chips, tmp_path):
    rules = {"classes": {name: {"ng_from": 0.2} for name in detector_run.classes}}
    run = cwcn.calibrate(detector_run.folder, chips / "test.json", rules=rules, out=tmp_path)
    before, after = (cwcn.load(each.folder).settings for each in (detector_run, run))
    assert after.review_threshold <= before.review_threshold and after.ng_threshold < 0.5


@pytest.mark.parametrize(("patches", "verdict"), [(2, "OK"), (4, "NG")])
def test_a_small_allowed_box_hides_no_large_odd_place(patches, verdict):
    grid = asdict(PatchGrid(14, [10, 10], [10, 10], [100, 100], [100, 100]))
    good_parts = {"grid": grid, "usual": {"spot": [1, 1], "whole": [2, 9], "box": [-2, 1]}, "named_from": 0.15}
    rules = {"mm_per_pixel": 0.05, "classes": {"pit": {"allowed_below_mm": 0.3}}}
    settings = DetectorSettings(
        ["pit"], 1.0, 0, 1024, 0.005, 0.5, 0.6, 100, False, 0.7, 0.6, rules=rules, good_parts=good_parts
    )
    distance = np.full((10, 10), 2.0)
    distance[5 - patches // 2 : 5 + patches // 2, 5 - patches // 2 : 5 + patches // 2] = 16
    assert (
        judge(found_in_sharp_picture([("pit", 0.16, (48, 48, 52, 52))], {"distance": distance}), settings).verdict
        == verdict
    )


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        ([("p_a", "OK"), ("p_b", "OK"), ("p_b", "ERROR")], "ERROR"),
        ([("p_a", "OK"), ("p_b", "ERROR"), ("p_b", "OK")], "OK"),
        ([("p_a", "OK"), ("p_b", "NG"), ("p_b", "OK")], "NG"),
        ([("monday/p_a", "OK"), ("tuesday/p_a", "OK")], "REVIEW"),
        ([("top/p", "OK"), ("side/p", "OK")], "OK"),
    ],
)
def test_a_photograph_that_comes_twice(rows, verdict, tmp_path):
    table = PartTable(tmp_path, Rules(part="(p)").part_of, expected=2)
    for name, own in rows:
        table.add(
            {"file": f"{name}.png", "verdict": own, "score": 0.9 if own == "NG" else 0.1, "reason": "", "error": ""}
        )
    assert table.write() == {verdict: 1}


def test_other_rules_stop_a_resume_and_leave_no_old_parts(exported_detector, chips, tmp_path):
    cwcn.train(chips / "train.json", out=tmp_path / "run", overrides=TOY)
    with pytest.raises(UserError, match="the rules was"):
        rules = save_text(tmp_path / "rules.yaml", "mm_per_pixel: 1")
        cwcn.train(chips / "train.json", rules=rules, out=tmp_path / "run", overrides=TOY, resume=True)
    for rules in ({"part": "(.+)"}, {"ignore": np.array([TOP])}):
        cwcn.predict(
            exported_detector, chips / "test/synthetic_000.png", out=tmp_path / "out", rules=rules, overwrite=True
        )
        assert (tmp_path / "out/parts.csv").exists() == ("part" in rules)
