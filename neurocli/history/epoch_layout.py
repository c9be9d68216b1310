"""How a minute of epochs lies in the store. It needs no NumPy, so that `ask` can read it."""

import zlib
from typing import Any

EPOCH_SECONDS = 2.0
EPOCHS_PER_MINUTE = 30


def is_usable(clean: Any, good: Any) -> Any:
    """Of one epoch, or of arrays of them: it has a clean window, unless no channel at all was judged good.

    Metrics already leave out each bad channel, and a headband often has two of four bad for a whole session.
    """
    return (clean > 0) & (good != 0)


def deflate(floats: bytes) -> bytes:
    """Little-endian float32 without its lowest byte, grouped by significance."""
    return zlib.compress(floats[1::4] + floats[2::4] + floats[3::4], 1)


def inflate(blob: bytes) -> bytearray:
    planes = zlib.decompress(blob)
    count = len(planes) // 3
    floats = bytearray(4 * count)
    for place in range(3):
        floats[place + 1 :: 4] = planes[place * count : (place + 1) * count]
    return floats
