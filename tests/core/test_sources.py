import shutil
import tracemalloc

import cv2
import numpy as np
import pytest
from PIL import Image

import cwcn
from cwcn import UserError
from cwcn.core.io.images import ImageFacts
from cwcn.core.io.sources import FrameSource
from cwcn.data.records import Box, Record
from cwcn.data.writing import write_coco
from tests.helpers import TOY, read_csv, save_image


def write_video(path, levels):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (96, 64))
    for level in levels:
        video.write(np.full((64, 96, 3), (0, 0, level), np.uint8))
    video.release()
    return path


def test_a_video_gives_its_frames_in_order_as_rgb(tmp_path):
    frames = list(FrameSource([write_video(tmp_path / "a.avi", [50, 150, 250])]).frames())
    assert [frame.name for frame in frames] == [f"{tmp_path}/a.avi#{number}" for number in range(3)]
    np.testing.assert_allclose([frame.pixels[0, 0, 0] for frame in frames], [50, 150, 250], atol=6)


def test_a_video_that_ends_early_is_an_error(tmp_path):
    path = write_video(tmp_path / "a.avi", range(200))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert isinstance(list(FrameSource([path]).frames())[-1].pixels, UserError)


def test_a_picture_in_an_unread_format_is_not_passed_over(tmp_path):
    save_image(tmp_path / "a.gif")
    (tmp_path / "notes.txt").write_text("not a picture")
    assert [type(frame.pixels) for frame in FrameSource([tmp_path]).frames()] == [UserError]


def test_prediction_keeps_no_images_or_boxes(exported_detector, chips, tmp_path):
    peaks = []
    for count in (10, 10, 150):
        folder = tmp_path / f"in{len(peaks)}"
        folder.mkdir()
        for number in range(count):
            (folder / f"{number}.png").symlink_to(chips / "test/synthetic_000.png")
        tracemalloc.start()
        cwcn.predict(exported_detector, folder, out=folder / "out")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 140 * 3000, "only the file's name may be kept for each image"


def test_a_freak_image_costs_only_its_own_row(trained, tmp_path):
    save_image(tmp_path / "in/a_endless.tif", np.full((8, 1_100_000), 99, np.uint8))
    shutil.copy(next(trained.images.iterdir()), tmp_path / "in/b.png")
    trained.api.predict(trained.run.folder, tmp_path / "in", out=tmp_path / "out")
    first, second = read_csv(tmp_path / "out" / trained.table)
    assert first["verdict"] == "ERROR" and "limit" in first["error"] and not second["error"]


def test_a_line_scan_strip_trains_and_gets_its_overlay(tmp_path):
    pixels = np.full((40, 70_000), 130, np.uint8)
    pixels[5:35, 69_000:69_030] = 250
    image = save_image(tmp_path / "strip.png", pixels)
    write_coco(tmp_path / "a.json", [Record(image, ImageFacts.of(pixels), [Box("a", 69_000, 5, 69_030, 35)])], [])
    run = cwcn.train(tmp_path / "a.json", out=tmp_path / "run", overrides=TOY | {"INPUT.PARTIAL_LABELS": "no"})
    cwcn.predict(run.folder, image, out=tmp_path / "out", overlays=True)
    assert Image.open(tmp_path / "out/overlays/strip.png.jpg").width == 65_500


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize("kept", [0.3, 0.6, 0.9])
def test_a_file_that_was_cut_short_and_padded_with_zeros_is_an_error(exported_detector, suffix, kept, tmp_path):
    path = save_image(tmp_path / f"a{suffix}")
    content, detector = path.read_bytes(), cwcn.load(exported_detector)
    whole = detector.predict(path)
    path.write_bytes(content + bytes(40))  # some cameras pad whole files
    assert detector.predict(path) == whole
    path.write_bytes(content[: int(len(content) * kept)].ljust(len(content), b"\0"))
    with pytest.raises(UserError, match="cut short"):
        detector.predict(path)


def test_a_dead_cameras_frame_is_not_taken_for_an_empty_mask(tmp_path):
    save_image(tmp_path / "p1.png")
    for name in ("p1_label.png", "p1_mask.png"):
        save_image(tmp_path / name, np.zeros((64, 96), np.uint8))
    assert [path.name for path in FrameSource([tmp_path]).files] == ["p1.png", "p1_label.png"]
