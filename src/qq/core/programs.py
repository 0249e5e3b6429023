"""Finding external programs: the override, then the pin, then PATH, then Homebrew."""

import os
import shutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from qq.core import paths, pins
from qq.core.errors import QQError

# Last, the system's own folders: cron's PATH may be empty.
_ELSEWHERE = ("/opt/homebrew/bin", "/usr/local/bin", "/home/linuxbrew/.linuxbrew/bin", "/usr/bin")
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH")


def real_ancestry(path: Path) -> set[Path]:
    """Returns every real folder in which a change could alter what `path` leads to."""
    folders: set[Path] = set()
    for step in (path, *path.parents):
        real = paths.real(step)
        folders.update([real, *real.parents])
        if real == step:  # no symlink is left above
            break
    return folders


@cache
def _beyond_delegates(folder: str) -> bool:
    """True for an absolute folder that is in no linked worktree.

    A delegate writes linked worktrees only, and cannot remove the `.git` file that marks one.
    """
    marks = (above / ".git" for above in real_ancestry(Path(folder)))
    return os.path.isabs(folder) and not any(map(os.path.isfile, marks))


def safe_search(env: Mapping[str, str]) -> dict[str, str]:
    """`env`, with no program or library to be found where a delegate could have put it.

    An activated `.venv` is such a place, and so is the current folder, which a stray `:` names.
    """
    safe = dict(env)
    for name in safe.keys() & _SEARCH_PATHS:
        kept = filter(_beyond_delegates, env[name].split(os.pathsep))
        safe[name] = os.pathsep.join(kept) or os.defpath
    return safe


def override(name: str) -> Path | None:
    """Returns the program that the operator chose with QQ_NAME_BIN, if any."""
    variable = f"QQ_{name.upper().replace('-', '_')}_BIN"
    value = os.environ.get(variable)
    if not value:
        return None
    if not (os.path.isabs(value) and os.path.isfile(value) and os.access(value, os.X_OK)):
        raise QQError(f"{variable} must be the absolute path of an executable file, not '{value}'.")
    return Path(value)


def find(name: str) -> Path | None:
    """Returns a program's path, never in a linked worktree. A pin is installed if need be."""
    if chosen := override(name):
        return chosen
    if name in pins.PROGRAMS:
        return pins.program(name)
    folders = filter(_beyond_delegates, os.get_exec_path())
    found = shutil.which(name, path=os.pathsep.join([*folders, *_ELSEWHERE]))
    return Path(found) if found else None


def require(name: str) -> Path:
    if found := find(name):
        return found
    raise QQError(f"{name} is not installed. Install it, or set QQ_{name.upper()}_BIN to its path.")
