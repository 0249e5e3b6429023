"""Finding what must never be pushed in new commits: in any file, name or message of any of them."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from qq.core import files
from qq.core.git import Git
from qq.core.text import one_line
from qq.sandbox import private_git
from qq.sandbox.granted import Granted

# Shorter ones are the placeholders that local servers take, and occur in honest code.
_SHORTEST_CREDENTIAL = 20
_SMALLEST_FILE = 16  # two files of fewer bytes are alike by chance
_BATCH = 64 * files.MB
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\n")


class _Object(NamedTuple):
    id: str
    kind: str
    size: int
    name: str


def find(
    git: Git, revisions: list[str], *, base: str, granted: Granted, credentials: Sequence[str] = ()
) -> str | None:
    """Returns a sentence on the first leak in `revisions`. What `base` holds is public already."""
    real = [secret for secret in credentials if len(secret) >= _SHORTEST_CREDENTIAL]
    if not (real or granted.files or granted.secrets):
        return None
    search = _Search(git, revisions, base=base, granted=granted, credentials=real)
    for found, content in _contents(git, _objects(git, revisions)):
        if what := search.leak_in(found, content):
            return f"{_place(found)} {what}."
    return None


def _place(found: _Object) -> str:
    if found.kind == "commit":
        return f"The message of commit {found.id[:12]}"
    if found.kind == "tree":
        return "A committed file's name"
    return f"A commit's `{one_line(found.name)}`"


def _objects(git: Git, revisions: list[str]) -> list[_Object]:
    listed = git.run("rev-list", "--objects", *revisions, "--").stdout
    shape = "--batch-check=%(objectname) %(objecttype) %(objectsize) %(rest)"
    found = []
    for row in filter(None, git.text("cat-file", shape, stdin=listed).split("\n")):
        id, kind, size, name = row.split(" ", 3)
        found.append(_Object(id, kind, int(size), name))
    return found


def _contents(git: Git, objects: list[_Object]) -> Iterator[tuple[_Object, bytes]]:
    """Yields each object with its content; for a file in LFS, with the file's."""
    store = private_git.common_folder(git) / "lfs" / "objects"
    for batch in _batches(objects):
        asked = "".join(f"{found.id}\n" for found in batch).encode()
        output = git.run("cat-file", "--batch", stdin=asked).stdout
        end = -1
        for found in batch:
            start = output.index(b"\n", end + 1) + 1
            end = start + found.size
            content = output[start:end]
            if pointer := _LFS_POINTER.match(content):
                name = pointer[1].decode()
                with suppress(FileNotFoundError):  # then it cannot be pushed from here either
                    content = (store / name[:2] / name[2:4] / name).read_bytes()
            yield found, content


def _batches(objects: list[_Object]) -> Iterator[list[_Object]]:
    batch = []
    size = 0
    for found in objects:
        batch.append(found)
        size += found.size
        if size > _BATCH:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


@dataclass
class _Search:
    git: Git
    revisions: list[str]
    base: str
    granted: Granted
    credentials: list[str]

    def __post_init__(self) -> None:
        self._secrets = set(self.granted.secrets)

    def leak_in(self, found: _Object, content: bytes) -> str | None:
        """Returns the end of a sentence on what the object gives away, if anything."""
        if any(os.fsencode(secret) in content for secret in self.credentials):
            return "holds a credential"
        if found.kind == "blob" and self._is_granted_file(found, content):
            return "is a file that was copied or granted to the sandbox"
        for secret in list(self._secrets):
            if os.fsencode(secret) not in content:
                continue
            if not self._base_holds(secret):
                return "holds a credential from a copied or granted file or variable"
            self._secrets.remove(secret)
        return None

    def _is_granted_file(self, found: _Object, content: bytes) -> bool:
        if found.name in self.granted.names and not self.git.resolve(f"{self.base}:{found.name}"):
            return not self._is_symlink(found)
        alike = self._files_by_size.get(len(content), [])
        if len(content) < _SMALLEST_FILE or not alike:
            return False
        is_copy = hashlib.sha256(content).digest() in map(_digest, alike)
        return is_copy and found.id not in self._base_objects

    def _is_symlink(self, found: _Object) -> bool:
        changes = ("log", "--format=", "--raw", "--no-abbrev", f"--find-object={found.id}")
        listed = self.git.text(*changes, *self.revisions, "--")
        return set(re.findall(rf"^:\d+ (\d+) \w+ {found.id}", listed, re.M)) == {"120000"}

    @cached_property
    def _files_by_size(self) -> dict[int, list[Path]]:
        found: dict[int, list[Path]] = {}
        for path in self.granted.files:
            with suppress(OSError):
                found.setdefault(path.stat().st_size, []).append(path)
        return found

    @cached_property
    def _base_objects(self) -> set[str]:
        entries = self.git.fields("ls-tree", "-r", "-z", "--full-tree", self.base)
        return {entry.split()[2] for entry in entries}

    def _base_holds(self, secret: str) -> bool:
        # Git would take each line for a pattern of its own, and any one of them for a match.
        longest = max(secret.split("\n"), key=len)
        search = ("grep", "--quiet", "--fixed-strings", "-f", "-", self.base, "--")
        return self.git.run(*search, stdin=os.fsencode(longest), check=False).returncode == 0


def _digest(path: Path) -> bytes | None:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
    return None
