"""Reading a backlog: its Tasks, what each waits on, and what is wrong with it."""

import hashlib
import os
import re
from collections import defaultdict
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from msgspec.structs import replace

from qq.core import files
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.text import id_key
from qq.tasks.backlog import backlog_layout, task_file
from qq.tasks.backlog.backlog_layout import Layout, named_id
from qq.tasks.base import Task

_NUMBER = re.compile(r"(\d+)")


class Backlog:
    def __init__(self, layout: Layout, tasks: list[Task], broken: dict[str, str]) -> None:
        """`broken` says, by path, why a file could not be read."""
        self.layout = layout
        self.tasks = sorted(tasks, key=_natural_order)
        self._by_key: dict[str, list[Task]] = defaultdict(list)
        for task in self.tasks:
            self._by_key[id_key(task.id)].append(task)
        duplicates = {
            key: f"{same[0].id} is the id of {' and '.join(t.path for t in same)}. Renumber one."
            for key, same in self._by_key.items()
            if len(same) > 1
        }
        self._faults = duplicates | {named_id(path): why for path, why in broken.items()}
        cycles = self._cycles()
        self._faults |= cycles
        unknown = [
            f"{task.id} depends on {other}, which does not exist."
            for task in self.tasks
            for other in self.waiting_on(task)
            if not task.done and not self._knows(self._key(other))
        ]
        named = [*broken.values(), *duplicates.values(), *cycles.values(), *unknown]
        self.problems = list(dict.fromkeys(named))

    def get(self, id: str) -> Task:
        key = self._key(id)
        if key in self._faults:
            raise QQError(self._faults[key])
        if key not in self._by_key:
            raise QQError(f"There is no Task '{id}'. `qq task list` shows them all.")
        return self._by_key[key][0]

    def waiting_on(self, task: Task) -> list[str]:
        """Dependencies not known to be done."""
        return [id for id in task.dependencies if not self._is_done(self._key(id))]

    def open(self) -> list[Task]:
        """Most urgent first, leaving out those in a cycle or with a duplicate id."""
        rank = {name: index for index, name in enumerate(self.layout.priorities)}
        sound = [t for t in self.tasks if not t.done and id_key(t.id) not in self._faults]
        return sorted(sound, key=lambda task: rank.get(task.priority, len(rank)))

    def ready(self) -> list[Task]:
        return [task for task in self.open() if not self.waiting_on(task)]

    def _key(self, id: str) -> str:
        key = id_key(id)
        bare = key[:1].isdigit() and key not in self._by_key
        return f"{self.layout.prefix.lower()}-{key}" if bare else key

    def _knows(self, key: str) -> bool:
        return key in self._by_key or key in self._faults

    def _is_done(self, key: str) -> bool:
        return key in self._by_key and key not in self._faults and self._by_key[key][0].done

    def _cycles(self) -> dict[str, str]:
        """A message for each open Task that waits, in the end, on itself."""
        graph = {
            key: [self._key(id) for id in same[0].dependencies]
            for key, same in self._by_key.items()
            if not same[0].done and same[0].dependencies
        }
        sorter = TopologicalSorter(graph)
        try:
            sorter.prepare()
            return {}
        except CycleError:
            while free := sorter.get_ready():
                sorter.done(*free)
                for key in free:
                    graph.pop(key, None)
        found: dict[str, str] = {}
        for key in graph:
            if key not in found and (cycle := _way_back(graph, key)):
                chain = " -> ".join(self._by_key[step][0].id for step in [*cycle, key])
                found = dict.fromkeys(cycle, f"Dependency cycle: {chain}. Remove one link.") | found
        return found


def _way_back(graph: dict[str, list[str]], start: str) -> list[str]:
    """The shortest cycle through `start`, or nothing."""
    came_from: dict[str, str] = {}
    queue = [start]
    for key in queue:
        for step in graph.get(key, []):
            if step not in came_from:
                came_from[step] = key
                queue.append(step)
        if start in came_from:
            cycle = [key]
            while cycle[-1] != start:
                cycle.append(came_from[cycle[-1]])
            return cycle[::-1]
    return []


def _natural_order(task: Task) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in _NUMBER.split(task.id.lower())]


def read(tree: Path) -> Backlog:
    """The backlog as one tree's files have it."""
    layout, broken = backlog_layout.in_tree(tree), dict[str, str]()
    return Backlog(layout, _parse(_contents(tree, layout, broken), layout, broken), broken)


def default_tip(repo: Repository) -> str | None:
    """None in a repository with no commit yet, whose Tasks can be listed all the same."""
    with suppress(QQError):
        return repo.default_tip()
    return None


def layout_of(repo: Repository, tip: str | None) -> Layout:
    layout = backlog_layout.in_tree(repo.primary)
    if tip and not layout.config and (theirs := backlog_layout.in_commit(repo.git, tip)).config:
        return theirs
    return layout


def load(repo: Repository) -> Backlog:
    """The operator's view: the primary checkout's files, plus what the default branch knows."""
    tip = default_tip(repo)
    layout, broken = layout_of(repo, tip), dict[str, str]()
    contents = _contents(repo.primary, layout, broken)
    tasks = _parse(contents, layout, broken)
    committed = layout.committed(repo.git, tip) if tip else {}
    differing = {
        path: blob
        for path, blob in committed.items()
        if path not in broken and not (path in contents and _is_blob(contents[path], blob))
    }
    if not (tip and differing):
        return Backlog(layout, tasks, broken)
    fork = repo.git.run("merge-base", "HEAD", tip, check=False).stdout.decode().strip()
    shared = layout.committed(repo.git, fork) if fork else {}
    shared_ids = set(map(named_id, shared))
    places = {id_key(t.id): at for at, t in enumerate(tasks) if t.path not in committed}
    places_by_path = {task.path: at for at, task in enumerate(tasks)}
    for theirs in _parse(_blobs(repo.git, differing), layout, broken):
        name = os.path.basename(theirs.path)
        at = places_by_path.get(theirs.path, places.get(id_key(theirs.id)))
        if at is None:
            if not (repo.primary / layout.folder / "archive/tasks" / name).exists():
                tasks.append(theirs)
            continue
        ours = tasks[at]
        if name != os.path.basename(ours.path) and named_id(name) not in shared_ids:
            tasks.append(theirs)  # two clones gave out the same id
        elif ours.path in shared and _is_blob(contents[ours.path], shared[ours.path]):
            tasks[at] = theirs  # the primary checkout is only behind
        elif theirs.done and not ours.done:
            tasks[at] = replace(ours, status=theirs.status, done=True)
    return Backlog(layout, tasks, broken)


def _contents(tree: Path, layout: Layout, broken: dict[str, str]) -> dict[str, bytes]:
    found = {}
    for folder in layout.task_folders:
        for entry in os.scandir(tree / folder) if (tree / folder).is_dir() else ():
            if not layout.is_task_file(path := f"{folder}/{entry.name}"):
                continue
            try:
                if not entry.is_file():
                    raise OSError(0, "not a file")
                with open(entry, "rb", buffering=0) as file:
                    found[path] = file.read(min(entry.stat().st_size, files.MB) + 1)
            except OSError as error:
                broken[path] = f"{path} cannot be read: {error.strerror}."
    return found


def _parse(contents: dict[str, bytes], layout: Layout, broken: dict[str, str]) -> list[Task]:
    assert layout.done_statuses  # a broken config is one error, not one for each file
    tasks = []
    for path in sorted(contents):
        try:
            tasks.append(task_file.parse(contents[path], path, layout))
        except QQError as error:
            broken[path] = str(error)
    return tasks


def _is_blob(content: bytes, id: str) -> bool:
    algorithm = "sha1" if len(id) == 40 else "sha256"
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content)).hexdigest() == id


def _blobs(git: Git, ids: dict[str, str]) -> dict[str, bytes]:
    query = "".join(f"{id}\n" for id in ids.values()).encode()
    output = git.run("cat-file", "--batch=%(objectsize)", stdin=query).stdout
    found, position = {}, 0
    for path in ids:
        start = output.index(b"\n", position) + 1
        end = start + int(output[position:start])
        found[path], position = output[start:end], end + 1
    return found
