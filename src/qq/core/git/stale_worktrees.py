"""Worktrees that git was killed while adding for qq. One torn record makes `git branch` fail."""

import os
from contextlib import suppress
from pathlib import Path

from qq.core import files, layout

_BEING_ADDED = b"initializing\n"  # git's own reason for locking a worktree


def clear(common: Path, state: layout.RepositoryState) -> None:
    """Deletes them. They hold no files yet, since qq adds a worktree with no checkout."""
    if not _find(common, state):
        return
    with files.lock(state.lock("worktrees")):  # a git that is still at work holds this
        for record, tree in _find(common, state):
            with suppress(OSError):
                (tree / ".git").unlink(missing_ok=True)
                tree.rmdir()
            (record / "commondir").unlink(missing_ok=True)
            (record / "HEAD").unlink(missing_ok=True)
            files.remove_tree(record)


def _find(common: Path, state: layout.RepositoryState) -> list[tuple[Path, Path]]:
    """Returns the record and the folder of each worktree of qq's that is still being added."""
    found = []
    for mark in common.glob("worktrees/*/locked"):
        with suppress(FileNotFoundError):
            pointer = mark.parent / os.fsdecode(mark.with_name("gitdir").read_bytes()).strip()
            tree = Path(os.path.normpath(pointer)).parent
            if tree.parent == state.worktrees and mark.read_bytes() == _BEING_ADDED:
                found.append((mark.parent, tree))
    return found
