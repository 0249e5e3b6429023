"""A worktree's ignored files, as the trash sees them: some can be made again, and some cannot."""

import os
from collections.abc import Iterator
from pathlib import Path

from qq.core.git import Git
from qq.sandbox.ignored import kinds, visits


def rebuildable(checkout: Git) -> list[Path]:
    """Returns the ignored folders that are not worth keeping, relative to the worktree."""
    assert checkout.tree
    past = visits.load(checkout)
    found: list[Path] = []
    for git in (checkout, *checkout.submodules()):
        for path in kinds.ignored_in(git):
            found += _rebuildable_in(path, past)
    return [path.relative_to(checkout.tree) for path in found]


def _rebuildable_in(path: Path, past: visits.Visits) -> Iterator[Path]:
    if path.is_symlink() or not path.is_dir():
        return
    # A folder called `vendor` or `build` may as well be filled by hand.
    is_usual = kinds.is_installed(path) or kinds.is_build_folder(path)
    if kinds.is_cache(path) or (is_usual and all(map(past.wrote, path.rglob("*")))):
        # pip clones an editable install to `src`, to be worked on.
        has_clone = any(path.glob("src/*/.git"))
        if not has_clone and all(map(past.wrote, kinds.strays_in(path))):
            yield path
        return
    for child in kinds.children(path):
        yield from _rebuildable_in(child, past)


def made_by_hand(checkout: Git) -> list[Path]:
    """Returns the ignored paths that no usual tool makes."""
    found = []
    for path in kinds.ignored_in(checkout):
        if not (kinds.is_installed(path) or kinds.is_build_folder(path)):
            found.append(path)
        elif kinds.is_installed(path) and not path.is_symlink():
            found += kinds.strays_in(path)
    return found


def repository_among(places: list[Path]) -> Path | None:
    """Returns a git repository at or below one of `places`."""
    for place in places:
        if place.is_symlink():
            continue
        for parent, folders, _ in os.walk(place):
            if ".git" in folders:
                return Path(parent)
            folders[:] = [name for name in folders if not kinds.is_installed(Path(parent, name))]
    return None
