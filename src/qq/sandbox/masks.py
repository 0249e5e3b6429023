"""Hiding paths inside the folders that bubblewrap mounts.

A mask covers one path as it is now: it misses a new file, and comes off when an editor saves by
renaming. bubblewrap also takes only so many. So the operator's files are left out of a listing,
or hidden by name in an overlay, wherever that can be done.
"""

import os
import stat
from collections import Counter
from pathlib import Path

from qq.core import files, paths
from qq.core.errors import QQError
from qq.core.text import listing
from qq.sandbox.ignored import kinds

Arguments = list[str | Path]
Mounts = dict[Path, Arguments]  # for each mount point, the arguments that go before it

LISTED: Arguments = ["--perms", "0755", "--tmpfs"]
_EMPTY_FOLDER: Arguments = ["--tmpfs"]
_NO_FILE: Arguments = ["--ro-bind", os.devnull]
_MASKS = (_EMPTY_FOLDER, _NO_FILE)
_MOST_MOUNTS = 2800  # each takes three of bubblewrap's 9,000 arguments
_MANY = 300  # each mount slows the start


def nearest_parent(path: Path, among: set[Path]) -> Path | None:
    for parent in path.parents:
        if parent in among:
            return parent
    return None


def over(hidden: list[Path], mounted: set[Path]) -> Mounts:
    """Returns a mask for each of `hidden` that a mounted folder would expose."""
    masks: Mounts = {}
    taken = set(mounted)
    for path in sorted(set(hidden) - mounted):
        exposed = nearest_parent(path, taken) in mounted
        if exposed and os.path.exists(path) and paths.real(path) == path:
            masks[path] = _EMPTY_FOLDER if path.is_dir() else _NO_FILE
            taken.add(path)
    return masks


def taken_off(mounts: Mounts, places: set[Path]) -> Mounts:
    """Returns `mounts` without the masks over `places`."""
    return {path: how for path, how in mounts.items() if not (path in places and how in _MASKS)}


def as_listings(mounts: Mounts, ignored: list[Path]) -> Mounts:
    """Returns `mounts` with folders of `ignored` files made of a mount for each other entry.

    Nothing can be added to such a folder, so a writer gets one only in place of many masks.
    """
    mounts = dict(mounts)
    masked = Counter(path.parent for path in mounts if mounts[path] in _MASKS)
    spare = _MANY
    for folder in sorted({path.parent for path in ignored}, key=lambda path: len(path.parts)):
        seen_through = next(filter(mounts.__contains__, (folder, *folder.parents)), None)
        bind = mounts[seen_through][0] if seen_through else None
        entries = kinds.children(folder)
        added = len(entries) - 2 * masked[folder]
        if bind == "--ro-bind-try" and added <= spare:
            spare -= max(added, 0)
            _list(mounts, folder, entries, bind="--ro-bind-try")
        elif bind == "--bind" and added < -_MANY and seen_through != folder:
            _list(mounts, folder, entries, bind="--bind")
    return mounts


def _list(mounts: Mounts, folder: Path, entries: list[Path], *, bind: str) -> None:
    mounts[folder] = LISTED
    for entry in entries:
        if mounts.get(entry) in _MASKS:
            del mounts[entry]
        elif entry.is_symlink():
            mounts.setdefault(entry, ["--symlink", os.readlink(entry)])
        else:
            mounts.setdefault(entry, [bind, entry])


def whiteouts(tree: Path, ignored: list[Path], layer: Path) -> Path:
    """Returns `layer`, made anew, which hides the names of `ignored` when laid over `tree`."""
    files.remove_tree(layer)
    for path in set(ignored):
        mark = layer / path.relative_to(tree)
        mark.parent.mkdir(parents=True, exist_ok=True)
        os.mknod(mark, stat.S_IFCHR, os.makedev(0, 0))
    return layer


def refuse_too_many(mounts: Mounts) -> None:
    if len(mounts) <= _MOST_MOUNTS:
        return
    masked = [str(path) for path in mounts if mounts[path] in _MASKS]
    raise QQError(
        f"bubblewrap cannot hide {len(masked):,} ignored paths that lie among tracked files, such "
        f"as {listing(masked[-3:])}. Remove them, list their patterns under `copy` in your "
        "config, or set `sandbox: landstrip` there."
    )
