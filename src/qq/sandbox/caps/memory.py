"""How much memory a command's processes hold between them."""

import os
import shutil
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process


def default_cap() -> int:
    """Returns three quarters of the machine's memory."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") * 3 // 4


def exceeds(tree: list["Process"], cap: int) -> bool:
    left = cap - _in_private_shm(tree)
    # The first sum is quick, but counts a page once for each process that shares it.
    return sum(map(_resident, tree)) > left and sum(map(_share, tree)) > left


def _resident(member: "Process") -> int:
    import psutil

    with suppress(psutil.Error):
        return member.memory_info().rss
    return 0


def _share(member: "Process") -> int:
    """Returns a process's share of the pages that it holds, where the system tells."""
    import psutil

    with suppress(psutil.Error, AttributeError):
        return int(getattr(member.memory_full_info(), "pss"))  # noqa: B009  (Linux only)
    return _resident(member)


def _in_private_shm(tree: list["Process"]) -> int:
    """Returns the bytes in the /dev/shm that bubblewrap gives a command, which no process holds."""
    for member in reversed(tree):
        shm = f"/proc/{member.pid}/root/dev/shm"
        with suppress(OSError):
            if os.path.samefile(shm, "/dev/shm"):
                return 0
            return shutil.disk_usage(shm).used
    return 0
