import numpy as np
import pytest
from PIL import Image

from cwcn import UserError
from cwcn.core.io.images import list_images
from cwcn.core.io.sources import FrameSource
from cwcn.data.reading import read_dataset, read_good, read_unlabelled
from tests.data.test_reading import boxes_of, voc
from tests.helpers import save_image, save_text
from tpl_quality.data import folders

PIT, SCRATCH = (60, 30, 76, 46), (10, 12, 50, 20)
PARTS = {"a": ("pit", [PIT]), "b": ("scratch", [SCRATCH, PIT]), "c": ("good", [])}
EXPECTED = {stem: [(name, *box) for box in boxes] for stem, (name, boxes) in PARTS.items()}
LAYOUTS = {
    "same stem": ("{name}/{stem}.jpg", "{name}/{stem}.png"),
    "bitmaps": ("{name}/Imgs/{stem}.bmp", "{name}/Imgs/{stem}.png"),
    "suffix": ("{name}/{stem}.png", "{name}/{stem}_GT.bmp"),
    "jpeg masks": ("{name}/{stem}.jpg", "{name}/{stem}_mask.jpg"),
    "mvtec": ("test/{name}/{stem}.png", "ground_truth/{name}/{stem}_mask.png"),
    "two trees": ("Images/{name}/{stem}.JPG", "Masks/{name}/{stem}.png"),
    "in each class": ("{name}/{stem}.png", "{name}/masks/{stem}.png"),
    "one folder of masks": ("{name}/{stem}.png", "masks/{stem}.png"),
}


def mask_of(boxes, value=255):
    mask = np.zeros((64, 96, *np.shape(value)), np.uint8)
    for x0, y0, x1, y1 in boxes:
        mask[y0:y1, x0:x1] = value
    return mask


def lay_out(root, layout):
    photograph, mask = LAYOUTS[layout]
    for stem, (name, boxes) in PARTS.items():
        save_image(root / photograph.format(name=name, stem=stem))
        save_image(root / mask.format(name=name, stem=stem), mask_of(boxes))
    return sorted(root / photograph.format(name=name, stem=stem) for stem, (name, _) in PARTS.items())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_masks_are_labels_and_never_photographs(tmp_path, layout, capsys):
    photographs, dataset = lay_out(tmp_path, layout), read_dataset(tmp_path)
    assert boxes_of(tmp_path) == EXPECTED
    assert not dataset.problems.warnings and not any(record.scene for record in dataset.records)
    assert FrameSource([tmp_path]).files == photographs
    assert "3 mask(s)" in capsys.readouterr().err
    assert read_unlabelled(list_images(tmp_path), dataset) == []
    assert len(folders.read_unlabelled(tmp_path)) == 3
    if layout not in ("mvtec", "two trees"):
        assert folders.class_counts(folders.read_class_folders(tmp_path)) == {"good": 1, "pit": 1, "scratch": 1}


def test_mvtec_trains_on_all_splits_and_tests_on_its_own(tmp_path):
    lay_out(tmp_path, "mvtec")
    save_image(tmp_path / "train/good/d.png")
    assert boxes_of(tmp_path) == EXPECTED | {"d": []}
    assert boxes_of(tmp_path, purpose="test") == boxes_of(tmp_path / "test") == EXPECTED


@pytest.mark.parametrize("value", [1, (200, 0, 0), (0, 0, 0, 255)])
def test_masks_of_indices_colours_and_strokes_on_glass(tmp_path, value):
    for stem, boxes in (("a", [PIT]), ("c", [])):
        save_image(tmp_path / f"images/{stem}.png")
        save_image(tmp_path / f"masks/{stem}.png", mask_of(boxes, value))
    assert boxes_of(tmp_path) == {"a": [("defect", *PIT)], "c": []}


def test_a_bad_part_without_a_marked_mask_is_never_good(tmp_path):
    lay_out(tmp_path, "same stem")
    save_image(tmp_path / "pit/no_mask.jpg")
    save_image(tmp_path / "pit/empty.jpg")
    save_image(tmp_path / "pit/empty.png", mask_of([]))
    assert boxes_of(tmp_path) == EXPECTED
    assert sorted(path.stem for path in read_dataset(tmp_path).unlabelled) == ["empty", "no_mask"]
    assert [record.path.name for record in read_good(tmp_path / "good").records] == ["c.jpg"]
    with pytest.raises(UserError, match=r"a\.png marks a defect"):
        read_good(tmp_path / "pit")


@pytest.mark.parametrize(
    ("name", "mask", "message"),
    [
        ("good/c_GT.bmp", mask_of([PIT]), "among good parts"),
        ("pit/a_GT.bmp", 255 - mask_of([PIT]), "must be black"),
        ("pit/a_GT.bmp", mask_of([PIT])[::2, ::2], "48x32"),
        ("pit/z_GT.bmp", mask_of([PIT]), "no one photograph"),
    ],
)
def test_masks_that_cannot_be_right_name_the_cause(tmp_path, name, mask, message):
    lay_out(tmp_path, "suffix")
    save_image(tmp_path / name, mask)
    with pytest.raises(UserError, match=message):
        read_dataset(tmp_path)


def test_photographs_are_judged_whatever_their_names(tmp_path):
    files = [save_image(tmp_path / name) for name in ("a.jpg", "a.png", "a_mask.png", "labels/a.png")]
    files += [save_image(tmp_path / name, mask_of([])) for name in ("black.png", "black.bmp", "lone_mask.png")]
    assert FrameSource([tmp_path]).files == sorted(files)


def test_copies_in_two_class_folders_are_one_image(tmp_path):
    lay_out(tmp_path, "suffix")
    (tmp_path / "scratch/a.png").write_bytes((tmp_path / "pit/a.png").read_bytes())
    save_image(tmp_path / "scratch/a_GT.bmp", mask_of([SCRATCH]))
    assert boxes_of(tmp_path) == EXPECTED | {"a": [("pit", *PIT), ("scratch", *SCRATCH)]}


def test_a_voc_export_gains_the_defects_of_its_masks(tmp_path):
    for stem, boxes in (("a", [("pit", *PIT)]), ("b", [])):
        save_image(tmp_path / f"JPEGImages/{stem}.jpg")
        save_text(tmp_path / f"Annotations/{stem}.xml", voc(boxes).replace("<f", "<segmented>1</segmented><f"))
        mask = Image.fromarray(mask_of([SCRATCH], 1) + mask_of([PIT], 2))
        mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
        for folder in ("SegmentationClass", "SegmentationObject"):
            (tmp_path / folder).mkdir(exist_ok=True)
            mask.save(tmp_path / f"{folder}/{stem}.png")
    assert boxes_of(tmp_path) == {"a": [("pit", *PIT)]}
    save_text(
        tmp_path / "labelmap.txt", "# label:color_rgb\r\nbackground:0,0,0::\r\nscratch:128,0,0::\r\npit:0,128,0::"
    )
    assert boxes_of(tmp_path) == {stem: [("pit", *PIT), ("scratch", *SCRATCH)] for stem in "ab"}
    (tmp_path / "SegmentationClass/b.png").unlink()
    assert list(boxes_of(tmp_path)) == ["a"]
