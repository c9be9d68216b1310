"""Little-endian float32 without its lowest byte, deflated by significance. `ask` reads it without NumPy."""

import zlib


def deflate(floats: bytes) -> bytes:
    return zlib.compress(floats[1::4] + floats[2::4] + floats[3::4], 1)


def inflate(blob: bytes) -> bytearray:
    planes = zlib.decompress(blob)
    count = len(planes) // 3
    floats = bytearray(4 * count)
    for place in range(3):
        floats[place + 1 :: 4] = planes[place * count : (place + 1) * count]
    return floats
