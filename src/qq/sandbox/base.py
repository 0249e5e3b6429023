"""What every sandbox is asked to enforce."""

import os
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from qq.core import paths, process
from qq.core.layout import Scratch
from qq.sandbox.proxy import Proxy

# It shares disk blocks where the filesystem can.
COPY = ("/bin/cp", "-a", "-c" if sys.platform == "darwin" else "--reflink=auto")


@dataclass(frozen=True)
class Overlay:
    """A folder of a checkout that shows other folders' files, and leaves those unchanged."""

    folder: Path
    lower: tuple[Path, ...]  # lowest first
    writes: Scratch  # what is written goes to its `tree_layer`

    @property
    def has_place(self) -> bool:
        """Whether a mount there would hide nothing, and follow no symlink out of the checkout."""
        if paths.real(self.folder) != self.folder or not self.folder.parent.is_dir():
            return False
        return not self.folder.exists() or (self.folder.is_dir() and not os.listdir(self.folder))


@dataclass(frozen=True)
class View:
    """How a checkout and a home are shown to a command. Layers and a second path need mounts."""

    tree: Path
    seen_at: Path
    beneath: tuple[Path, ...] = ()  # files that show through wherever `tree` has none
    overlays: tuple[Overlay, ...] = ()
    throwaway: bool = False  # writes go to a layer in the scratch folder, not to `tree`
    homes: tuple[Path, ...] = ()  # what the home starts with above its template, lowest first


@dataclass(frozen=True)
class Policy:
    """Nothing is readable or writable unless it is named here. The deepest rule wins."""

    home: Path
    tmp: Path
    read: list[Path]
    write: list[Path] = field(default_factory=list)
    hidden: list[Path] = field(default_factory=list)
    # Those of `hidden` that are the operator's files, which they may save anew at any time.
    ignored: list[Path] = field(default_factory=list)
    # A shared folder that `home` starts as a copy of, and that stays unchanged.
    home_template: Path | None = None
    # For each work tree, the private folder that git uses in place of its `.git`.
    git_folders: dict[Path, Path] = field(default_factory=dict)
    sockets: list[Path] = field(default_factory=list)
    view: View | None = None

    @property
    def home_layers(self) -> list[Path]:
        """What `home` starts with, lowest first."""
        if not self.home_template:
            return []
        return [self.home_template, *(self.view.homes if self.view else ())]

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


def copy_home(policy: Policy) -> None:
    """Fills an empty home from its layers."""
    if any(policy.home.iterdir()):
        return
    for layer in reversed(policy.home_layers):
        # Best effort: a file that is replaced meanwhile is only a cache miss.
        process.run([*COPY, "-n", f"{layer}/.", policy.home], check=False, timeout=3600)


def copy_files(source: Path, target: Path) -> None:
    """Copies a file or folder to the new name `target`."""
    process.run([*COPY, source, target], timeout=3600)
