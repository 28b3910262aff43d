from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cwcn
from cwcn.core.engine.pairs import PairLoader
from cwcn.core.io.images import ImageFacts
from cwcn.data.augment import Augmentation, CropMapper
from cwcn.data.pairing import ScenePairing, make_epoch, make_items
from cwcn.data.reading import read_dataset
from cwcn.data.records import Box, Record
from cwcn.data.scale import choose_scale
from cwcn.data.shots import draw_shots, hold_out
from tests.helpers import save_image


def record(name, labels, scene="", part="", size=(200, 200), side=30):
    boxes = [Box(label, 5 * n, 0, 5 * n + side, side) for n, label in enumerate(labels)]
    return Record(Path(name), ImageFacts(*size, name, 0), boxes, scene, part)


def test_pairs_prefer_another_scene_then_another_image_then_the_same():
    specs = [
        ("a", "day"),
        ("a", "day"),
        ("a", "night"),
        ("b", "day"),
        ("b", "day"),
        ("c", "day"),
        ("", "day"),
        ("", "day"),
    ]
    records = [record(str(n), label, scene) for n, (label, scene) in enumerate(specs)]
    rule, rng = ScenePairing(make_items(records), records), np.random.default_rng(0)
    assert [{rule(index, rng) for _ in range(30)} for index in range(8)] == [{2}, {2}, {0, 1}, {4}, {3}, {5}, {7}, {6}]


def test_a_batch_is_a_then_b_and_an_epoch_shows_everything():
    loader = PairLoader(range(6), lambda index, _: index + 100, lambda index, _: index, batch_size=4, seed=0)
    batches = list(loader.batches(0, 3))
    assert all(batch[2:] == [index + 100 for index in batch[:2]] for batch in batches)
    assert sorted(index for batch in batches for index in batch[:2]) == list(range(6))
    assert list(loader.batches(1, 3)) == batches[1:]


def test_many_good_parts_do_not_crowd_out_the_defects():
    items = make_items([record("bad", "a")] + [record(str(n), "") for n in range(100)])
    epoch = make_epoch(items)
    assert set(epoch) == set(range(101)) and epoch.count(0) >= 0.75 * len(epoch)


@given(st.integers(0, 10**6), st.tuples(st.integers(90, 300), st.integers(90, 300)), st.sampled_from([0.5, 1.0, 1.3]))
def test_boxes_follow_the_pixels_through_any_augmentation(tmp_path, seed, size, scale):
    rng, pixels = np.random.default_rng(seed), np.zeros(size[::-1], np.uint8)
    x, y, width, height = *rng.integers(0, 50, 2), *rng.integers(16, 40, 2)
    pixels[y : y + height, x : x + width] = 255
    records = [
        Record(save_image(tmp_path / "a.png", pixels), ImageFacts.of(pixels), [Box("a", x, y, x + width, y + height)])
    ]
    settings = Augmentation(flip=True, transpose=0.5, zoom=0.5, stretch=0.4)
    mapper = CropMapper(
        records,
        make_items(records),
        ["a"],
        scale=scale,
        size=192,
        white_level=0,
        partial_labels=False,
        augmentation=settings,
    )
    sample = mapper(0, rng)
    rows, columns = np.nonzero(sample["image"][0].numpy() > 140)
    for corners in sample["instances"].gt_boxes.tensor.tolist():
        assert corners == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=1.5)
    assert len(sample["instances"]) >= bool(len(rows))


def test_the_scale_keeps_small_defects_and_shrinks_for_large_ones():
    assert choose_scale([record("a", "a", size=(5120, 2880), side=14)]) == 1
    assert choose_scale([record("a", "a", size=(5120, 2880), side=240)]) == pytest.approx(0.1)


POOL = [
    record(f"{label}{n}", label * 2 + "c" * (n % 2), f"scene{n % 3}", f"{label}{n // 3}")
    for label in "ab"
    for n in range(30)
]


@given(st.integers(0, 1000))
def test_draws_are_seeded_nested_and_keep_parts_on_one_side(seed):
    pool, test = hold_out(POOL, 0.3, seed)
    assert len(test) == 18 and not {r.part for r in pool} & {r.part for r in test}
    one, five = (draw_shots(pool, shots, seed, all_boxes=False) for shots in (1, 5))
    assert all(drawn in five for drawn in one)
    assert five == draw_shots(pool[::-1], 5, seed, all_boxes=False) != draw_shots(pool, 5, seed + 1, all_boxes=False)
    assert sorted(box.label for drawn in five for box in drawn.boxes) == sorted("abc" * 5)
    whole = draw_shots(pool, 5, seed, all_boxes=True)
    assert [r.path for r in whole] == [r.path for r in five] and all(drawn in pool for drawn in whole)


def test_split_writes_files_that_read_back(chips, tmp_path):
    cwcn.split(chips / "train.json", out=tmp_path, shots=[2], seeds=[3])
    shots, test = (read_dataset(tmp_path / name) for name in ("2_shot_seed3.json", "test.json"))
    assert set(shots.box_counts.values()) == {2}
    assert not {r.facts.digest for r in shots.records} & {r.facts.digest for r in test.records}
    good = read_dataset(tmp_path / "good.json").records
    assert len(good) == 2 and not any(record.boxes for record in good)
    assert not {r.facts.digest for r in good} & {r.facts.digest for r in test.records}
    with pytest.raises(cwcn.UserError, match="already exists"):
        cwcn.split(chips / "train.json", out=tmp_path, shots=[2], seeds=[3])
    with pytest.raises(cwcn.UserError, match="only 6 shot"):
        cwcn.split(chips / "train.json", out=tmp_path / "more", shots=[50])
