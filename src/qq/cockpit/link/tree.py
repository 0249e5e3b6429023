"""A checkout's tracked files, and lenient ways to read the manifests among them."""

import json
import os
import re
import tomllib
from collections import defaultdict
from pathlib import PurePosixPath
from typing import Any

from qq.core import documents, files
from qq.core.errors import QQError
from qq.core.git import Git

Manifest = dict[str, Any]
Manifests = dict[PurePosixPath, Manifest]  # by folder

ROOT = PurePosixPath()
_SAMPLE = "examples?|samples?|demos?|playgrounds?|starters?|templates?"
# Manifests in these are samples or other people's, not parts of the repository.
_NOT_OURS = re.compile(
    r"\..+|node_modules|vendor|third[_-]party|testdata|(__)?(test-?)?(fixtures?|tests?)(__)?|"
    rf"e2e|bench(es|marks?)?|_?({_SAMPLE})|(example|demo)[_-].+|.+[_-](examples?|demo)|.*{{{{.*",
    re.I,
)


class Tree:
    """The tracked files or, before the first `git add`, those that are not ignored."""

    def __init__(self, checkout: Git) -> None:
        self._checkout = checkout
        self.files = checkout.fields("ls-files", "-z")
        if not self.files:
            self.files = checkout.fields("ls-files", "-z", "--others", "--exclude-standard")
        self.unreadable: set[PurePosixPath] = set()
        self._files = set(self.files)
        self._folders = {"."}
        self._folders_by_file_name: dict[str, list[str]] = defaultdict(list)
        self._manifests: dict[PurePosixPath, Manifest] = {}
        for path in self.files:
            folder, _, name = path.rpartition("/")
            self._folders_by_file_name[name].append(folder)
            while folder and folder not in self._folders:
                self._folders.add(folder)
                folder = folder.rpartition("/")[0]

    def has_file(self, path: PurePosixPath) -> bool:
        return str(path) in self._files

    def has_folder(self, path: PurePosixPath) -> bool:
        return str(path) in self._folders

    def first_file(self, folder: PurePosixPath, *names: str) -> PurePosixPath | None:
        """Returns the first of `names` that is in `folder`."""
        return next(filter(self.has_file, map(folder.joinpath, names)), None)

    def folders_with(self, *names: str) -> list[PurePosixPath]:
        """Returns the repository's own folders that hold a file with one of these names."""
        found = set()
        for name in names:
            found.update(self._folders_by_file_name[name])
        return sorted(filter(is_ours, map(PurePosixPath, found)))

    def text(self, path: PurePosixPath) -> str:
        """Returns a file's text; empty if there is none."""
        assert self._checkout.tree
        if not self.has_file(path):
            return ""
        if files.is_plain(self._checkout.tree / path):
            content = (self._checkout.tree / path).read_bytes()
        else:  # a link, or outside a sparse checkout
            content = self._checkout.file("HEAD", str(path)) or b""
        return files.decode_loosely(content)

    def manifest(self, path: PurePosixPath) -> Manifest:
        """Returns the content of a JSON, TOML or YAML file; empty if there is none."""
        if path not in self._manifests:
            self._manifests[path] = _parse(self.text(path), path)
        return self._manifests[path]

    def settings(self, path: PurePosixPath) -> Manifest:
        """Returns the content of a file that a proposal can do without, if it can be read."""
        try:
            return self.manifest(path)
        except QQError:
            self.unreadable.add(path)
            return {}

    def manifests(self, name: str) -> Manifests:
        """Returns every manifest of that name."""
        return {folder: self.manifest(folder / name) for folder in self.folders_with(name)}


def _parse(text: str, path: PurePosixPath) -> Manifest:
    if not text.strip():
        return {}
    if path.suffix in (".yaml", ".yml"):
        return table(documents.parse_yaml(text, path))
    try:
        if path.suffix == ".json":
            return table(json.loads(text))
        return tomllib.loads(text)
    except ValueError as error:
        raise QQError(f"{path} cannot be read ({error}). Fix it, or write qq.yaml.") from None


def is_ours(folder: PurePosixPath) -> bool:
    """Whether a folder is outside every example, fixture and vendored copy."""
    return not any(map(_NOT_OURS.fullmatch, folder.parts))


def is_sample(path: str) -> bool:
    """Whether a file lies in a top-level folder of examples or templates."""
    return bool(re.match(rf"_?({_SAMPLE})/", path, re.I))


def joined(folder: PurePosixPath, path: str) -> PurePosixPath:
    """Returns `path` as seen from `folder`, with no `..` in the middle."""
    return PurePosixPath(os.path.normpath(folder / path))


def table(value: Any, *keys: str) -> dict[str, Any]:
    """Returns the mapping under `keys`; empty where a manifest has something else."""
    for key in keys:
        value = table(value).get(key)
    if not isinstance(value, dict):
        return {}
    return value


def items(value: Any) -> list[Any]:
    """Returns a list as it is, and any other value as a list of one."""
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def strings(value: Any) -> list[str]:
    """Returns the strings in a list, or a lone string; none where a manifest has something else."""
    return [item for item in items(value) if isinstance(item, str)]
