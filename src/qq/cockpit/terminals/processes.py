"""The processes behind panes: who they are, and whether they still live."""

import os
import signal
import termios
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil
from msgspec import Struct

from qq.cockpit.terminals.base import Terminal
from qq.core.process import kill_descendants, run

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


def first_in(terminal: Terminal, pane: str) -> Process | None:
    return Process.of(next((p.pid for p in terminal.panes() if p.id == pane), 0))


def lineage() -> list[Process]:
    """This process and its ancestors."""
    own = psutil.Process()
    return list(filter(None, (Process.of(process.pid) for process in (own, *own.parents()))))


def agents_by_ancestor() -> dict[int, psutil.Process]:
    """For any process, such as a pane's first, the outermost coding agent at or below it."""
    chains = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            # A suspended agent has given the pane back to its shell. A delegate has no terminal.
            awake = process.name() in AGENTS and process.status() not in _AWAY
            if awake and _foreground(process.pid) > 0:
                chains.append([process, *process.parents()])
    chains.sort(key=len, reverse=True)
    return {ancestor.pid: chain[0] for chain in chains for ancestor in chain}


def _foreground(pid: int) -> int:
    """The process group in front on a process's terminal; not positive if it has none.

    psutil lists the terminals once, and so overlooks the panes that open later.
    """
    with suppress(OSError, ValueError):
        if psutil.LINUX:
            return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[5])
        return int(run(["/bin/ps", "-o", "tpgid=", "-p", str(pid)], check=False).stdout)
    return 0


def reads_keys(pid: int) -> bool:
    """If it does not, as with `pi -p`, whatever is typed at its terminal falls to a shell."""
    with suppress(psutil.Error, OSError, termios.error):
        device = f"/proc/{pid}/fd/0" if psutil.LINUX else psutil.Process(pid).terminal() or ""
        with open(os.open(device, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK), "rb") as terminal:
            by_line = termios.tcgetattr(terminal)[3] & termios.ICANON
        return _foreground(pid) == os.getpgid(pid) and not by_line
    return False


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
