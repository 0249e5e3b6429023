"""A repository's tracked files, seen as projects. Each toolchain has a finder of its own."""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from qq.core import documents, files
from qq.core.errors import QQError

Manifest = dict[str, Any]
Manifests = dict[PurePosixPath, Manifest]  # by folder

ROOT = PurePosixPath()
# Manifests in these are samples or other people's, not parts of the repository.
_NOT_OURS = re.compile(
    r"\..+|node_modules|vendor|third[_-]party|testdata|(__)?(fixtures?|tests?)(__)?|examples?|"
    r"samples?|templates?"
)


@dataclass
class Project:
    """A folder that one toolchain builds and tests."""

    folder: PurePosixPath
    name: str  # as its dependents write it
    needs: set[str] = field(default_factory=set)
    setup: list[str] = field(default_factory=list)  # run from the repository's root
    checks: list[str] = field(default_factory=list)  # run in `folder`


@dataclass(frozen=True)
class Tree:
    """A checkout's tracked files."""

    root: Path
    paths: frozenset[PurePosixPath]

    def folders_with(self, *names: str) -> list[PurePosixPath]:
        """Returns the repository's own folders that hold a file with one of these names."""
        found = {path.parent for path in self.paths if path.name in names}
        return sorted(filter(_is_ours, found))

    def text(self, path: PurePosixPath) -> str:
        """Returns a file's text; empty if there is none."""
        if path in self.paths and (self.root / path).is_file():
            return files.read_text(self.root / path)
        return ""

    def manifest(self, path: PurePosixPath) -> Manifest:
        """Returns a manifest's content; empty if there is none."""
        text = self.text(path)
        if not text.strip():
            return {}
        if path.suffix == ".yaml":
            return table(documents.parse_yaml(text, path))
        try:
            if path.suffix == ".json":
                return table(json.loads(text))
            return tomllib.loads(text)
        except ValueError as error:
            raise QQError(f"{path} cannot be read ({error}). Fix it, or write qq.yaml.") from None

    def manifests(self, name: str) -> Manifests:
        """Returns every manifest of that name."""
        return {folder: self.manifest(folder / name) for folder in self.folders_with(name)}


def _is_ours(folder: PurePosixPath) -> bool:
    return not any(map(_NOT_OURS.fullmatch, folder.parts))


def table(value: Any, *keys: str) -> dict[str, Any]:
    """Returns the mapping under `keys`; empty where a manifest has something else."""
    for key in keys:
        value = table(value).get(key)
    if not isinstance(value, dict):
        return {}
    return value


def strings(value: Any) -> list[str]:
    """Returns the strings in a list; none where a manifest has something else."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, str)]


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
    by_name = {other.name: other for other in among}
    seen = {project.name}

    def visit(needing: Project) -> Iterator[Project]:
        for name in sorted(needing.needs & by_name.keys()):
            if name not in seen:
                seen.add(name)
                yield from visit(by_name[name])
                yield by_name[name]

    return list(visit(project))
