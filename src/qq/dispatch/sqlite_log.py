"""Masking in SQLite's write-ahead log, which drops every frame from the first bad checksum on.

SQLite itself is not used: on the host it would act on files that a delegate wrote.
"""

import struct
from typing import IO

from qq.core.text import redact

_BYTE_ORDERS = {b"\x37\x7f\x06\x82": "<", b"\x37\x7f\x06\x83": ">"}
_HEADER = 32
_FRAME_HEADER = 24


def mask(file: IO[bytes], secrets: list[str]) -> None:
    """Masks the frames that are valid, and keeps them so. Any other file is left as it is."""
    header = file.read(_HEADER)
    order = _BYTE_ORDERS.get(header[:4])
    page = int.from_bytes(header[8:12])
    if not order or page not in (2**n for n in range(9, 17)):
        return
    stored = wanted = header[24:]
    while len(frame := file.read(_FRAME_HEADER + page)) == _FRAME_HEADER + page:
        start = frame[:16]
        before = frame[_FRAME_HEADER:]
        clean = redact(before, secrets)
        if clean == before and wanted == stored:
            stored = wanted = frame[16:24]
            continue
        stored = _checksum(order, stored, start[:8] + before)
        if stored != frame[16:24]:
            return  # torn, or left from before the last checkpoint
        wanted = _checksum(order, wanted, start[:8] + clean)
        file.seek(-len(frame), 1)
        file.write(start + wanted + clean)


def _checksum(order: str, previous: bytes, content: bytes) -> bytes:
    first, second = struct.unpack(">II", previous)
    for one, other in struct.iter_unpack(f"{order}II", content):
        first = (first + one + second) & 0xFFFFFFFF
        second = (second + other + first) & 0xFFFFFFFF
    return struct.pack(">II", first, second)
