"""A repository's index on disk, brought up to date each time that it is opened."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from qq.core import files, paths
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.core.text import printable
from qq.knowledge import documents
from qq.knowledge.index import FORMAT, Index
from qq.tasks.backlog.layout import default_tip, nearest_layout

T = TypeVar("T")
_JUST_NOW = 2  # seconds in which a file can change again, and keep its time
_READ_AGAIN = ""  # a signature that no source has
Source = tuple[str, str, Callable[[], None]]  # its name, its signature, and how to read it


def path_for(repo: Repository) -> Path:
    return paths.cache_dir() / "search" / f"{repo.state.name}-{FORMAT}.sqlite"


def consult(repo: Repository, ask: Callable[[Index], T]) -> T:
    """Returns what `ask` makes of the up-to-date index. A damaged one is built afresh."""
    path = path_for(repo)
    with files.lock(path.with_suffix(".lock")):
        try:
            return _consult(repo, path, ask)
        except sqlite3.DatabaseError:
            path.unlink(missing_ok=True)
        try:
            return _consult(repo, path, ask)
        except sqlite3.DatabaseError as error:
            raise QQError(f"The search index {path} cannot be built: {error}.") from None


def _consult(repo: Repository, path: Path, ask: Callable[[Index], T]) -> T:
    files.open_private(path, "ab").close()
    with closing(sqlite3.connect(path)) as connection, connection:
        index = Index(connection)
        _catch_up(index, "folder", [_runs_folder(repo, index)])
        _catch_up(index, "file", _documents(repo, index))
        connection.commit()
        return ask(index)


def _catch_up(index: Index, kind: str, sources: Iterable[Source]) -> None:
    """Reads the sources of one kind that have changed, and forgets those that are gone."""
    unseen = index.signatures(kind)
    for name, signature, read in sources:
        if unseen.pop(name, None) != signature or signature == _READ_AGAIN:
            read()
    for name in unseen:
        index.remove(name)


def _signature(status: os.stat_result) -> str:
    if time.time() - status.st_ctime < _JUST_NOW:
        return _READ_AGAIN
    return f"{status.st_ctime_ns} {status.st_size}"


def _runs_folder(repo: Repository, index: Index) -> Source:
    """Returns the folder of all runs as one source.

    Saving any run touches the folder of them all, so until then none needs a look.
    """
    name = "folder runs"
    signature = _signature(repo.state.runs.stat()) if repo.state.runs.is_dir() else _READ_AGAIN

    def read() -> None:
        _catch_up(index, "run", _runs(repo, index))
        is_settled = _READ_AGAIN not in index.signatures("run").values()
        index.update(name, signature if is_settled else _READ_AGAIN, [])

    return name, signature, read


def _runs(repo: Repository, index: Index) -> Iterator[Source]:
    """Yields each run as a source.

    A run's folder changes whenever its record is saved, so one look at that is enough.
    """

    def read(run_id: str, signature: str) -> None:
        from qq.search import run_text  # slow to import, and needed only for what is new

        name = f"run {run_id}"
        try:
            found = run_text.read(repo, run_id, index.read_to(name))
        except (QQError, OSError):  # just begun, or damaged; `qq status` names those
            index.remove(name)
        else:
            index.update(name, signature if found.ended else _READ_AGAIN, found.passages, found.end)

    folder = str(repo.state.runs)
    for run_id in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        try:
            signature = _signature(os.stat(f"{folder}/{run_id}"))
        except FileNotFoundError:
            continue  # just reaped
        yield f"run {run_id}", signature, partial(read, run_id, signature)


def _documents(repo: Repository, index: Index) -> Iterator[Source]:
    """The primary checkout's files, and those that only the default branch has."""
    layout = nearest_layout(repo)

    def source(path: str, signature: str, content: Callable[[], bytes]) -> Source:
        name = f"file {printable(path)}"

        def read() -> None:
            with suppress(OSError):
                index.update(name, signature, [documents.passage(layout, path, content())])

        return name, signature, read

    def blob(id: str) -> bytes:
        return repo.git.run("cat-file", "blob", id).stdout

    tip = default_tip(repo)
    elsewhere = documents.committed(repo, layout, tip) if tip else {}
    root = f"{repo.primary}/"
    for parent, _, names in os.walk(repo.primary / layout.folder):
        for file in (f"{parent}/{name}" for name in names):
            path = file.removeprefix(root)
            is_plain = os.path.isfile(file) and not os.path.islink(file)  # a link can lead anywhere
            if is_plain and documents.is_document(layout, path):
                elsewhere.pop(path, None)
                yield source(path, _signature(os.stat(file)), partial(_start_of, file))
    for path, id in elsewhere.items():
        yield source(path, id, partial(blob, id))


def _start_of(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(files.MB)
