"""How much a command has written. Its folders are walked only once their drives have filled up."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from qq.core import files

_DEFAULT_CAP = 100 * 1024 * files.MB
_BLOCK = 512
_TICK_NS = 10_000_000  # how far the clock that dates a file can lag


class DiskUse:
    """What is written to some folders from now on."""

    def __init__(self, written: list[Path]) -> None:
        self._written = list(filter(os.path.isdir, written))
        self._drives = {folder.stat().st_dev: folder for folder in self._written}
        self._began = time.time_ns() - _TICK_NS
        self._free = self._free_now()
        self._at_most = 0  # what was last measured, plus all that anyone has written since

    def default_cap(self) -> int:
        """Returns 100 GB, or nine tenths of the free space if that is less."""
        return min(_DEFAULT_CAP, max(self._free) * 9 // 10)

    def exceeds(self, cap: int, pids: list[int]) -> bool:
        free = self._free_now()
        for before, now in zip(self._free, free, strict=True):
            self._at_most += max(0, before - now)
        self._free = free
        if self._at_most > cap:
            self._at_most = self._measure(pids)
        return self._at_most > cap

    def _free_now(self) -> list[int]:
        return [shutil.disk_usage(folder).free for folder in self._drives.values()]

    def _measure(self, pids: list[int]) -> int:
        sizes = {}
        for status in (*self._named_files(), *_deleted_but_open(pids)):
            if status.st_ctime_ns >= self._began and status.st_dev in self._drives:
                sizes[status.st_dev, status.st_ino] = status.st_blocks * _BLOCK
        return sum(sizes.values())

    def _named_files(self) -> Iterator[os.stat_result]:
        for root in self._written:
            for parent, folders, names in os.walk(root):
                for name in (*folders, *names):
                    with suppress(OSError):
                        yield os.lstat(f"{parent}/{name}")


def on_each_drive(written: list[Path]) -> list[DiskUse]:
    """Returns a measure for each drive, since room on one is no help to another."""
    drives: dict[int, list[Path]] = {}
    for folder in filter(os.path.isdir, written):
        drives.setdefault(folder.stat().st_dev, []).append(folder)
    return list(map(DiskUse, drives.values()))


def _deleted_but_open(pids: list[int]) -> Iterator[os.stat_result]:
    for pid in pids:
        with suppress(OSError):  # it has ended, or the system has no /proc
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    status = descriptor.stat()
                    if not status.st_nlink:
                        yield status
