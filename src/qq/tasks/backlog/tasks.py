"""Reading a backlog's Tasks from the primary checkout and the default branch."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from qq.core import files
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.core.text import id_key
from qq.tasks.backlog import markdown
from qq.tasks.backlog.layout import Layout, default_tip, in_tree, layout_of, named_id
from qq.tasks.backlog.listing import Backlog
from qq.tasks.base import Task


def read(tree: Path) -> Backlog:
    """Returns the backlog as one tree's files have it."""
    reader = _Reader(in_tree(tree))
    reader.read_tree(tree)
    return reader.backlog()


def load(repo: Repository) -> Backlog:
    """Returns the primary checkout's Tasks, with what the default branch knows of them."""
    return _Reader(layout_of(repo)).load(repo)


def find(repo: Repository, ids: list[str]) -> dict[str, Task]:
    """Returns what `load` gives for each id that it can, reading the files named after them."""
    layout = layout_of(repo)
    found = _find(repo, layout, ids)
    if parents := [task.parent for task in found.values() if task.parent]:
        with_parents = _find(repo, layout, [*ids, *parents])
        return {id: with_parents[id] for id in ids if id in with_parents}
    return found


def _find(repo: Repository, layout: Layout, ids: list[str]) -> dict[str, Task]:
    keys = set()
    for id in ids:
        keys |= {id_key(id), id_key(f"{layout.prefix}-{id.strip()}")}

    @cache  # the tree and the default branch have much the same files
    def may_hold_one(path: str) -> bool:
        key = named_id(path)
        return key in keys or not key[-1:].isdigit()  # a name with no id may hide any

    backlog = _Reader(layout, may_hold_one).load(repo)
    if not all(map(backlog.knows, ids)):
        backlog = _Reader(layout).load(repo)  # it may have been renumbered and not renamed
    found = {}
    for id in ids:
        with suppress(QQError):
            found[id] = backlog.get(id)
    return found


@dataclass
class _Reader:
    """Gathers the Tasks in the files that are `wanted`."""

    layout: Layout
    wanted: Callable[[str], bool] = lambda path: True
    tasks: list[Task] = field(default_factory=list)
    contents: dict[str, bytes] = field(default_factory=dict)  # of the tree's files, by path
    broken: dict[str, str] = field(default_factory=dict)  # why a file cannot be read, by path

    def backlog(self) -> Backlog:
        return Backlog(self.layout, self.tasks, self.broken)

    def load(self, repo: Repository) -> Backlog:
        self.read_tree(repo.primary)
        if tip := default_tip(repo):
            self._read_default_branch(repo, tip)
        return self.backlog()

    def read_tree(self, tree: Path) -> None:
        for folder in self.layout.task_folders:
            if not (tree / folder).is_dir():
                continue
            for entry in os.scandir(tree / folder):
                path = f"{folder}/{entry.name}"
                if self.wanted(path) and self.layout.is_task_file(path):
                    self._read_file(entry, path)
        self.tasks = self._parse(self.contents)

    def _read_file(self, entry: os.DirEntry[str], path: str) -> None:
        try:
            if not entry.is_file():
                raise OSError(0, "not a file")
            with open(entry, "rb", buffering=0) as file:
                self.contents[path] = file.read(min(entry.stat().st_size, files.MB) + 1)
        except OSError as error:
            self.broken[path] = f"{path} cannot be read: {error.strerror}."

    def _read_default_branch(self, repo: Repository, tip: str) -> None:
        """Takes in each Task that the default branch has and the tree lacks or has otherwise."""
        committed = self.layout.committed(repo.git, tip)
        differing = {}
        for path, blob in committed.items():
            if self.wanted(path) and path not in self.broken and not self._tree_has(path, blob):
                differing[path] = blob
        if not differing:
            return
        shared = self.layout.committed(repo.git, repo.git.merge_base("HEAD", tip))
        shared_ids = set(map(named_id, shared))
        index_by_path = {}
        index_by_id = {}  # of the Tasks that may have been renamed or moved
        for index, task in enumerate(self.tasks):
            index_by_path[task.path] = index
            if task.path not in committed:
                index_by_id[id_key(task.id)] = index
        archive = repo.primary / self.layout.folder / "archive" / "tasks"
        for upstream in self._parse(repo.git.blobs(differing)):
            name = os.path.basename(upstream.path)
            at = index_by_path.get(upstream.path, index_by_id.get(id_key(upstream.id)))
            if at is None:
                if not (archive / name).exists():
                    self.tasks.append(upstream)
                continue
            local = self.tasks[at]
            if name != os.path.basename(local.path) and named_id(name) not in shared_ids:
                self.tasks.append(upstream)  # two clones gave out the same id
            elif local.path in shared and self._tree_has(local.path, shared[local.path]):
                self.tasks[at] = upstream  # the primary checkout is only behind
            elif upstream.done and not local.done:
                self.tasks[at] = replace(local, status=upstream.status, done=True)

    def _tree_has(self, path: str, blob: str) -> bool:
        """Whether the tree's file is that very blob."""
        content = self.contents.get(path)
        if content is None:
            return False
        algorithm = "sha1" if len(blob) == 40 else "sha256"
        return hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content)).hexdigest() == blob

    def _parse(self, contents: dict[str, bytes]) -> list[Task]:
        assert self.layout.done_statuses  # a broken config is one error, not one for each file
        parsed = []
        for path in sorted(contents):
            try:
                parsed.append(markdown.parse(contents[path], path, self.layout))
            except QQError as error:
                self.broken[path] = str(error)
        return parsed
