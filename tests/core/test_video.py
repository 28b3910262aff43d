from fractions import Fraction

import av
import numpy as np
import pytest

from cwcn import UserError
from cwcn.core.io.sources import FrameSource
from tests.helpers import SHARED, needs_shared

STEADY, TRIGGERED = range(40), [*range(10), *range(50, 60), *range(100, 300, 10)]


def write_video(path, ticks, codec="mpeg4", sound_seconds=0):
    rng = np.random.default_rng(0)
    with av.open(str(path), "w") as container:
        video = container.add_stream(codec, rate=25, width=96, height=64)
        if sound_seconds:
            sound = container.add_stream("aac", rate=8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound_seconds), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*sound.encode(silence), *sound.encode()])
        for tick in ticks:
            frame = av.VideoFrame.from_ndarray(rng.integers(0, 256, (64, 96, 3), np.uint8))
            frame.pts, frame.time_base = tick, Fraction(1, 25)
            container.mux(video.encode(frame))
        container.mux(video.encode())
    return path


def errors_of(path):
    return [isinstance(frame.pixels, UserError) for frame in FrameSource([path]).frames()]


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".avi"])
@pytest.mark.parametrize(("ticks", "sound_seconds"), [(TRIGGERED, 0), (STEADY, 3)])
def test_only_a_video_that_is_cut_short_is_damaged(tmp_path, suffix, ticks, sound_seconds):
    path = write_video(tmp_path / f"a{suffix}", ticks, sound_seconds=sound_seconds)
    assert errors_of(path) == [False] * 40
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert errors_of(path)[-1]


@pytest.mark.parametrize(("suffix", "codec"), [(".wmv", "wmv2"), (".MTS", "mpeg2video"), (".flv", "flv")])
def test_videos_of_other_kinds_are_read_from_a_folder(tmp_path, suffix, codec):
    write_video(tmp_path / f"a{suffix}", STEADY, codec)
    assert errors_of(tmp_path) == [False] * 40


def test_files_of_unknown_kinds_are_named(tmp_path, capsys):
    write_video(tmp_path / "a.avi", STEADY)
    for name in ("camera.seq", "notes.txt"):
        (tmp_path / name).write_text("?")
    FrameSource([tmp_path])
    message = capsys.readouterr().err
    assert "1 file(s)" in message and "camera.seq" in message


@needs_shared
@pytest.mark.parametrize(
    ("name", "count"), [("audio.mkv", 120), ("triggered.mkv", 40), ("dropped.avi", 40), ("trimmed.mp4", 75)]
)
def test_videos_as_recorders_really_write_them(name, count):
    assert errors_of(SHARED / "cases/media" / name) == [False] * count
