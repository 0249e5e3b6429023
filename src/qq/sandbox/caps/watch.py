"""Ending a command that passes a cap.

qq measures from outside, which needs no root and works alike in each sandbox. The kernel's own
limits count address space, which runtimes reserve by the terabyte, and give no reason.
"""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from qq.core import process
from qq.core.config import Limits
from qq.core.errors import Outcome, QQError
from qq.core.text import parse_size
from qq.sandbox.caps import disk, memory
from qq.sandbox.caps.disk import DiskUse
from qq.sandbox.records import OverCap
from qq.sandbox.ticker import every

if TYPE_CHECKING:
    from psutil import Process

_INTERVAL = 0.5


class CapExceeded(QQError):
    def __init__(self, over: OverCap) -> None:
        super().__init__(f"A confined command {over.reason}.", Outcome.EXHAUSTED)
        self.over = over


@contextmanager
def capped(
    launch: AbstractContextManager[process.Child], limits: Limits, written: list[Path]
) -> Iterator[process.Child]:
    """Starts a command. If it passes a cap, kills it with its tree, and raises as the block ends.

    `written` is the folders that it can write.
    """
    disk_caps = _disk_caps(limits.disk, written)
    with launch as child:
        watch = _Watch(child, limits, disk_caps)
        if sys.platform == "linux":
            _have_the_kernel_stand_by(child, limits.processes)
        with every(_INTERVAL, watch.look):
            yield child
        # What a quick command wrote is still there.
        if over := watch.over or watch.over_disk([]):
            raise CapExceeded(over)


class _Watch:
    def __init__(self, child: process.Child, limits: Limits, disk_caps: dict[DiskUse, int]) -> None:
        self.child = child
        self.over: OverCap | None = None
        self.most_processes = limits.processes
        self.most_memory = _size(limits.memory, auto=memory.default_cap())
        self.disk_caps = disk_caps

    def look(self) -> None:
        if self.over or self.child.returncode is not None:
            return
        tree = _tree(self.child)
        if _count_threads(tree) > self.most_processes:
            self.over = OverCap("processes", self.most_processes)
        elif memory.exceeds(tree, self.most_memory):
            self.over = OverCap("memory", self.most_memory)
        else:
            self.over = self.over_disk(tree)
        if self.over:
            _end(self.child, tree)

    def over_disk(self, tree: list["Process"]) -> OverCap | None:
        for use, cap in self.disk_caps.items():
            if use.exceeds(cap, [member.pid for member in tree]):
                return OverCap("disk", cap)
        return None


def _disk_caps(setting: str, written: list[Path]) -> dict[DiskUse, int]:
    if setting == "auto":
        return {use: use.default_cap() for use in disk.on_each_drive(written)}
    return {DiskUse(written): parse_size(setting)}


def _size(setting: str, *, auto: int) -> int:
    return auto if setting == "auto" else parse_size(setting)


def _tree(child: process.Child) -> list["Process"]:
    """Returns a running command's processes, each before its children."""
    import psutil

    try:
        root = psutil.Process(child.pid)
        return [root, *root.children(recursive=True)]
    except psutil.Error:
        return []


def _count_threads(tree: list["Process"]) -> int:
    import psutil

    total = 0
    for member in tree:
        with suppress(psutil.Error):
            total += member.num_threads()
    return total


def _end(child: process.Child, tree: list["Process"]) -> None:
    import psutil

    for member in tree[1:]:
        with suppress(psutil.Error):
            member.suspend()  # or they would fork as fast as they are killed
    process.kill_descendants(child.pid)
    child.kill()


def _have_the_kernel_stand_by(child: process.Child, most_processes: int) -> None:
    """Covers what can happen between two looks. Later processes inherit both settings."""
    assert sys.platform == "linux"
    import resource

    # This limit counts all of the user's threads, so it starts from what runs already.
    running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
    ceiling = running + 2 * most_processes
    inherited, _ = resource.getrlimit(resource.RLIMIT_NPROC)
    if inherited != resource.RLIM_INFINITY:
        ceiling = min(ceiling, inherited)
    # The second round is for a process that was forked during the first.
    for _ in range(2):
        for member in _tree(child):
            with suppress(OSError):
                resource.prlimit(member.pid, resource.RLIMIT_NPROC, (ceiling, ceiling))
                # If memory runs out all the same, these are the first to go.
                Path(f"/proc/{member.pid}/oom_score_adj").write_text("1000")
