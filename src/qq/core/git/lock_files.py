"""Git's own lock files, when one of them stops a command."""

import os
import re
from pathlib import Path

from qq.core.errors import Outcome, QQError

_LOCK = re.compile(r"(?i)(?:unable to create(?: file)?|lock config file) '?(/.+?)'?: File exists")


class LockedOut(QQError):
    """Git found a lock file. It does not say whose it is, so only the operator may delete it."""

    def __init__(self, command: str, lock: Path) -> None:
        super().__init__(
            f"git {command} is locked out by {lock}. If no git is running there, a killed one "
            "left it: delete that file, and run the command again.",
            Outcome.FAILED,
        )
        self.lock = lock


def named_in(complaint: str) -> Path | None:
    """Returns the lock file that git complains of, unless it is on the remote."""
    found = _LOCK.search(complaint)
    if not found:
        return None
    lock = found[1]
    if not lock.endswith((".lock", ".new")):
        lock += ".lock"
    if not os.path.exists(lock):
        return None
    return Path(os.path.normpath(lock))
