"""What installs and remembered results share: one maker at a time, and an end once unused."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from qq.core import files
from qq.core.errors import QQError
from qq.core.stop import Stop

DAY = 24 * 3600


@contextmanager
def turn_at(lock: Path, stop: Stop) -> Iterator[None]:
    """Holds `lock`. The wait for it can be canceled."""
    with ExitStack() as held:
        while True:
            with suppress(QQError):
                held.enter_context(files.lock(lock, "busy"))
                break
            stop.check()
        yield


def mark_used(folder: Path) -> None:
    os.utime(folder)


def age(folder: Path) -> float:
    """Seconds since `folder` was made or marked as used. One that is gone is very old."""
    with suppress(FileNotFoundError):
        return time.time() - folder.stat().st_mtime
    return time.time()


def remove_unused(parent: Path, spare: int = 0) -> None:
    """Removes the folders that have not been used for a day, but for the `spare` most recent."""
    for folder in sorted(parent.glob("*"), key=age)[spare:]:
        if age(folder) > DAY:
            with suppress(OSError):  # another process may be removing it too
                files.remove_tree(folder)
