"""Watched folders. The tests wait for rows and not for clocks, so that a busy machine cannot fail them."""

import errno
import json
import os
import re
import shutil
import signal
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cwcn
from cwcn.core.errors import UserError
from cwcn.core.io.sources import FrameSource
from cwcn.core.io.watching import Watcher
from cwcn.data.synthetic import CLASSES
from tests.helpers import read_csv, save_image, save_text, start_command, wait_for


class Watch:
    """A `predict --watch` process on the folder `images`, whose output lies inside that folder."""

    def __init__(self, api, model, images, table, *options):
        self.api, self.images, self.table = api, images, images / "out" / table
        self.arguments = ["predict", model, images, "--out", self.table.parent, *options, "--watch"]
        self.process = None
        images.mkdir(exist_ok=True)

    def start(self):
        self.process = start_command(self.api, *self.arguments)
        return self

    def rows(self, at_least=0):
        def enough():
            assert self.process.poll() is None or not at_least, self.process.stderr.read()
            return self.table.exists() and self.table.read_bytes().count(b"\n") > at_least

        wait_for(enough)
        return read_csv(self.table)

    def stop(self, number=signal.SIGINT):
        self.process.send_signal(number)
        assert "Traceback" not in self.process.communicate()[1]
        return [Path(row["file"]).name for row in self.rows()]


@pytest.fixture
def watches():
    made = []
    yield lambda *arguments: made.append(Watch(*arguments)) or made[-1]
    for watch in made:
        watch.process.kill()
        watch.process.wait()


@pytest.fixture
def watch(watches, exported_detector, tmp_path):
    return partial(watches, cwcn, exported_detector, tmp_path / "in", "verdicts.csv")


def put(source, path):
    """All at once, as a well-behaved camera does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Path(shutil.copy(source, path.with_name(".arriving"))).replace(path)


@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_the_same_command_goes_on_after_any_stop(trained, fast_exports, watches, options, tmp_path):
    watch = watches(trained.api, fast_exports[trained.api], tmp_path / "in", trained.table, *options)
    names = ['=a,"é".png', "b.png", "c.png"]
    stops = (signal.SIGKILL, signal.SIGHUP, signal.SIGTERM)
    for count, (image, stop) in enumerate(zip(sorted(trained.images.iterdir()), stops, strict=False), 1):
        put(image, watch.images / names[count - 1])
        watch.start().rows(count)
        assert watch.stop(stop) == names[:count]
        if stop == signal.SIGKILL:
            with watch.table.open("a") as table:
                table.write('"half, a ro')
    assert watch.process.returncode == 0
    if trained.api is cwcn:
        coco = json.loads(watch.table.with_name("predictions.json").read_text())
        assert [Path(image["file_name"]).name for image in coco["images"]] == names
        assert {box["image_id"] for box in coco["annotations"]} == {1, 2, 3}


def test_a_watch_holds_its_output_and_skips_the_overlays_of_any_shift(watch, exported_detector, chips, tmp_path):
    put(chips / "test/synthetic_000.png", tmp_path / "in/a.png")
    cwcn.predict(exported_detector, tmp_path / "in", out=tmp_path / "in/0_yesterday", overlays=True)
    running = watch("--overlays").start()
    running.rows(1)
    with pytest.raises(UserError, match="another process"):
        cwcn.predict(exported_detector, tmp_path / "in", out=running.table.parent, watch=0.1, overwrite=True)
    put(chips / "test/synthetic_001.png", tmp_path / "in/z.png")
    running.rows(2)
    assert running.stop() == ["a.png", "z.png"]


@pytest.mark.parametrize("suffix", [".bmp", ".tif", ".png"])
def test_a_file_whose_size_was_set_first_is_judged_once_it_is_whole(watch, suffix, exported_detector, chips, tmp_path):
    whole = save_image(tmp_path / f"whole{suffix}", np.asarray(Image.open(chips / "test/synthetic_000.png")))
    content, running = whole.read_bytes(), watch().start()
    running.rows()
    (running.images / f"a{suffix}").write_bytes(content[: len(content) // 8].ljust(len(content), b"\0"))
    put(chips / "test/synthetic_001.png", running.images / "b.png")
    running.rows(1)  # so it has looked at the first one
    with (running.images / f"a{suffix}").open("r+b") as file:
        file.write(content)
    rows = running.rows(2)
    assert running.stop() == ["b.png", f"a{suffix}"]
    assert float(rows[1]["score"]) == cwcn.load(exported_detector).predict(whole).score


def test_a_reused_name_keeps_each_pictures_own_boxes_and_overlay(watch, chips):
    running = watch("--labels", "labelme", "--overlays").start()
    pictures = [chips / f"test/synthetic_{number:03d}.png" for number in (0, 6, 12)]
    for count, picture in enumerate(pictures, 1):
        put(picture, running.images / "latest.png")
        running.rows(count)
        if count == 1:
            running.stop(signal.SIGKILL)
            running.start()
    running.stop()
    labelled = {
        path.with_suffix(".png").read_bytes(): json.loads(path.read_text())["shapes"][0]["label"]
        for path in running.table.parent.glob("to_label/*.json")
    }
    assert labelled == {picture.read_bytes(): label for picture, label in zip(pictures, CLASSES, strict=True)}
    assert len(list(running.table.parent.glob("overlays/*"))) == 3


def arrivals(folder, between_listings):
    """What a watch gives, where each of `between_listings` happens just after one listing of the folder."""
    source, steps = FrameSource([folder], watch=0.3), iter(between_listings)

    def listing():
        next(steps, lambda: None)()
        return source._list_watched()

    frames = Watcher(listing, source.watch, {}).arrivals(threading.Event())
    return [(frame.path.name, str(frame.pixels) if isinstance(frame.pixels, UserError) else "") for frame in frames]


def test_an_image_that_was_seen_and_cannot_be_judged_gets_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr("cwcn.core.io.watching.PATIENCE_SECONDS", 0.2)
    folder = tmp_path / "in"
    for name in ("lot/moved.png", "removed.png", "renamed.png", "replaced.png"):
        save_image(folder / name)
    save_text(folder / "unreadable.png", "junk")

    def disturb():
        put(save_image(tmp_path / "other.png"), folder / "replaced.png")
        (folder / "lot").rename(tmp_path / "lot")
        (folder / "removed.png").unlink()
        (folder / "renamed.png").rename(folder / "final.png")

    results = arrivals(folder, [lambda: None, disturb])
    fates = [(name, re.sub(r".*(removed|replaced|readable) .*", r"\1", error)) for name, error in results]
    assert sorted(fates) == [
        ("final.png", ""),
        ("moved.png", "removed"),
        ("removed.png", "removed"),
        ("replaced.png", ""),
        ("replaced.png", "replaced"),
        ("unreadable.png", "readable"),
    ]


def test_a_picture_with_a_black_band_is_judged_and_a_stalled_writers_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr("cwcn.core.io.watching.PATIENCE_SECONDS", 0.2)
    pixels = np.pad(np.full((30, 96), 200, np.uint8), ((0, 30), (0, 0)))
    save_image(tmp_path / "banded.bmp", pixels)
    with save_image(tmp_path / "stalled.bmp", pixels).open("r+b"):
        errors = dict(arrivals(tmp_path, []))
    assert errors["banded.bmp"] == "" and "writer stopped" in errors["stalled.bmp"]


def test_a_subfolder_may_vanish_while_it_is_being_listed(tmp_path, monkeypatch):
    save_image(tmp_path / "lot/a.png")
    save_image(tmp_path / "b.png")
    scan = os.scandir

    def scan_too_late(path):
        if Path(path).name == "lot":
            raise FileNotFoundError(errno.ENOENT, "No such file or directory", path)
        return scan(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scan_too_late)
        assert arrivals(tmp_path, []) == [("b.png", "")]


def test_a_new_file_that_gets_a_removed_ones_inode_is_no_rename(tmp_path):
    first = save_image(tmp_path / "a.png")

    def ring_buffer():
        save_image(first.rename(tmp_path / "b.png"))

    assert [(name, bool(error)) for name, error in arrivals(tmp_path, [lambda: None, ring_buffer])] == [
        ("a.png", True),
        ("b.png", False),
    ]
