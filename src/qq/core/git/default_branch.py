"""Telling which branch is a repository's default, from local state."""

import os
import re

from qq.core.errors import QQError
from qq.core.git import Git

_USUAL_NAMES = ("main", "master", "trunk")


def find(git: Git, remote: str | None) -> str:
    """Returns the remote's default; else a usual name that exists; else the first one worked on."""
    if remote and (named := _remote_head(git, remote)):
        return named
    current = git.branch()
    if found := _usual_branch(git, remote, current) or _first_branch(git) or current:
        return found
    raise QQError("Cannot tell the default branch. Check it out in the primary checkout.")


def _remote_head(git: Git, remote: str) -> str | None:
    """Returns the branch that the remote's HEAD names, as last fetched."""
    tracking = f"refs/remotes/{remote}/"
    named = git.run("symbolic-ref", "-q", f"{tracking}HEAD", check=False).stdout
    if named and git.resolve(f"{tracking}HEAD"):
        return os.fsdecode(named).strip().removeprefix(tracking)
    return None


def _usual_branch(git: Git, remote: str | None, current: str | None) -> str | None:
    """Returns a branch with a usual name for a default: the remote's first, then `current`."""
    usual = [*_USUAL_NAMES, git.config.get("init.defaultbranch", "develop")]
    usual.sort(key=lambda name: name != current)
    candidates = {}
    for prefix in (f"refs/remotes/{remote}/", "refs/heads/"):
        for name in usual:
            candidates[prefix + name] = name
    existing = git.refs(*candidates)
    for ref, name in candidates.items():
        if ref in existing:
            return name
    return None


def _first_branch(git: Git) -> str | None:
    """Returns the earliest branch that the primary checkout was on and that still exists."""
    moves = os.fsdecode(git.run("reflog", "--format=%gs", "HEAD", check=False).stdout)
    left = re.findall(r"^checkout: moving from (\S+) to ", moves, re.M)
    existing = git.refs("refs/heads")
    for name in reversed(left):
        if f"refs/heads/{name}" in existing:
            return str(name)
    return None
