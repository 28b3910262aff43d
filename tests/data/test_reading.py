import base64
import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import cwcn
from cwcn import UserError
from cwcn.data.reading import read_dataset
from tests.helpers import SHARED, needs_shared, save_image, save_text

BOXES = {"a": [("scratch", 10, 12, 50, 20), ("pit", 60, 30, 76, 46)], "b": [("scratch", 20, 40, 96, 50)], "c": []}
NAMES = ["scratch", "pit"]


def coco(boxes=BOXES, prefix="", names=NAMES):
    found = [(image, box) for image, listed in enumerate(boxes.values()) for box in listed]
    return {
        "images": [
            {"id": n, "file_name": f"{prefix}{stem}.png", "width": 96, "height": 64} for n, stem in enumerate(boxes)
        ],
        "annotations": [
            {"id": n, "image_id": image, "category_id": 7 * names.index(name), "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for n, (image, (name, x0, y0, x1, y1)) in enumerate(found)
        ],
        "categories": [{"id": 7 * n, "name": name} for n, name in enumerate(names)],
    }


def voc(boxes, filename="stale"):
    tags = (
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    )
    return f"<annotation><filename>{filename}</filename>{''.join(tags.format(*box) for box in boxes)}</annotation>"


def yolo(boxes, names=NAMES):
    rows = [
        (names.index(n), (x0 + x1) / 192, (y0 + y1) / 128, (x1 - x0) / 96, (y1 - y0) / 64)
        for n, x0, y0, x1, y1 in boxes
    ]
    return "".join(" ".join(map(str, row)) + "\r\n" for row in rows)


def labelme(boxes):
    shapes = [{"label": n, "shape_type": "rectangle", "points": [[x1, y1], [x0, y0]]} for n, x0, y0, x1, y1 in boxes]
    return {"imagePath": "..\\old\\name.png", "shapes": shapes}


def lay_out(root, images, labels="", write=None, files=(), boxes=BOXES):
    for stem, listed in boxes.items():
        save_image(root / images / f"{stem}.png")
        if write:
            save_text(root / labels.format(stem), write(listed))
    for name, content in dict(files).items():
        save_text(root / name, content)


def boxes_of(data, **options):
    records = read_dataset(data, **options).records
    return {r.path.stem: [(box.label, *(round(value, 3) for value in box.corners)) for box in r.boxes] for r in records}


PROJECT = "names: [scratch, pit]\ntrain: ../train/images\nval: ../valid/images"
LAYOUTS = {
    "cvat coco": (
        "images/default",
        "",
        None,
        {"annotations/instances_default.json": coco()},
        [".", "annotations/instances_default.json"],
    ),
    "cvat voc": (
        "JPEGImages",
        "Annotations/{}.xml",
        voc,
        {"ImageSets/Main/default.txt": "a\nb\nc", "labelmap.txt": "x:::"},
        [".", "Annotations"],
    ),
    "cvat yolo": (
        "obj_train_data",
        "obj_train_data/{}.txt",
        yolo,
        {"obj.names": "scratch\npit\n", "train.txt": "data/obj_train_data/a.png"},
        ["."],
    ),
    "label studio coco": (
        "images",
        "",
        None,
        {"result.json": coco(prefix="..\\..\\upload\\4\\")},
        [".", "result.json"],
    ),
    "label studio url": ("images", "", None, {"result.json": coco(prefix="/data/local-files/?d=my%20parts/")}, ["."]),
    "label studio yolo": (
        "images",
        "labels/{}.txt",
        yolo,
        {"classes.txt": "\ufeffscratch\r\npit", "notes.json": {"categories": []}},
        [".", "labels"],
    ),
    "roboflow coco": (
        "train",
        "",
        None,
        {"train/_annotations.coco.json": coco(), "README.roboflow.txt": "hello"},
        [".", "train"],
    ),
    "roboflow yolo": ("train/images", "train/labels/{}.txt", yolo, {"data.yaml": PROJECT}, [".", "data.yaml", "train"]),
    "ultralytics": (
        "set/images/train",
        "set/labels/train/{}.txt",
        yolo,
        {"cfg/parts.yaml": "path: ../set\ntrain: images/train\nnames: {0: scratch, 1: pit}"},
        ["cfg/parts.yaml"],
    ),
    "labelimg voc": (".", "{}.xml", voc, {"._a.xml": "junk", "__MACOSX/b.xml": "junk"}, ["."]),
    "labelimg yolo": (".", "{}.txt", yolo, {"classes.txt": "scratch\npit"}, ["."]),
    "labelme": ("night", "night/{}.json", labelme, {}, [".", "night"]),
    "cd-fsod": ("train", "", None, {"annotations/5_shot.json": coco()}, ["annotations/5_shot.json"]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_tools_layout_reads_to_the_same_boxes(tmp_path, layout, monkeypatch):
    *arguments, entry_points = LAYOUTS[layout]
    lay_out(tmp_path, *arguments)
    monkeypatch.chdir(tmp_path)
    # In CVAT's YOLO export, an empty file may stand for a polygon.
    expected = {stem: boxes for stem, boxes in BOXES.items() if boxes or layout != "cvat yolo"}
    for data in entry_points:
        assert boxes_of(tmp_path / data) == boxes_of(data) == expected


corners = st.tuples(st.integers(0, 90), st.integers(0, 58), st.integers(2, 96), st.integers(2, 64))
names = st.sampled_from(["划痕", "piqûre", "no", "01", "dark spot"])
box = st.builds(lambda n, c: (n, c[0], c[1], min(96, c[0] + c[2]), min(64, c[1] + c[3])), names, corners)


@given(st.lists(st.lists(box, max_size=3, unique=True), min_size=1, max_size=3))
def test_any_boxes_survive_every_format_and_convert(listed):
    boxes = {f"image {number}.x": each for number, each in enumerate(listed)}
    used = sorted({box[0] for each in listed for box in each}) or ["unused"]
    forms = [
        ("", None, {"labels.json": coco(boxes, names=used)}),
        ("{}.xml", voc, {}),
        ("{}.json", labelme, {}),
        ("{}.txt", lambda each: yolo(each, used), {"data.yaml": "names:\n" + "".join(f"- {name}\n" for name in used)}),
    ]
    for form in forms:
        with tempfile.TemporaryDirectory() as folder:
            lay_out(Path(folder, "in"), ".", *form, boxes=boxes)
            cwcn.convert(Path(folder, "in"), out=Path(folder, "out/all.json"))
            assert boxes_of(Path(folder, "in")) == boxes_of(Path(folder, "out/all.json")) == boxes


junk = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4),
)


@given(st.sampled_from(["images", "annotations", "categories"]), st.data())
def test_a_malformed_coco_field_never_crashes(tmp_path, section, data):
    content = coco()
    item = content[section][0]
    item[data.draw(st.sampled_from(sorted(item)))] = data.draw(junk)
    lay_out(tmp_path, ".", files={"labels.json": content})
    result = cwcn.check(tmp_path / "labels.json")
    assert result.problems.errors or len(result.splits[""].records) == 3


def test_every_labelme_shape(tmp_path):
    shapes = [
        ("circle", [[30, 30], [33, 34]], (25, 25, 35, 35)),
        ("polygon", [[5, 5], [20, 8], [9, 30]], (5, 5, 20, 30)),
        ("line", [[10, 20], [50, 20]], (10, 18, 50, 22)),
        ("linestrip", [[10, 20], [30, 40], [50, 25]], (10, 20, 50, 40)),
        ("point", [[40, 40]], (38, 38, 42, 42)),
        ("mask", [[4, 4], [9, 9]], (4, 4, 10, 10)),
        ("rectangle", [[1, 2], [8, 2], [8, 9], [1, 9]], (1, 2, 8, 9)),
    ]
    listed = [{"label": kind, "shape_type": kind, "points": points} for kind, points, _ in shapes]
    listed += [{"label": "split", "group_id": 1, "points": [[x, 1], [x + 5, 9]]} for x in (10, 40)]
    embedded = base64.b64encode(save_image(tmp_path / "far/away/a.png").read_bytes()).decode()
    save_text(tmp_path / "in/a.json", {"shapes": listed, "imagePath": "a.png", "imageData": embedded})
    expected = [(kind, *box) for kind, _, box in shapes] + [("split", 10, 1, 45, 9)]
    assert boxes_of(tmp_path / "in") == {"a": expected}
    cwcn.convert(tmp_path / "in", out=tmp_path / "out/all.json")
    assert list(boxes_of(tmp_path / "out/all.json").values()) == [expected]


def test_polygons_parent_categories_and_odd_boxes(tmp_path):
    content = coco(
        {"a": [("pit", 90, 60, 120, 70), ("pit", 5, 5, 9, 9), ("pit", 5, 5, 9, 9)]}, names=["defects", "pit"]
    )
    content["annotations"].append(
        {"image_id": "0", "category_id": 7.0, "bbox": [], "segmentation": [[1, 2, 30, 4, 8, 20]]}
    )
    lay_out(tmp_path / "coco", ".", files={"labels.json": content}, boxes={"a": []})
    assert boxes_of(tmp_path / "coco") == {"a": [("pit", 90, 60, 96, 64), ("pit", 5, 5, 9, 9), ("pit", 1, 2, 30, 20)]}
    assert read_dataset(tmp_path / "coco").classes == ["pit"]
    lay_out(
        tmp_path / "yolo", ".", files={"a.txt": "0 0.25 0.25 0.5 0.25 0.5 0.75", "classes.txt": "pit"}, boxes={"a": []}
    )
    assert boxes_of(tmp_path / "yolo") == {"a": [("pit", 24, 16, 48, 48)]}


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_of_a_tool_that_ignored_exif_follow_the_image(tmp_path, orientation):
    pixels, exif = np.full((64, 96), 200, np.uint8), Image.Exif()
    pixels[12:20, 10:50], exif[0x0112] = 0, orientation
    save_image(tmp_path / "a.png", pixels, exif=exif)
    (record,) = read_dataset(save_text(tmp_path / "labels.json", coco({"a": BOXES["a"][:1]}))).records
    rows, columns = np.nonzero(record.pixels() == 0)
    assert record.boxes[0].corners == (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)


def test_the_three_states_stay_apart(tmp_path):
    lay_out(tmp_path / "in", ".", "{}.xml", voc)
    save_image(tmp_path / "in/never_labelled.png")
    save_image(tmp_path / "good/fine.png")
    assert boxes_of(tmp_path / "in", good=tmp_path / "good") == BOXES | {"fine": []}
    assert read_dataset(tmp_path / "in").unlabelled == [tmp_path / "in/never_labelled.png"]


def test_splits_are_chosen_by_purpose_and_namesakes_stay_apart(tmp_path):
    for split, stem in (("train", "a"), ("valid", "b"), ("test", "c")):
        lay_out(
            tmp_path,
            f"images/{split}",
            f"labels/{split}/{{}}.txt",
            yolo,
            {"classes.txt": "scratch\npit"},
            {"x": BOXES[stem]},
        )
    for purpose, stem, folder in (("train", "a", "train"), ("val", "b", "valid"), ("test", "c", "test")):
        assert boxes_of(tmp_path, purpose=purpose) == {"x": BOXES[stem]}
        assert read_dataset(tmp_path, purpose=purpose).records[0].path.parent.name == folder
    (tmp_path / "images/test/x.png").write_bytes((tmp_path / "images/train/x.png").read_bytes())
    assert "training and the test data" in cwcn.check(tmp_path).problems.errors[0]


def test_a_missing_image_is_not_replaced_by_its_namesake(tmp_path):
    for scene in ("day", "night"):
        lay_out(tmp_path, scene, f"{scene}/{{}}.xml", voc)
    assert {record.scene for record in read_dataset(tmp_path).records} == {"day", "night"}
    (tmp_path / "night/a.png").unlink()
    (tmp_path / "day/a.xml").unlink()
    with pytest.raises(UserError, match=r"night/a.xml"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("images", "labels", "write", "files", "namesake", "data"),
    [
        ("images", "Annotations/{}.xml", voc, {}, "masks/a.png", "."),
        (".", "{}.txt", yolo, {"classes.txt": "scratch\npit"}, "elsewhere.png", "."),
        ("train", "", None, {"annotations/5_shot.json": coco()}, "test/a.png", "annotations/5_shot.json"),
    ],
)
def test_a_label_whose_image_is_gone_is_an_error(tmp_path, images, labels, write, files, namesake, data):
    lay_out(tmp_path, images, labels, write, files)
    (tmp_path / images / "a.png").unlink()
    save_image(tmp_path / namesake)
    with pytest.raises(UserError, match=r"the image .* is not in"):
        read_dataset(tmp_path / data)


def test_a_project_file_means_only_its_own_data_and_each_image_once(tmp_path, monkeypatch):
    for name in ("pcb", "other"):
        lay_out(tmp_path / name, "images/train", "labels/train/{}.txt", yolo)
    save_text(tmp_path / "pcb.yaml", "path: pcb\ntrain: images/train\nnames: [scratch, pit]")
    save_text(tmp_path / "pcb/mine.yaml", f"train: {tmp_path}/other/images/train\nnames: [scratch, pit]")  # copied
    monkeypatch.chdir(tmp_path)
    for data in ("pcb.yaml", "pcb", "pcb/mine.yaml"):
        assert [record.path.parents[2].name for record in read_dataset(data).records] == ["pcb"] * 3


def test_lists_and_file_names_keep_test_images_out_of_training(tmp_path):
    lists = {"ImageSets/Main/train.txt": "day/a\nday/b\nday/c", "ImageSets/Main/test.txt": "night/a\nnight/b\nnight/c"}
    for scene in ("day", "night"):
        lay_out(tmp_path / "voc", f"JPEGImages/{scene}", f"Annotations/{scene}/{{}}.xml", voc, lists)
    for scene, split in (("day", "train"), ("night", "test")):
        lay_out(tmp_path / "coco", scene, files={f"coco_{split}.json": coco(prefix=f"{scene}/")})
    for data in ("voc", "coco"):
        assert [record.path.parent.name for record in read_dataset(tmp_path / data).records] == ["day"] * 3
    (tmp_path / "coco/night/a.png").write_bytes((tmp_path / "coco/day/a.png").read_bytes())
    with pytest.raises(UserError, match="training and the test data"):
        read_dataset(tmp_path / "coco")


def test_one_export_a_scene_and_cvat_subsets(tmp_path):
    for scene in ("day", "night"):
        lay_out(tmp_path / "voc" / scene, "JPEGImages", "Annotations/{}.xml", voc)
        lay_out(tmp_path / "cvat", f"images/{scene}", files={f"annotations/instances_{scene}.json": coco()})
    for data in ("voc", "cvat"):
        assert [record.scene for record in read_dataset(tmp_path / data).records] == ["day"] * 3 + ["night"] * 3


def test_the_images_option_wins_and_finds_label_studios_originals(tmp_path):
    for folder in ("raw", "mine"):
        lay_out(tmp_path, folder)
    for prefix in (f"{tmp_path}/raw/", "/data/upload/1/3fa2b1c4-"):
        records = read_dataset(save_text(tmp_path / "a.json", coco(prefix=prefix)), tmp_path / "mine").records
        assert [record.path for record in records] == [tmp_path / f"mine/{stem}.png" for stem in "abc"]


def test_cvats_masks_are_defects_and_real_crowds_are_not(tmp_path):
    content = coco()
    content["annotations"][0] |= {"iscrowd": 1, "attributes": {"occluded": False}}
    content["annotations"][1] |= {"iscrowd": 1}
    lay_out(tmp_path, ".", files={"labels.json": content})
    assert [box.crowd for box in read_dataset(tmp_path).records[0].boxes] == [False, True]


def test_check_lists_every_problem_in_one_pass(tmp_path):
    content = coco(
        BOXES
        | {
            "outside": [("pit", 200, 200, 210, 210)],
            "resized": BOXES["b"],
            "twin": [],
            "upper": [("Pit", 1, 1, 9, 9)],
            "thin": [("pit", 5, 5, 6, 40)],
            "d": BOXES["b"],
        },
        names=[*NAMES, "Pit"],
    )
    lay_out(
        tmp_path, ".", files={"labels.json": content}, boxes=dict.fromkeys(["a", "outside", "upper", "thin", "d"], ())
    )
    save_image(tmp_path / "resized.png", np.zeros((32, 48), np.uint8))
    (tmp_path / "twin.png").write_bytes((tmp_path / "d.png").read_bytes())
    (tmp_path / "c.png").write_bytes(b"not an image")
    result = cwcn.check(tmp_path / "labels.json", out=tmp_path / "out")
    assert len(result.problems.errors) == 6
    for name in ("b.png", "c.png", "outside.png", "resized.png", "twin.png", "upper.png"):
        assert any(name in error for error in result.problems.errors), name
    assert "thin.png: a pit box is too small" in result.summary()
    assert Image.open(result.sheet).width > 100


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>', "entities"),
        ("a.xml", "<annotation><object>", "not valid XML"),
        ("a.xml", voc([("pit", "1,5", 2, 8, 9)]), "'1,5' is not a number"),
        ("a.txt", "0 40 30 10 10", "look like pixels"),
        ("a.txt", "\n5 0.5 0.5 0.1 0.1", "line 2: class 5 is not in"),
        ("a.json", '{"shapes": [', "not valid JSON"),
        ("all.json", [{"data": {}}], "found no labelled images"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, name, content, message):
    lay_out(tmp_path, ".", files={name: content, "classes.txt": "pit"}, boxes={"a": []})
    with pytest.raises(UserError, match=message):
        read_dataset(tmp_path)


def test_an_annotation_file_past_the_limit_is_refused_unread(tmp_path):
    os.truncate(save_text(tmp_path / "labels.json", ""), 2 << 30)
    with pytest.raises(UserError, match="limit"):
        read_dataset(tmp_path / "labels.json")


@needs_shared
@pytest.mark.parametrize("case", sorted(SHARED.glob("cases/*.expected.json")), ids=lambda path: path.name.split(".")[0])
def test_exports_as_tools_really_write_them(case):
    expected = json.loads(case.read_text())
    data = case.with_name(case.name.split(".")[0]) / expected["data"]
    if "refusal_names" in expected:
        with pytest.raises(UserError, match=expected["refusal_names"]):
            read_dataset(data)
    else:
        assert boxes_of(data) == {stem: list(map(tuple, boxes)) for stem, boxes in expected["boxes"].items()}


@needs_shared
def test_neu_voc_reads_to_the_same_boxes_as_its_coco_file():
    voc_boxes, coco_boxes = (boxes_of(SHARED / "data/neu-det" / name) for name in ("voc", "annotations/pool.json"))
    assert len(voc_boxes) == 600
    assert {stem: set(boxes) for stem, boxes in voc_boxes.items()} == {stem: set(b) for stem, b in coco_boxes.items()}
