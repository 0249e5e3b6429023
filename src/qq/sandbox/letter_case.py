"""Refusing a checkout that Linux's sandboxes cannot guard, because its file system ignores case."""

import os
import sys

from qq.core.errors import QQError
from qq.sandbox.base import Policy


def refuse_if_ignored(policy: Policy) -> None:
    """Raises if `.GIT` would lead past the rule for `.git`, and so `.ENV` past that for `.env`.

    A mount and a Landstrip rule each cover one spelling. Seatbelt goes by a file's stored name.
    """
    if sys.platform == "darwin":
        return
    for tree in policy.git_folders:
        if os.path.lexists(tree / ".GIT") and ".GIT" not in os.listdir(tree):
            raise QQError(
                f"{tree} is on a file system that ignores letter case, where no sandbox can guard "
                "its `.git`. Keep checkouts and qq's state on a Linux one (under WSL, not in /mnt)."
            )
