"""Finding external programs: the override, then the pin, then PATH, then Homebrew."""

import os
import shutil
from pathlib import Path

from qq.core import pins
from qq.core.errors import QQError

# Last, the system's own folders: cron's PATH may be empty.
_ELSEWHERE = ("/opt/homebrew/bin", "/usr/local/bin", "/home/linuxbrew/.linuxbrew/bin", "/usr/bin")


def override(name: str) -> Path | None:
    variable = f"QQ_{name.upper().replace('-', '_')}_BIN"
    if not (value := os.environ.get(variable)):
        return None
    if not (os.path.isabs(value) and os.path.isfile(value) and os.access(value, os.X_OK)):
        raise QQError(f"{variable} must be the absolute path of an executable file, not '{value}'.")
    return Path(value)


def find(name: str) -> Path | None:
    """A pinned program is installed if need be."""
    if chosen := override(name):
        return chosen
    if name in pins.PROGRAMS:
        return pins.program(name)
    # A relative PATH entry would run a program from whichever checkout qq is standing in.
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    found = shutil.which(name, path=os.pathsep.join([*folders, *_ELSEWHERE]))
    return Path(found) if found else None


def require(name: str) -> Path:
    if found := find(name):
        return found
    raise QQError(f"{name} is not installed. Install it, or set QQ_{name.upper()}_BIN to its path.")
