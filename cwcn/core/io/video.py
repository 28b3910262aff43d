"""A video's pictures, and whether the file holds all that it promises."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from ..errors import UserError

# Other containers only estimate their length. None states a count of frames that holds at a variable rate.
_STATE_THEIR_LENGTH = frozenset({"matroska", "mov", "asf", "flv"})
_SLACK_SECONDS = 0.1


def read_video(path: Path) -> Iterator[np.ndarray]:
    """Upright RGB pictures. After the last one that can be read, a damaged file raises a UserError."""
    count, end, is_damaged = 0, 0.0, False
    try:
        # An absolute name is never taken for a URL, and a playlist under a video's name gets no network.
        options = {"protocol_whitelist": "file"}
        with av.open(str(path.resolve()), container_options=options) as container:
            if not container.streams.video:
                raise UserError(f"{path}: holds no video")
            video = container.streams.video[0]
            for packet in container.demux():  # of the sound too: the stated length is that of the longest track
                if packet.pts is not None and packet.time_base:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream is not video:
                    continue
                is_damaged |= packet.is_corrupt
                for frame in video.decode(packet):
                    is_damaged |= frame.is_corrupt
                    yield np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                    count += 1
            is_damaged = is_damaged or not count or _ends_early(container, end, count)
    except av.FFmpegError:
        is_damaged = True
    if is_damaged:
        raise UserError(f"{path}: the video is damaged, or ends early after {count} frames")


def _ends_early(container: InputContainer, end: float, count: int) -> bool:
    form, video = container.format.name.partition(",")[0], container.streams.video[0]
    if form == "avi":  # FFmpeg shortens the header's length by the share of the file that is missing
        return (video.duration or 0) < video.frames
    if form not in _STATE_THEIR_LENGTH or not container.duration:
        return False
    last_frame = end / count  # its length is not always stored
    return end + last_frame + _SLACK_SECONDS < container.duration / av.time_base
