"""The default exports of CVAT and Label Studio, Ultralytics' project files, and the slips that people make."""

import itertools
import json
import math

import numpy as np
import pytest

import cwcn
from cwcn import UserError
from cwcn.data.label_names import likely_typos, means_good
from cwcn.data.reading import read_dataset
from cwcn.data.writing import write_coco, write_labelme
from tests.data.test_reading import BOXES, boxes_of, coco, labelme, lay_out, voc, yolo
from tests.helpers import save_image, save_text

NAMES = "names: [scratch, pit]\n"


def warnings_of(data):
    return "\n".join(read_dataset(data).problems.warnings)


def test_every_cvat_shape_tag_and_subset(tmp_path):
    shapes = [
        ('box xtl="10" ytl="20" xbr="50" ybr="30" rotation="90"', (25, 5, 35, 45)),
        ('polygon points="5,5;20,8;9,30"', (5, 5, 20, 30)),
        ('polyline points="10,20;50,20"', (10, 18, 50, 22)),
        ('points points="40,40"', (38, 38, 42, 42)),
        ('ellipse cx="30" cy="30" rx="10" ry="5" rotation="90"', (25, 20, 35, 40)),
        ('mask rle="0, 12" left="4" top="6" width="3" height="4"', (4, 6, 7, 10)),
    ]
    bodies = {"a": "".join(f'<{shape} label="pit"/>' for shape, _ in shapes)}
    bodies |= {"b": '<tag label="crack"/>', "c": '<tag label="OK"/>'}
    images = [f'<image name="{stem}.png" subset="Train">{body}</image>' for stem, body in bodies.items()]
    save_text(
        tmp_path / "annotations.xml", f'<annotations>{"".join(images)}<image name="a.png" subset="Test"/></annotations>'
    )
    for subset in ("Train", "Test"):
        lay_out(tmp_path, f"images/{subset}")
    for data in (tmp_path, tmp_path / "annotations.xml"):
        assert boxes_of(data) == {"a": [("pit", *box) for _, box in shapes], "c": []}
    assert read_dataset(tmp_path, purpose="test").records[0].path == tmp_path / "images/Test/a.png"
    with pytest.raises(UserError, match="CVAT for video"):
        read_dataset(save_text(tmp_path / "video.xml", "<annotations><track/></annotations>"))


def brush(x0, y0, x1, y1):
    rgba = np.zeros((64, 96, 4), int)
    rgba[y0:y1, x0:x1] = 255
    bits = f"{rgba.size:032b}{7:05b}" + "1111" * 4
    bits += "".join(f"100{len(list(run)) - 1:016b}{value:08b}" for value, run in itertools.groupby(rgba.flat))
    return np.packbits([int(bit) for bit in bits]).tolist()


def task(stem, *values, **annotation):
    results = [{"value": value, "original_width": 96, "original_height": 64} for value in values]
    return {
        "data": {"image": f"/data/upload/1/3fa2b1c4-{stem}.png"},
        "annotations": [{"result": results, **annotation}],
    }


def test_every_label_studio_region_and_state(tmp_path):
    rectangle = {"x": 25, "y": 25, "width": 25, "height": 12.5}
    regions = [
        (rectangle | {"rectanglelabels": ["pit"]}, (24, 16, 48, 24)),
        (rectangle | {"rotation": 90, "labels": ["pit"]}, (16, 16, 24, 40)),
        ({"points": [[0, 0], [50, 25], [25, 50]], "polygonlabels": ["pit"]}, (0, 0, 48, 32)),
        ({"x": 50, "y": 50, "radiusX": 25, "radiusY": 25, "ellipselabels": ["pit"]}, (24, 16, 72, 48)),
        ({"x": 50, "y": 50, "width": 0.3, "keypointlabels": ["pit"]}, (46, 30, 50, 34)),
        ({"format": "rle", "rle": brush(7, 9, 20, 15), "brushlabels": ["pit"]}, (7, 9, 20, 15)),
    ]
    tasks = [task("a", *(value for value, _ in regions)), task("good"), task("chosen", {"choices": ["NG"]})]
    tasks += [task("skipped", was_cancelled=True), task("undone") | {"annotations": [], "predictions": [1]}]
    tasks += [task("disputed") | {"annotations": [*tasks[0]["annotations"], {"result": []}]}]
    lay_out(tmp_path, "images", boxes=dict.fromkeys(["a", "good", "chosen", "skipped", "undone", "disputed"]))
    export = save_text(tmp_path / "project-1-at-2026.json", tasks)
    assert boxes_of(export) == boxes_of(tmp_path) == {"a": [("pit", *box) for _, box in regions], "good": []}
    assert len(read_dataset(export).unlabelled) == 4
    with pytest.raises(UserError, match="JSON-MIN"):
        read_dataset(save_text(export, [{"image": "a.png", "annotation_id": 1}]))


@pytest.mark.parametrize(
    "project",
    [
        "train: [set/images/day, set/images/night]\nval: set/images/held",
        "path: set\ntrain: lists/one.txt\nval: images/held",
        "path: C:\\data\\set\ntrain: [images/day, lists/two.txt]\nval: lists/three.txt",
    ],
)
def test_a_project_file_is_read_as_ultralytics_reads_it(tmp_path, project):
    for folder, stems in (("day", "ab"), ("night", "c"), ("held", "b"), ("old", "a")):
        lay_out(
            tmp_path / "set", f"images/{folder}", f"labels/{folder}/{{}}.txt", yolo, boxes={s: BOXES[s] for s in stems}
        )
    save_text(tmp_path / "set/lists/one.txt", "./../images/day/a.png\r\nimages\\day\\b.png\n/old/pc/images/night/c.png")
    save_text(tmp_path / "set/lists/two.txt", "images/night/c.png")
    save_text(tmp_path / "set/lists/three.txt", "images/held/b.png")
    for data in (save_text(tmp_path / "data.yaml", NAMES + project), tmp_path):
        assert [record.path.parent.name for record in read_dataset(data).records] == ["day", "day", "night"]
        assert boxes_of(data) == BOXES
        assert [record.path.parent.name for record in read_dataset(data, purpose="val").records] == ["held"]


@pytest.mark.parametrize("project", ["train: [images/a, images/typo]", "train: images/a\nval: typo", "train: list.txt"])
def test_a_mistyped_place_is_an_error(tmp_path, project):
    files = {"data.yaml": NAMES + project, "list.txt": "images/a/a.png\nimages/a/typo.png"}
    lay_out(tmp_path, "images/a", "labels/a/{}.txt", yolo, files)
    with pytest.raises(UserError, match="typo"):
        read_dataset(tmp_path / "data.yaml")


def test_cvats_empty_yolo_files_are_good_only_on_the_users_word(tmp_path):
    files = {"data.yaml": NAMES + "path: .\ntrain: train.txt"}
    files["train.txt"] = "\n".join(f"data/images/train/{stem}.png" for stem in BOXES)
    lay_out(tmp_path, "images/train", "labels/train/{}.txt", yolo, files)
    assert list(boxes_of(tmp_path)) == ["a", "b"] and "CVAT for images" in warnings_of(tmp_path)
    assert boxes_of(tmp_path, good=tmp_path / "images/train/c.png") == BOXES


@pytest.mark.parametrize(
    "line", ["1 0,5 0,5 0,25 0,5", "1,0.5,0.5,0.25,0.5", "1, 0.5, 0.5, 0.25, 0.5,", "1;0,5;0,5;0,25;0,5"]
)
def test_commas_in_yolo_lines(tmp_path, line):
    lay_out(tmp_path, ".", files={"a.txt": line, "data.yaml": NAMES}, boxes={"a": []})
    assert boxes_of(tmp_path) == {"a": [("pit", 36, 16, 60, 48)]}


@pytest.mark.parametrize("line", ["1 .5 .5 .2 .2 0.9", "1 .5 .5 .2 .2 0.9 1", "1,0,1,0,1,0,1,0,1"])
def test_yolo_lines_with_two_meanings_are_refused(tmp_path, line):
    lay_out(tmp_path, ".", files={"a.txt": line, "data.yaml": NAMES}, boxes={"a": []})
    with pytest.raises(UserError, match=r"a\.txt: line 1: .* could"):
        read_dataset(tmp_path)


def test_a_number_cut_off_at_its_comma_is_refused(tmp_path):
    lay_out(tmp_path, ".", files={"a.txt": "1 0,5 0,5 0,25 0,", "data.yaml": NAMES}, boxes={"a": []})
    with pytest.raises(UserError, match="'0,' is not a number"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("form", ["labelme", "coco"])
def test_model_labelled_boxes_count_once_checked_or_changed(tmp_path, form):
    lay_out(tmp_path, ".")
    records = read_dataset(save_text(tmp_path / "labels.json", coco())).records
    (tmp_path / "labels.json").unlink()
    records[0].boxes[0] = records[0].boxes[0]._replace(x0=10.01, x1=49.5)
    if form == "coco":
        write_coco(tmp_path / "labels.json", records, [], model_labelled=True)
    else:
        list(map(write_labelme, records))
    with pytest.raises(UserError, match=r"3 image.* nobody has checked"):
        read_dataset(tmp_path)
    if form == "coco":
        content = json.loads((tmp_path / "labels.json").read_text())
        content["images"][2]["checked"], content["annotations"][2]["bbox"][0] = True, 10
        save_text(tmp_path / "labels.json", content)
    else:
        for stem, change in (("b", {"shapes": []}), ("c", {"flags": {"checked": True}})):
            save_text(tmp_path / f"{stem}.json", json.loads((tmp_path / f"{stem}.json").read_text()) | change)
    assert list(boxes_of(tmp_path)) == ["b", "c"] and "nobody has checked" in warnings_of(tmp_path)


def test_labelme_flags_and_background(tmp_path):
    lay_out(tmp_path, ".", "{}.json", lambda boxes: labelme([*boxes, ("_background_", 1, 1, 5, 5)]))
    for flags, kept in (({"pit": False, "OK": True}, "abc"), ({"pit": True}, "ab")):
        save_text(tmp_path / "c.json", {"shapes": [], "flags": flags})
        assert boxes_of(tmp_path) == {stem: BOXES[stem] for stem in kept}


def test_roboflows_copies_stay_on_one_side(tmp_path):
    boxes = {f"img{n}_jpg.rf.{n}{copy:031x}": BOXES["b"] for n in range(6) for copy in range(3)}
    lay_out(tmp_path / "in", ".", files={"_annotations.coco.json": coco(boxes)}, boxes=boxes)
    cwcn.split(tmp_path / "in", out=tmp_path / "out", shots=[1])
    pool, test = ({r.part for r in read_dataset(tmp_path / f"out/{name}.json").records} for name in ("pool", "test"))
    assert not pool & test and pool | test == {f"img{n}" for n in range(6)}


def test_slips_get_a_warning(tmp_path):
    lay_out(tmp_path, "day", "day/{}.xml", voc, boxes=BOXES | {"d": [("OK", 1, 1, 9, 9), ("scrach", 5, 5, 9, 9)]})
    lay_out(tmp_path, "night")
    for words in ("named 'OK'", "one letter apart", "night holds 3 image(s) and no labels"):
        assert words in warnings_of(tmp_path)
    assert list(likely_typos(["grade1", "grade2", "dent", "dnet", "pit"])) == [("dent", "dnet")]
    assert all(map(means_good, ["Good_parts", "MT_Free", "defect-free", "no_defect"]))
    assert not any(map(means_good, ["not_ok", "NOK", "no good", "abnormal", "n.i.O."]))


@pytest.mark.parametrize("encoding", ["GBK", "Shift_JIS", "UTF-16"])
def test_rotated_boxes_in_a_declared_encoding(tmp_path, encoding):
    box = f"<robndbox><cx>30</cx><cy>25</cy><w>40</w><h>10</h><angle>{math.pi / 2}</angle></robndbox>"
    content = (
        f'<?xml version="1.0" encoding="{encoding}"?><annotation><object><name>欠点</name>{box}</object></annotation>'
    )
    save_image(save_text(tmp_path / "a.xml", content, encoding).with_suffix(".png"))
    assert boxes_of(tmp_path) == {"a": [("欠点", 25, 5, 35, 45)]}


def test_a_label_in_the_other_splits_folder_joins_its_image(tmp_path):
    lay_out(tmp_path, "train/images/pit", "train/annotations/{}.xml", voc)
    lay_out(tmp_path, "validation/images/pit", "validation/annotations/{}.xml", voc, boxes={"z": BOXES["b"]})
    (tmp_path / "train/annotations/a.xml").rename(tmp_path / "validation/annotations/a.xml")
    assert boxes_of(tmp_path) == BOXES and list(boxes_of(tmp_path, purpose="val")) == ["z"]


def test_one_label_serves_identical_copies_in_two_folders(tmp_path):
    lay_out(tmp_path, "1", "label/{}.xml", voc)
    copy = save_image(tmp_path / "2/a.png")
    with pytest.raises(UserError, match="could mean"):
        read_dataset(tmp_path)
    copy.write_bytes((tmp_path / "1/a.png").read_bytes())
    assert boxes_of(tmp_path) == BOXES and not warnings_of(tmp_path)


def test_two_formats_side_by_side_must_agree(tmp_path):
    lay_out(tmp_path, ".", "{}.json", labelme)
    lay_out(tmp_path, ".", "{}.txt", yolo, {"classes.txt": "scratch\npit"})
    assert boxes_of(tmp_path) == BOXES
    save_text(tmp_path / "c.txt", yolo(BOXES["b"]))
    with pytest.raises(UserError, match="differently"):
        read_dataset(tmp_path)
