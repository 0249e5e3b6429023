"""Keeping key files out of a worktree's subfolders while a writer runs under Landstrip.

Landstrip denies a file by its path, which a writer can change by moving a folder above it.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qq.core import files
from qq.core.git import Git
from qq.sandbox.ignored import aside, kinds
from qq.sandbox.secret_values import is_key_file

_FOLDER = "qq-withheld"  # in the worktree's git folder; each file has its own path below it


@contextmanager
def nested_key_files(checkout: Git, hidden: list[Path]) -> Iterator[None]:
    """Takes the key files at or below `hidden` away until the block ends."""
    tree = checkout.tree
    assert tree
    try:
        for place in hidden:
            if place.parent == tree:  # the worktree itself cannot be moved
                continue
            for path in filter(is_key_file, kinds.files_in(place)):
                kept = checkout.folder / _FOLDER / path.relative_to(tree)
                files.private_dir(kept.parent)
                shutil.move(path, kept)
        yield
    finally:
        put_back(checkout)


def absent(checkout: Git) -> dict[Path, Path]:
    """Maps the own path of each file that is being withheld to where it is kept."""
    assert checkout.tree
    folder = checkout.folder / _FOLDER
    kept = filter(Path.is_file, folder.rglob("*"))
    return {checkout.tree / path.relative_to(folder): path for path in kept}


def put_back(checkout: Git) -> None:
    """Returns each withheld file to its place."""
    for path, kept in absent(checkout).items():
        aside.clear_way_to(checkout, path)
        if os.path.lexists(path):
            aside.move(checkout, path)
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(kept, path)
    files.remove_tree(checkout.folder / _FOLDER)
