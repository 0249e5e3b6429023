"""Noticing that a turn changed installed code which the operator's git hooks may run.

A hook that calls `npx lint-staged` or `uv run ruff` is in the diff, but what it calls is not.
"""

import os
from contextlib import suppress
from pathlib import Path

from qq.core.git import Git
from qq.dispatch.workspace.found_work import shown
from qq.sandbox.ignored import hooks, kinds, visits

# Ordinary test runs write these.
_TOOL_CACHES = ("__pycache__", ".cache", ".tmp", ".vite", ".vite-temp", ".vitest")


def changed_by_last_turn(checkout: Git) -> list[str]:
    """Returns the dependency folders that the latest visit changed, if git runs hooks there."""
    assert checkout.tree
    times = visits.load(checkout).times
    if not (times and hooks.are_in_use(checkout)):
        return []
    began, _ = times[-1]
    found = []
    for path in kinds.ignored_in(checkout):
        holds_programs = kinds.is_environment(path) or path.name == "vendor"
        if holds_programs and _changed_since(path, began):
            found.append(shown(str(path.relative_to(checkout.tree))))
    return found


def _changed_since(folder: Path, began: int) -> bool:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _TOOL_CACHES]
        for name in names:
            with suppress(OSError):
                if os.lstat(f"{parent}/{name}").st_ctime_ns >= began:
                    return True
    return False
