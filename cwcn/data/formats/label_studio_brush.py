"""Label Studio's brush strokes: an RGBA picture as a stream of bits, packed in runs."""

import io

import numpy as np

from ...core.io.images import MAX_PIXELS

_CHANNELS = 4


def painted_pixels(packed: list[int], width: int, height: int) -> np.ndarray:
    """(H, W) bool."""
    bits = io.StringIO("".join(f"{byte:08b}" for byte in bytes(packed)))

    def take(count: int) -> int:
        digits = bits.read(count)
        if len(digits) < count:
            raise ValueError("a brush region is cut short")
        return int(digits, 2)

    total, value_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    if total != width * height * _CHANNELS or width * height > MAX_PIXELS:
        raise ValueError(f"a brush region does not fit the {width}x{height} image")
    painted, start = np.zeros(total, bool), 0
    while start < total:
        repeats = take(1)
        length = take(length_bits[take(2)]) + 1
        values = [take(value_bits) > 0 for _ in range(1 if repeats else length)]
        painted[start : start + length] = values
        start += length
    return painted.reshape(height, width, _CHANNELS)[..., -1]
