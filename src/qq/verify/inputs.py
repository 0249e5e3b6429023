"""Which of a commit's files an install depended on, learned from their access times."""

import hashlib
import os
import stat
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from qq.core import files
from qq.core.git import Git

_NEVER_READ = 0
# Git reads one of these to learn anything about a commit's files or history.
_ASKED_GIT = ("index", "objects/info/alternates")


class Inputs(Struct):
    """What an install saw of its commit. Paths are bytes, since a name need not be UTF-8."""

    commit: str
    everything: bool  # it asked git, or the file system keeps no access times
    files: list[bytes]  # that it read
    watched: list[bytes]  # folders in which a new name could have mattered
    unwatched: list[bytes]

    def same_in(self, git: Git, commit: str) -> bool:
        """Whether the install would see in `commit` what it saw in its own."""
        if commit == self.commit:
            return True
        if self.everything or not git.resolve(f"{self.commit}^{{commit}}"):
            return False
        flags = ("-r", "-z", "--name-status", "--no-renames", "--ignore-submodules=none")
        fields = git.fields("diff-tree", *flags, self.commit, commit, "--")
        read = set(self.files)
        folders = dict.fromkeys(self.unwatched, False) | dict.fromkeys(self.watched, True)
        for status, name in zip(fields[::2], fields[1::2], strict=True):
            path = os.fsencode(name)
            is_submodule = path in folders
            if is_submodule or path in read or os.path.basename(path) == b".gitattributes":
                return False
            if status == "A" and folders[_nearest(path, folders)]:
                return False
            if status not in ("A", "M"):  # `test -f` leaves no trace, so any deletion counts
                return False
        return True


def _nearest(path: bytes, folders: dict[bytes, bool]) -> bytes:
    while path not in folders:
        path = os.path.dirname(path)
    return path


class _File(NamedTuple):
    content: bytes  # a digest, or a link's target
    status: os.stat_result


class Watch:
    """Marks everything in a fresh checkout as unread, to tell afterwards what an install did."""

    def __init__(self, tree: Path) -> None:
        self.root = os.fsencode(tree)
        self.files: dict[bytes, _File] = {}
        self.folders: set[bytes] = set()
        self.git_folders: list[bytes] = []
        self.keeps_times = _keeps_access_times(self._at(b".git"))
        self._mark(b"")

    def altered_the_checkout(self) -> bool:
        """Whether a file that was there before has been changed or removed."""
        for folder in sorted(self.folders):
            if os.path.islink(self._at(folder)) or not os.path.isdir(self._at(folder)):
                return True
        for path, before in self.files.items():
            if not os.path.lexists(self._at(path)):
                return True
            after = os.lstat(self._at(path))
            if after.st_mode != before.status.st_mode:
                return True
            touched = after.st_ctime_ns != before.status.st_ctime_ns
            if touched and _content(self._at(path)) != before.content:
                return True
        return False

    def inputs(self, commit: str, started_in: list[str]) -> Inputs:
        """Returns what was read. Call it before anything else lists a folder."""
        watched = {folder for folder in self.folders if _was_read(self._at(folder))}
        outputs = self.outputs()
        read = {path for path in self.files if self._was_used(path)} | self._cloned(outputs)
        # A look for a file that is not there leaves no trace. These are the likely places.
        for path in (*read, *outputs):
            watched.update(_parents(path))
        for folder in started_in:
            watched.update(_parents(os.fsencode(f"{folder}/")))
        return Inputs(
            commit=commit,
            everything=not self.keeps_times or any(map(_was_read, self._git_files())),
            files=sorted(read),
            watched=sorted(watched),
            unwatched=sorted(self.folders - watched),
        )

    def outputs(self) -> list[bytes]:
        """Returns the topmost paths that are new."""
        known = {*self.files, *self.folders, *self.git_folders}
        found = []
        for folder in sorted(self.folders):
            for name in os.listdir(self._at(folder)):
                if os.path.join(folder, name) not in known:
                    found.append(os.path.join(folder, name))
        return found

    def keep_only_outputs(self) -> None:
        for path in self.files:
            os.unlink(self._at(path))
        for path in self.git_folders:
            files.remove_tree(Path(os.fsdecode(self._at(path))))
        for folder in sorted(self.folders - {b""}, reverse=True):
            if not os.listdir(self._at(folder)):
                os.rmdir(self._at(folder))

    def _at(self, path: bytes) -> bytes:
        return os.path.join(self.root, path) if path else self.root

    def _mark(self, folder: bytes) -> None:
        self.folders.add(folder)
        for entry in list(os.scandir(self._at(folder))):
            path = os.path.join(folder, entry.name)
            if entry.name == b".git":
                self.git_folders.append(path)
            elif entry.is_dir(follow_symlinks=False):
                self._mark(path)
            else:
                content = _content(entry.path)
                _mark_unread(entry.path)
                self.files[path] = _File(content, os.lstat(entry.path))
        _mark_unread(self._at(folder))
        if not folder:
            for path in self._git_files():
                _mark_unread(path)

    def _git_files(self) -> list[bytes]:
        found = []
        for folder in self.git_folders:
            for name in _ASKED_GIT:
                found.append(os.path.join(self._at(folder), name.encode()))
        return list(filter(os.path.lexists, found))

    def _was_used(self, path: bytes) -> bool:
        linked = os.lstat(self._at(path)).st_ctime_ns != self.files[path].status.st_ctime_ns
        return linked or _was_read(self._at(path))

    def _cloned(self, outputs: list[bytes]) -> set[bytes]:
        """The files with a twin among the outputs. A copy that shares disk blocks reads nothing."""
        sizes: dict[bytes, set[int]] = {os.path.basename(path): set() for path in self.files}
        for output in outputs:
            for path in _files_in(self._at(output)):
                if os.path.basename(path) in sizes:
                    sizes[os.path.basename(path)].add(os.lstat(path).st_size)
        twins = set()
        for path, before in self.files.items():
            if before.status.st_size in sizes[os.path.basename(path)]:
                twins.add(path)
        return twins


def _files_in(path: bytes) -> list[bytes]:
    if os.path.islink(path) or not os.path.isdir(path):
        return [path]
    found = []
    for parent, _, names in os.walk(path):
        found += [os.path.join(parent, name) for name in names]
    return found


def _parents(path: bytes) -> list[bytes]:
    parts = path.split(b"/")
    return [b"/".join(parts[:length]) for length in range(len(parts))]


def _content(path: bytes) -> bytes:
    if stat.S_ISLNK(os.lstat(path).st_mode):
        return os.readlink(path)
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _mark_unread(path: bytes) -> None:
    os.utime(path, ns=(_NEVER_READ, os.lstat(path).st_mtime_ns), follow_symlinks=False)


def _was_read(path: bytes) -> bool:
    return os.lstat(path).st_atime_ns != _NEVER_READ


def _keeps_access_times(git_folder: bytes) -> bool:
    """Tries it on a file and on a folder, since a mount can turn off either."""
    head = os.path.join(git_folder, b"HEAD")
    _mark_unread(head)
    _mark_unread(git_folder)
    _content(head)
    os.listdir(git_folder)
    return _was_read(head) and _was_read(git_folder)
