import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cwcn.core.policy import MAIN
from cwcn.deploy.boxes import Found, suppress
from cwcn.deploy.detector import Detector
from cwcn.deploy.settings import DetectorSettings
from cwcn.deploy.tiling import plan_tiles


def blob_finder(image):
    """A perfect network: one box around each patch of red, and one around each patch of green."""
    found = [cv2.connectedComponentsWithStats((image[..., k] > 200).astype(np.uint8))[2][1:, :4] for k in (0, 1)]
    boxes = np.concatenate(found).astype(np.float32)
    boxes[:, 2:] += boxes[:, :2]
    return {"boxes": boxes, "scores": np.full(len(boxes), 0.9, np.float32), "classes": np.zeros(len(boxes), np.int64)}


def detect(image, tile_size=256, scale=1.0, flips=False):
    settings = DetectorSettings(["defect"], scale, 0, tile_size, 0.01, 0.5, 0.6, 100, flips)
    return sorted(found.box for found in Detector({MAIN: blob_finder}, settings).predict(image).candidates)


@given(st.integers(1, 3000), st.integers(1, 3000), st.sampled_from([192, 512, 1024]))
def test_tiles_cover_the_image(width, height, size):
    covered = np.zeros((height, width), bool)
    for x0, y0, x1, y1 in plan_tiles(width, height, size):
        covered[y0:y1, x0:x1] = True
        assert max(x1 - x0, y1 - y0) <= size + 32 and x1 <= width and y1 <= height
    assert covered.all()


@given(st.integers(0, 650), st.integers(0, 450), st.integers(3, 500), st.integers(3, 400))
def test_a_defect_anywhere_gives_one_whole_box(x, y, width, height):
    image = np.zeros((500, 700, 3), np.uint8)
    image[y : y + height, x : x + width, 0] = 255
    assert detect(image) == [(x, y, min(700, x + width), min(500, y + height))]


@given(st.integers(10, 480), st.integers(10, 480))
def test_a_long_slanted_scratch_is_one_box(left, right):
    image = cv2.line(np.zeros((500, 700, 3), np.uint8), (15, left), (680, right), (255, 0, 0), 3)
    assert detect(image) == detect(image, tile_size=1024)


@given(st.integers(110, 570))
def test_a_small_defect_inside_a_large_one_survives(x):
    image = np.zeros((500, 700, 3), np.uint8)
    image[60:440, 100:600, 0] = image[160:180, x : x + 20, 1] = 255
    assert detect(image) == [(100, 60, 600, 440), (x, 160, x + 20, 180)]


def test_boxes_come_back_in_the_images_own_pixels():
    image = np.zeros((150, 210, 3), np.uint8)
    image[20:60, 100:180, 0] = 255
    assert detect(image, scale=0.5) == detect(image, flips=True) == [(100, 20, 180, 60)]


def test_suppression_votes_within_a_class():
    boxes = np.array([[0, 0, 10, 10], [0, 0, 10, 12], [0, 0, 10, 10]], np.float32)
    kept = suppress(Found(boxes, np.array([0.8, 0.4, 0.1], np.float32), np.array([0, 0, 1])), 0.5, 0.6, 10)
    assert kept.classes.tolist() == [0, 1]
    assert kept.boxes[:, 3] == pytest.approx([10.4, 10])  # weights 0.64 and 0.16


def test_zoomed_mirror_images_find_a_defect_that_is_too_small_as_it_is():
    def finds_only_wide_blobs(image):
        found = blob_finder(image)
        return found | {"scores": found["scores"] * (found["boxes"][:, 2] - found["boxes"][:, 0] > 25)}

    image = np.zeros((100, 150, 3), np.uint8)
    image[10:30, 100:120, 0] = 255
    for zooms, expected in (([], []), ([1.5, 1.0, 2.0], [pytest.approx((100, 10, 120, 30), abs=0.7)])):
        settings = DetectorSettings(["defect"], 1.0, 0, 256, 0.01, 0.5, 0.6, 100, True, mirror_zooms=zooms)
        assert [
            each.box for each in Detector({MAIN: finds_only_wide_blobs}, settings).predict(image).defects
        ] == expected
