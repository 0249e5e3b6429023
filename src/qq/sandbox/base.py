"""What every sandbox is asked to enforce."""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from qq.core import process
from qq.sandbox.proxy import Proxy


@dataclass(frozen=True)
class Policy:
    """Nothing is readable or writable unless it is named here. The deepest rule wins."""

    home: Path
    tmp: Path
    read: list[Path]
    write: list[Path] = field(default_factory=list)
    hidden: list[Path] = field(default_factory=list)
    # A shared folder that `home` starts as a copy of, and that stays unchanged.
    home_template: Path | None = None
    # For each work tree, the private folder that git uses in place of its `.git`.
    git_folders: dict[Path, Path] = field(default_factory=dict)
    sockets: list[Path] = field(default_factory=list)

    def can_read(self, path: Path) -> bool:
        granted = _depth(path, [*self.read, *self.write, *self.sockets, self.home, self.tmp])
        return granted > 0 and granted >= _depth(path, self.hidden)


def _depth(path: Path, roots: list[Path]) -> int:
    """The depth of the deepest root that holds `path`, or 0."""
    depths = [len(root.parts) for root in roots if path.is_relative_to(root)]
    return max(depths, default=0)


@dataclass(frozen=True)
class Command:
    argv: process.Argv
    cwd: Path
    env: Mapping[str, str]
    stdin: process.Stream = process.DEVNULL
    stdout: process.Stream = process.PIPE
    stderr: process.Stream = process.STDOUT


class Sandbox(Protocol):
    name: str
    caveat: str | None  # one line on the ordinary work it cannot do

    def start(
        self, command: Command, policy: Policy, proxy: Proxy
    ) -> AbstractContextManager[process.Child]:
        """Runs `command` confined. Its tree dies when it exits, the block ends or qq dies."""
        ...


def copy_home(template: Path, home: Path) -> None:
    """Fills an empty `home` from `template`, sharing disk blocks where the filesystem can."""
    if any(home.iterdir()):
        return
    clone = "-c" if sys.platform == "darwin" else "--reflink=auto"
    # Best effort: a file that another setup removes meanwhile is only a cache miss.
    process.run(["/bin/cp", "-a", clone, f"{template}/.", home], check=False, timeout=3600)
