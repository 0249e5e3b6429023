"""What a run's record keeps about its sandbox."""

import os
from pathlib import Path

from msgspec import Struct

from qq.core.git import Git


class Denial(Struct, frozen=True):
    """Something that a command could not reach, and the setting that would allow it."""

    target: str
    setting: str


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
