"""Which state folder is a repository's, even after the repository has been moved or copied.

The git folder, `common`, holds a mark that names the state folder. The state folder holds a
`Registration` that names the git folder.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from qq.core import files, layout, paths
from qq.core.git import relocation
from qq.core.layout import RepositoryState
from qq.core.text import digest_of_path

_MARK = "qq-state"


class Registration(files.Record):
    """Lets a command started elsewhere find the repository that a state folder belongs to."""

    common: str
    # Of that folder, once it is marked. A copy has the mark too, but not these.
    device: int = 0
    inode: int = 0


def marked_state(common: Path) -> RepositoryState | None:
    """Returns the state that the mark names, unless it is another repository's."""
    name = _mark(common)
    return layout.repository(name) if name and _may_use(common, name) else None


def state_by_path(common: Path, folder: Path) -> RepositoryState:
    """Returns a state that no other repository has, named after the repository's `folder`."""
    stem = folder.name.removesuffix(".git") or "repository"
    name = f"{stem}-{digest_of_path(common)}"
    number = 0
    while not _may_use(common, name):
        number += 1
        name = f"{stem}-{digest_of_path(f'{common}{number}')}"
    return layout.repository(name)


def is_in_use(state: RepositoryState) -> bool:
    """Whether qq has worked in the repository, and so has paths to correct if it moves."""
    known = _load(state)
    if not known:
        return False
    return bool(known.inode) or any(map(Path.exists, (state.runs, state.changes, state.trash)))


def list_by_path(common: Path, state: RepositoryState) -> None:
    """Registers the git folder without marking it."""
    if not _load(state):
        files.save(state.registration, Registration(str(common)), spare=True)


def register(common: Path, state: RepositoryState) -> None:
    """Marks and registers the git folder. If it has moved, the paths into it are corrected."""
    folder = common.stat()
    current = Registration(str(common), folder.st_dev, folder.st_ino)
    if _load(state) == current:
        return
    with files.lock(state.lock("repository")):
        known = _load(state)
        if known and known.common != current.common:
            was = Path(known.common)
            if was.is_dir() and paths.real(was) == was and was.samefile(common):
                return  # a second mount of it, which may go away again
            relocation.follow(state, was, common)
        try:
            if _mark(common) != state.name:  # other accounts, such as root, go by it too
                files.write_atomic(common / _MARK, state.name, mode=0o644, durable=True)
        except OSError:  # a repository that cannot be written is known by its path alone
            current = Registration(current.common)
        files.save(state.registration, current, spare=True)


def _load(state: RepositoryState) -> Registration | None:
    if not os.path.exists(state.registration):
        return None
    return files.load(state.registration, Registration)


def _mark(common: Path) -> str:
    """Returns the name of the state folder that a git folder is marked with, or ""."""
    with suppress(OSError):
        name = os.fsdecode((common / _MARK).read_bytes())
        if re.fullmatch(r"[^/\0]+-[0-9a-f]{12}", name):
            return name
    return ""


def _may_use(common: Path, name: str) -> bool:
    """True if the state folder `name` is free, or is this git folder's."""
    known = _load(layout.repository(name))
    if not known:
        return True
    was = Path(known.common)
    if _mark(common) != name:
        return was == common and not (known.inode and was.exists())
    now = common.stat()
    if (now.st_dev, now.st_ino) == (known.device, known.inode):  # at most, it was renamed
        return True
    if _mark(was) == name:
        return was.samefile(common)
    # A move to another drive is a copy whose original is gone.
    return now.st_dev != known.device
