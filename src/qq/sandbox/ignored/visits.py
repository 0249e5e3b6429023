"""When confined commands could write in a worktree, and what was the operator's at the time.

A file's change time cannot be set, so one that changed outside every visit is the operator's.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from qq.core import files
from qq.core.git import Git
from qq.sandbox.ticker import every

_NOTE = "qq-visits.json"  # in the worktree's git folder
_HEARTBEAT = 0.5


class _Owned(Struct, frozen=True):
    name: bytes
    identity: tuple[int, int]


class _Note(files.Record, kw_only=True):
    """The file's own time says when the latest visit ended, even if qq was killed."""

    earlier: list[tuple[int, int]]
    began: int
    owned: list[_Owned]


@dataclass(frozen=True)
class Visits:
    times: list[tuple[int, int]] = field(default_factory=list)
    # The operator's at the latest visit. They stay so, whatever becomes of `.gitignore`.
    owned: set[Path] = field(default_factory=set)
    identities: set[tuple[int, int]] = field(default_factory=set)

    def wrote(self, path: Path) -> bool:
        """Whether `path` last changed during a visit."""
        changed = path.lstat().st_ctime_ns
        return any(began <= changed <= ended for began, ended in self.times)

    def was_owned(self, path: Path) -> bool:
        """Whether `path` was the operator's, under this name or before its folder was moved."""
        return os.path.lexists(path) and (path in self.owned or _identity(path) in self.identities)

    def owner_of(self, path: Path, tree: Path) -> Path | None:
        """Returns the file or folder of the operator's that `path` is, or lies in."""
        if not self.owned:
            return None
        inside = [place for place in (path, *path.parents) if tree in place.parents]
        return next(filter(self.was_owned, inside), None)


def _identity(path: Path) -> tuple[int, int]:
    status = path.lstat()
    return status.st_ino, status.st_mtime_ns


def load(checkout: Git) -> Visits:
    assert checkout.tree
    path = checkout.folder / _NOTE
    if not path.exists():
        return Visits()
    note = files.load(path, _Note)
    return Visits(
        times=[*note.earlier, (note.began, path.stat().st_mtime_ns)],
        owned={checkout.tree / os.fsdecode(entry.name) for entry in note.owned},
        identities={entry.identity for entry in note.owned},
    )


@contextmanager
def visit(checkout: Git, owned: Iterable[Path]) -> Iterator[None]:
    """Records the block as a time in which a confined command writes in `checkout`."""
    assert checkout.tree
    entries = []
    for path in filter(os.path.lexists, owned):
        name = os.fsencode(path.relative_to(checkout.tree))
        entries.append(_Owned(name, _identity(path)))
    note = checkout.folder / _NOTE
    files.save(note, _Note(earlier=load(checkout).times, began=time.time_ns(), owned=entries))
    try:
        with every(_HEARTBEAT, lambda: os.utime(note)):
            yield
    finally:
        os.utime(note)
