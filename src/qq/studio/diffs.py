"""A page of a diff, with line numbers and syntax colours."""

import html
import re
from functools import lru_cache
from io import BytesIO
from itertools import pairwise
from pathlib import PurePosixPath

import pygments
from markupsafe import Markup
from msgspec import Struct
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename

from qq import tasks
from qq.core.git.repository import Repository
from qq.core.text import printable
from qq.studio import paging
from qq.studio.paging import Page

PAGE = 24_000  # bytes, which colouring gets through in about a tenth of a second
_LONGEST_COLOURED = 500  # some lexers take quadratic time over a line
_FILE = b"\ndiff --git "
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_NOTE = re.compile(rb"(?m)^(?:new file|deleted file|new mode|rename from|Binary files).*")
_LOCK_FILE = re.compile(r"(?i)(\.lockb?|-lock\.(json|yaml)|shrinkwrap\.json|go\.sum)$")
_FORMATTER = HtmlFormatter(nowrap=True)
_KINDS = {"+": "added", "-": "removed", " ": "same"}


class File(Struct, frozen=True):
    name: str
    note: str
    added: int
    removed: int
    start: int
    body: int  # where its first hunk starts
    end: int

    @property
    def is_lock_file(self) -> bool:
        return bool(_LOCK_FILE.search(self.name))


class Line(Struct):
    kind: str  # added, removed, same or hunk
    old: int | None
    new: int | None
    text: str
    crlf: bool = False


class Diff(Struct):
    old: str
    new: str
    files: list[File]
    page: Page
    shown: list[tuple[File, list[Line]]]


@lru_cache(maxsize=2)
def _patch(repo: Repository, old: str, new: str) -> tuple[bytes, list[File]]:
    patch = repo.git.patch(old, new, "--no-prefix")
    # The code comes before Task files and lock files, which would often fill the first screen.
    is_bookkeeping = tasks.source(repo).is_bookkeeping
    ordered = sorted(_files(patch), key=lambda file: (file.is_lock_file, is_bookkeeping(file.name)))
    patch = b"".join(memoryview(patch)[file.start : file.end] for file in ordered)
    return patch, _files(patch)


def _files(patch: bytes) -> list[File]:
    starts = [0, *(match.start() + 1 for match in re.finditer(_FILE, patch)), len(patch)]
    return [_file(patch, start, end) for start, end in pairwise(starts) if patch]


def _file(patch: bytes, start: int, end: int) -> File:
    body = patch.find(b"\n@@ ", start, end) + 1 or end
    header = patch[start:body]
    twice = header.partition(b"\n")[0][len(_FILE) - 1 :]
    renamed = re.search(rb"\nrename to (.*)", header)
    name = renamed[1] if renamed else twice[: len(twice) // 2]
    note = b", ".join(_NOTE.findall(header)).decode(errors="replace")
    note = re.sub(r"Binary files .*", "binary, or over 32 MB", note.replace(" mode 100644", ""))
    added, removed = (patch.count(mark, body, end) for mark in (b"\n+", b"\n-"))
    return File(name.decode(errors="replace"), note, added, removed, start, body, end)


@lru_cache(maxsize=16)
def page(repo: Repository, old: str, new: str, start: int) -> Diff:
    """Returns a page of the diff between two commit ids, which never changes."""
    patch, files = _patch(repo, old, new)
    window = Page.at(start, len(patch), PAGE)
    first, text = paging.read(BytesIO(patch), window)
    last = first + len(text)
    return Diff(old, new, files, window, [
        (file, _lines(patch, file, max(first, file.body), min(last, file.end)))
        for file in files
        if file.start < last and file.end > first
    ])  # fmt: skip


def _lines(patch: bytes, file: File, start: int, end: int) -> list[Line]:
    if start >= end:
        return []
    # A page can start inside a hunk, and inside a very long line.
    line_start = patch.rfind(b"\n", 0, start) + 1
    hunk = patch.rfind(b"\n@@ ", 0, line_start + 3) + 1
    old, new = _numbers(patch[hunk : hunk + 60].decode(errors="replace"))
    same, added, removed = (patch.count(b"\n" + m, hunk, line_start) for m in (b" ", b"+", b"-"))
    old += same + removed
    new += same + added
    content = patch[line_start : min(start, line_start + 1)] + patch[start:end]
    lines = []
    # `printable` drops colour codes, but here they are part of the code.
    text = content.decode(errors="replace").replace("\x1b", "\\x1b")
    for whole in text.removesuffix("\n").split("\n"):
        line = printable(whole.removesuffix("\r"))
        kind = _KINDS.get(line[:1] or " ", "hunk")
        if kind == "hunk":
            if line[0] == "@":
                old, new = _numbers(line)
            lines.append(Line(kind, None, None, line))
            continue
        in_old = kind != "added"
        in_new = kind != "removed"
        lines.append(Line(kind, old if in_old else None, new if in_new else None, line[1:]))
        lines[-1].crlf = whole.endswith("\r")
        old += in_old
        new += in_new
    _colour(file.name, lines)
    return lines


def _numbers(header: str) -> tuple[int, int]:
    match = _HUNK.match(header)
    return (int(match[1]), int(match[2])) if match else (0, 0)


def lexer_for(path: str) -> Lexer | None:
    """Returns the lexer for a file. The first of each kind is slow to make."""
    name = PurePosixPath(path)
    return _lexer(f"file{name.suffix}" if name.suffix else name.name)


@lru_cache(maxsize=256)
def _lexer(name: str) -> Lexer | None:
    found = find_lexer_class_for_filename(name)
    return found(stripnl=False) if found else None


def _colour(path: str, lines: list[Line]) -> None:
    if not (lexer := lexer_for(path)):
        return
    hunks: list[list[Line]] = [[]]
    for line in lines:
        if line.kind == "hunk":
            hunks.append([])
        elif len(line.text) <= _LONGEST_COLOURED:
            hunks[-1].append(line)
    for hunk in filter(None, hunks):
        code = "".join(f"{line.text}\n" for line in hunk)
        coloured = pygments.highlight(code, lexer, _FORMATTER).split("\n")
        for line, markup in zip(hunk, coloured, strict=False):
            # A lexer that drops or moves text must not change what the operator reads.
            if html.unescape(re.sub("<[^>]*>", "", markup)) == line.text:
                line.text = Markup(markup)
