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
_NOT_RUNNING = (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)


class Process(Struct, frozen=True):
    """A process, known by its start time too, since a pid alone could be some later one's."""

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
    """Returns the process that a pane started with, if it still lives."""
    for each in terminal.panes():
        if each.id == pane:
            return Process.of(each.pid)
    return None


def lineage() -> list[Process]:
    """Returns this process and its ancestors."""
    own = psutil.Process()
    found = []
    for ancestor in (own, *own.parents()):
        if process := Process.of(ancestor.pid):
            found.append(process)
    return found


def agents_by_ancestor() -> dict[int, psutil.Process]:
    """Maps each pid, such as a pane's first, to the outermost coding agent at or below it."""
    chains = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            # A suspended agent has given the pane back to its shell. A delegate has no terminal.
            awake = process.name() in AGENTS and process.status() not in _NOT_RUNNING
            if awake and _foreground_group(process.pid) > 0:
                chains.append([process, *process.parents()])
    agents = {}
    for chain in sorted(chains, key=len, reverse=True):  # the outermost comes last, and wins
        for ancestor in chain:
            agents[ancestor.pid] = chain[0]
    return agents


def _foreground_group(pid: int) -> int:
    """Returns the process group in front on a process's terminal; not positive if it has none.

    psutil lists the terminals once, and so overlooks the panes that open later.
    """
    with suppress(OSError, ValueError):
        if psutil.LINUX:
            after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2]
            return int(after_name.split()[5])
        return int(run(["/bin/ps", "-o", "tpgid=", "-p", str(pid)], check=False).stdout)
    return 0


def _input_device(pid: int) -> str:
    if psutil.LINUX:
        return f"/proc/{pid}/fd/0"
    return psutil.Process(pid).terminal() or ""


def reads_keys(pid: int) -> bool:
    """Whether a process reads its terminal's keys. If not, as with `pi -p`, a shell gets them."""
    with suppress(psutil.Error, OSError, termios.error):
        descriptor = os.open(_input_device(pid), os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        with open(descriptor, "rb") as terminal:
            by_line = termios.tcgetattr(terminal)[3] & termios.ICANON
        return _foreground_group(pid) == os.getpgid(pid) and not by_line
    return False


def agents_in(tree: Path) -> Iterator[tuple[Process, str]]:
    """Yields each coding agent that works in a folder, in whatever terminal, with its kind."""
    for found in psutil.process_iter():
        with suppress(psutil.Error):
            inside = found.name() in AGENTS and Path(found.cwd()).is_relative_to(tree)
            if inside and (process := Process.of(found.pid)):
                yield process, found.name()


def kill(process: Process | None) -> None:
    """Kills a process and its descendants, and returns once it is gone."""
    while process and process.alive:
        kill_descendants(process.pid)
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)
        time.sleep(0.005)
