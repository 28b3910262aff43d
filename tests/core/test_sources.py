import threading
import time
import tracemalloc

import cv2
import numpy as np

import cwcn
from cwcn import UserError
from cwcn.core.io.sources import FrameSource
from tests.helpers import read_csv, save_image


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


def test_a_watched_folder_waits_for_whole_files_and_writes_as_it_goes(exported_detector, tmp_path):
    folder, table = tmp_path / "in", tmp_path / "in/out/verdicts.csv"
    content = save_image(folder / "first.png").read_bytes()
    options = {"out": table.parent, "watch": 1.0, "overlays": True}
    watcher = threading.Thread(target=cwcn.predict, args=(exported_detector, folder), kwargs=options)
    watcher.start()
    while watcher.is_alive() and not (table.exists() and read_csv(table)):
        time.sleep(0.01)
    (folder / "slow.png").write_bytes(content[:500])
    time.sleep(0.4)
    (folder / "slow.png").write_bytes(content)
    watcher.join()
    rows = read_csv(table)
    assert [row["file"] for row in rows] == [str(folder / "first.png"), str(folder / "slow.png")]
    assert rows[0]["score"] == rows[1]["score"] != ""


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
