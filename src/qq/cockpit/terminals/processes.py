"""The processes behind panes: who they are, and whether they still live."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil
from msgspec import Struct

from qq.core.process import kill_descendants

AGENTS = ("pi", "claude", "codex", "opencode", "gemini")
_AWAY = (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)


class Process(Struct, frozen=True):
    """A pid alone could be some later process's."""

    pid: int
    born: float

    @classmethod
    def of(cls, pid: int) -> Self | None:
        with suppress(psutil.Error):
            found = psutil.Process(pid)
            if pid and found.status() != psutil.STATUS_ZOMBIE:
                # Linux counts from boot, and a change of the clock moves the boot.
                boot = psutil.boot_time() if psutil.LINUX else 0
                return cls(pid, round(found.create_time() - boot, 2))
        return None

    @property
    def alive(self) -> bool:
        return self == self.of(self.pid)


def lineage(pid: int | None = None) -> list[Process]:
    """A process, by default this one, and its ancestors."""
    with suppress(psutil.Error):
        first = psutil.Process(pid)
        return list(filter(None, (Process.of(p.pid) for p in (first, *first.parents()))))
    return []


def agent_under(pid: int) -> psutil.Process | None:
    """The outermost coding agent at or below a pane's first process."""
    queue = [pid] if pid else []
    for candidate in queue:
        with suppress(psutil.Error):
            process = psutil.Process(candidate)
            # A suspended agent has given the pane back to its shell.
            if process.name() in AGENTS and process.status() not in _AWAY and process.terminal():
                return process
            queue += [child.pid for child in process.children()]
    return None


def agents_in(tree: Path) -> Iterator[tuple[Process, str]]:
    """Each coding agent that works in a folder, in whatever terminal, with its kind."""
    for found in psutil.process_iter():
        with suppress(psutil.Error):
            inside = found.name() in AGENTS and Path(found.cwd()).is_relative_to(tree)
            if inside and (process := Process.of(found.pid)):
                yield process, found.name()


def end(process: Process | None) -> None:
    """Returns once it is gone, so that it can no longer touch anything."""
    while process and process.alive:
        kill_descendants(process.pid)
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)
        time.sleep(0.005)
