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

ROOT = PurePosixPath()
# Manifests in these are samples or other people's, not parts of the repository.
_NOT_OURS = re.compile(
    r"\..+|node_modules|vendor|third[_-]party|testdata|(__)?(fixtures?|tests?)(__)?|examples?|"
    r"samples?|templates?"
)


@dataclass
class Project:
    folder: PurePosixPath
    name: str  # as its dependents write it
    needs: set[str] = field(default_factory=set)
    setup: list[str] = field(default_factory=list)  # run from the repository's root
    checks: list[str] = field(default_factory=list)  # run in `folder`


@dataclass(frozen=True)
class Tree:
    root: Path
    paths: frozenset[PurePosixPath]

    def folders_with(self, *names: str) -> list[PurePosixPath]:
        found = {path.parent for path in self.paths if path.name in names}
        return sorted(f for f in found if not any(map(_NOT_OURS.fullmatch, f.parts)))

    def text(self, path: PurePosixPath) -> str:
        present = path in self.paths and (self.root / path).is_file()
        return files.read_text(self.root / path) if present else ""

    def table(self, path: PurePosixPath) -> dict[str, Any]:
        """A manifest's content; empty if there is none."""
        if not (text := self.text(path)).strip():
            return {}
        if path.suffix == ".yaml":
            return table(documents.parse_yaml(text, path))
        try:
            return table(json.loads(text) if path.suffix == ".json" else tomllib.loads(text))
        except ValueError as error:
            raise QQError(f"{path} cannot be read ({error}). Fix it, or write qq.yaml.") from None


def table(value: Any, *keys: str) -> dict[str, Any]:
    """The mapping under `keys`; empty where a manifest has something else."""
    for key in keys:
        value = table(value).get(key)
    return value if isinstance(value, dict) else {}


def strings(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def within(folder: PurePosixPath, command: str) -> str:
    return command if folder == ROOT else f"cd {shlex.quote(f'./{folder}')} && {command}"


def is_member(folder: PurePosixPath, workspace: PurePosixPath, globs: list[str]) -> bool:
    """Whether a workspace's globs take `folder` in. One that starts with `!` leaves it out."""

    def matches(glob: str) -> bool:
        pattern = re.escape(os.path.normpath(glob)).replace(r"\*\*/", "(.+/)?")
        pattern = pattern.replace(r"\*\*", ".+").replace(r"\*", "[^/]*")
        return bool(re.fullmatch(pattern, str(folder.relative_to(workspace))))

    if workspace not in folder.parents:
        return False
    return any(map(matches, globs)) and not any(matches(g[1:]) for g in globs if g[:1] == "!")


def needed(project: Project, among: list[Project]) -> list[Project]:
    """What `project` needs, directly or not, each after whatever it needs itself."""
    by_name, seen = {other.name: other for other in among}, {project.name}

    def visit(needing: Project) -> Iterator[Project]:
        for name in sorted(needing.needs & by_name.keys()):
            if name not in seen:
                seen.add(name)
                yield from visit(by_name[name])
                yield by_name[name]

    return list(visit(project))
