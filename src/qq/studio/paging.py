"""Pages of something long, addressed by where they start, so that no page needs the ones before."""

from typing import IO

from msgspec import Struct

_LONGEST_LINE = 2000  # a page may end inside a longer one


class Page(Struct, frozen=True):
    start: int
    end: int
    total: int
    size: int

    @classmethod
    def at(cls, start: int | None, total: int, size: int) -> "Page":
        """Returns the page that begins at `start`; with None, the last one."""
        start = max(0, total - size if start is None or start >= total else start)
        return cls(start, min(total, start + size), total, size)

    @property
    def links(self) -> list[tuple[str, int]]:
        before = [("First", 0), ("Previous", max(0, self.start - self.size))]
        after = [("Next", self.end), ("Last", self.total - self.size)]
        return before * (self.start > 0) + after * (self.end < self.total)


def boundary(file: IO[bytes], offset: int) -> int:
    """The start of the next line if that is near, and otherwise of the next character."""
    if not offset:
        return 0
    file.seek(offset - 1)
    ahead = file.read(_LONGEST_LINE)
    if (line_end := ahead.find(b"\n")) >= 0:
        return offset + line_end
    if len(ahead) < _LONGEST_LINE:
        return offset - 1 + len(ahead)
    return offset + next((n for n in range(3) if ahead[n + 1] & 0xC0 != 0x80), 3)


def read(file: IO[bytes], page: Page) -> tuple[int, bytes]:
    """Where the page's text really starts, and that text. Neighbours neither overlap nor skip."""
    start = boundary(file, page.start)
    end = boundary(file, page.end)
    file.seek(start)
    return start, file.read(end - start)
