"""Taking out of a worktree what stands where one of the operator's files belongs."""

import os
import shutil
from pathlib import Path

from qq.core import files
from qq.core.git import Git

_FOLDER = "qq-set-aside"  # in the worktree's git folder


def move(checkout: Git, path: Path) -> None:
    """Moves `path` out of the work tree. It is kept, since the operator may have written it."""
    path.parent.chmod(path.parent.stat().st_mode | 0o700)
    folder = files.private_dir(checkout.folder / _FOLDER)
    shutil.move(path, folder / f"{os.urandom(4).hex()}-{path.name[:50]}")


def clear_way_to(checkout: Git, path: Path) -> None:
    """Moves any link or file that has taken the place of a folder above `path`."""
    assert checkout.tree
    for parent in folders_above(path, checkout.tree):
        if parent.is_symlink() or parent.is_file():
            move(checkout, parent)


def folders_above(path: Path, tree: Path) -> list[Path]:
    """Returns the folders between `tree` and `path`, the outermost first."""
    return [parent for parent in reversed(path.parents) if tree in parent.parents]
