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
    """Every real folder in which a change could alter what `path` leads to."""
    real = {paths.real(step) for step in (path, *path.parents)}
    return {folder for step in real for folder in (step, *step.parents)}


@cache
def _beyond_delegates(folder: str) -> bool:
    """A delegate writes linked worktrees only, and cannot remove the `.git` file that marks one."""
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
    variable = f"QQ_{name.upper().replace('-', '_')}_BIN"
    if not (value := os.environ.get(variable)):
        return None
    if not (os.path.isabs(value) and os.path.isfile(value) and os.access(value, os.X_OK)):
        raise QQError(f"{variable} must be the absolute path of an executable file, not '{value}'.")
    return Path(value)


def find(name: str) -> Path | None:
    """Never one from a linked worktree. A pinned program is installed if need be."""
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
