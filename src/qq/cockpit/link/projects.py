"""Projects: the folders that one toolchain builds and tests."""

import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal

from qq.cockpit.link.tree import ROOT

Stack = Literal["python", "node", "cargo", "go"]


@dataclass
class Project:
    stack: Stack
    folder: PurePosixPath
    name: str  # as its dependents write it
    home: PurePosixPath  # where its dependencies are installed: its workspace, or its own folder
    needs: set[str] = field(default_factory=set)
    manager: str = ""  # where its toolchain has several
    has_tests: bool = False  # that only the names of its files tell of


def within(folder: PurePosixPath, command: str) -> str:
    """Returns a line of shell that runs `command` in `folder`."""
    if folder == ROOT:
        return command
    return f"cd {shlex.quote(f'./{folder}')} && {command}"


def is_member(folder: PurePosixPath, workspace: PurePosixPath, globs: list[str]) -> bool:
    """Whether a workspace's globs take `folder` in. One that starts with `!` leaves it out."""
    if workspace not in folder.parents:
        return False
    relative = str(folder.relative_to(workspace))
    included = False
    for glob in globs:
        if glob.startswith("!") and _matches(glob[1:], relative):
            return False
        if _matches(glob, relative):
            included = True
    return included


def _matches(glob: str, path: str) -> bool:
    pattern = re.escape(os.path.normpath(glob))
    pattern = pattern.replace(r"\*\*/", "(.+/)?")
    pattern = pattern.replace(r"\*\*", ".+")
    pattern = pattern.replace(r"\*", "[^/]*")
    return bool(re.fullmatch(pattern, path))


def needed(project: Project, among: list[Project]) -> list[Project]:
    """Returns what `project` needs, directly or not, each after whatever it needs itself."""
    return _after_their_needs([project], among)[:-1]


def in_dependency_order(projects: list[Project]) -> list[Project]:
    return _after_their_needs(projects, projects)


def _after_their_needs(wanted: list[Project], among: list[Project]) -> list[Project]:
    """Returns `wanted` and all that they need. A circle is cut where it closes."""
    by_name = {(other.stack, other.name): other for other in among}
    seen = set()
    ordered = []
    pending = [(project, False) for project in reversed(wanted)]
    while pending:
        project, is_ready = pending.pop()
        if is_ready:
            ordered.append(project)
        elif id(project) not in seen:
            seen.add(id(project))
            pending.append((project, True))
            for name in sorted(project.needs, reverse=True):
                if other := by_name.get((project.stack, name)):
                    pending.append((other, False))
    return ordered
