"""What a run's record keeps about its sandbox."""

import os
from pathlib import Path
from typing import Literal

from msgspec import Struct

from qq.core.git import Git
from qq.core.text import format_size


class Denial(Struct, frozen=True):
    """Something that a command could not reach, and the setting that would allow it."""

    target: str
    setting: str


class OverCap(Struct, frozen=True):
    """The cap that a confined command passed."""

    cap: Literal["memory", "processes", "disk"]
    limit: int

    @property
    def reason(self) -> str:
        """The words that follow the command's name in a sentence."""
        if self.cap == "processes":
            which = f"the cap of {self.limit:,} processes and threads"
        else:
            which = f"the {self.cap} cap of {format_size(self.limit)}"
        return f"was ended for passing {which} (`limits.{self.cap}` in the operator's config)"


class PrivateRepo(Struct):
    """One private folder, and the real checkout or submodule that it stands in for."""

    private: str
    folder: str
    tree: str
    head: str
    branch: str | None

    @property
    def real(self) -> Git:
        folder = Path(self.folder)
        if os.path.isdir(self.tree):
            return Git(folder, Path(self.tree))
        return Git(folder, folder)  # importing commits needs no file of a moved or deleted tree
