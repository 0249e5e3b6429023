"""The guidance that a repository keeps outside its checkout, and that delegates may read."""

import os
from pathlib import Path

from qq.core import paths
from qq.core.git.repository import Repository


def linked_guidance(repo: Repository) -> Path | None:
    """Where the primary checkout's AGENTS.md symlink points, if that is outside it.

    Only a file of that same name counts: a link must not be a way to read any other.
    """
    link = repo.primary / "AGENTS.md"
    if not (link.is_symlink() and link.is_file() and paths.real(link).name == link.name):
        return None
    target = Path(os.path.normpath(repo.primary / link.readlink()))
    if target.is_relative_to(repo.primary):
        return None
    return target
