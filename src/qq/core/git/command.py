"""The one way qq runs git on the host, and the questions that it asks of it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING

from msgspec import Struct

from qq.core import files, process, programs
from qq.core.errors import QQError
from qq.core.git import inert, lock_files

if TYPE_CHECKING:
    from git import Repo

_OWN_IDENTITY = {"user.name": "qq", "user.email": "qq@localhost"}
_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_ANSWERS: dict[object, process.Finished] = {}
_MOST_ANSWERS = 500
_LONGEST_ANSWER = 20_000


class Commit(Struct):
    id: str
    subject: str


def load_gitpython() -> type["Repo"]:
    """Imports GitPython, which takes longer than all of qq's start-up git calls together."""
    for name in inert.misleading_variables():
        os.environ.pop(name, None)  # GitPython reads this process's own environment
    os.environ["GIT_PYTHON_GIT_EXECUTABLE"] = str(programs.require("git"))
    from git import Repo

    return Repo


def split_nul(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


@dataclass(frozen=True)
class Git:
    """A git folder, and its work tree if any. Naming both means git never searches for them."""

    folder: Path
    tree: Path | None = None

    def run(
        self,
        *args: str | Path,
        stdin: bytes | IO[bytes] = b"",
        check: bool = True,
        settings: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        filters: bool = False,
        timeout: float = 600,
    ) -> process.Finished:
        """Runs a git command.

        `filters` lets the operator's filters run; use it only on code no delegate wrote.
        """
        where = [f"--git-dir={self.folder}"]
        if self.tree:
            where.append(f"--work-tree={self.tree}")
        chosen = dict(inert.SETTINGS)
        if not filters:
            chosen.update(self._drivers_off)
        chosen.update(settings or {})
        name, *rest = args
        try:
            return process.run(
                [programs.require("git"), *where, name, *inert.FLAGS.get(str(name), ()), *rest],
                cwd=self.tree or self.folder,
                env=inert.environment(chosen) | dict(env or {}),
                stdin=stdin,
                check=check,
                timeout=timeout,
                name=f"git {name}",
            )
        except QQError as error:
            lock = lock_files.named_in(str(error))
            if not lock:
                raise
            raise lock_files.LockedOut(str(name), lock) from None

    def text(self, *args: str | Path, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*args, stdin=stdin).stdout).removesuffix("\n")

    def fields(self, *args: str | Path) -> list[str]:
        """Runs a command that was given `-z`, and returns the fields of its output."""
        return split_nul(self.run(*args).stdout)

    @cached_property
    def config(self) -> dict[str, str]:
        """Every setting in force. One that is given no value reads as "true"."""
        settings = {}
        for entry in split_nul(self.run("config", "--list", "-z", filters=True).stdout):
            key, has_value, value = entry.partition("\n")
            settings[key] = value if has_value else "true"
        return settings

    @cached_property
    def _drivers_off(self) -> dict[str, str]:
        return inert.drivers_off(self.config)

    @property
    def identity(self) -> dict[str, str]:
        """Settings that let a commit succeed: the operator's name, or qq's if they have none."""
        return {key: self.config.get(key) or own for key, own in _OWN_IDENTITY.items()}

    def resolve(self, revision: str) -> str | None:
        """Returns the id of the object that `revision` names, if it names one."""
        found = self.run("rev-parse", "-q", "--verify", "--end-of-options", revision, check=False)
        return found.stdout.decode().strip() or None

    def head(self) -> str:
        """Returns the commit that is checked out."""
        if commit := self.resolve("HEAD^{commit}"):
            return commit
        raise QQError(f"{self.tree} has no commits yet. Make a first commit.")

    def branch(self) -> str | None:
        """Returns the branch that is checked out, or None if HEAD is detached."""
        found = self.run("symbolic-ref", "-q", "HEAD", check=False).stdout
        return os.fsdecode(found).removesuffix("\n").removeprefix("refs/heads/") or None

    def refs(self, *patterns: str) -> dict[str, str]:
        """Returns what each ref that matches points at, by the ref's full name."""
        listed = self.text("for-each-ref", "--format=%(refname) %(objectname)", "--", *patterns)
        targets = {}
        for row in filter(None, listed.split("\n")):
            name, _, target = row.partition(" ")
            targets[name] = target
        return targets

    def linked(self) -> list["Git"]:
        """Returns the linked worktrees that this git folder has on record, on disk or not."""
        found = []
        for record in sorted(self.folder.glob("worktrees/*/gitdir")):
            pointer = record.parent / os.fsdecode(record.read_bytes()).removesuffix("\n")
            found.append(Git(record.parent, Path(os.path.normpath(pointer)).parent))
        return found

    def module_folders(self) -> Iterator[Path]:
        """Yields the git folder of each submodule at any depth, checked out or not."""
        for parent, folders, names in os.walk(self.folder / "modules"):
            if "HEAD" in names:
                folders[:] = {"modules"} & set(folders)
                yield Path(parent)

    def is_ancestor(self, older: str, newer: str) -> bool:
        if older == newer:
            return True
        answer = self._about([older, newer], "merge-base", "--is-ancestor", "--", older, newer)
        return answer.returncode == 0

    def merge_base(self, one: str, *others: str) -> str | None:
        """Returns the latest commit that `one` shares with any of `others`, if there is one."""
        found = self._about([one, *others], "merge-base", "--", one, *others)
        return found.stdout.decode().strip() or None

    def file(self, commit: str, path: str) -> bytes | None:
        """A file's content in a commit, through symlinks that stay inside the repository."""
        query = os.fsencode(f"{commit}:{path}\n")
        command = ("cat-file", "--batch", "--follow-symlinks")
        found = self._about([commit], *command, stdin=query, check=True).stdout
        header, _, content = found.partition(b"\n")
        return content[:-1] if b" blob " in header else None

    def blobs(self, ids: dict[str, str]) -> dict[str, bytes]:
        """Returns the content of each blob under its key in `ids`, from one git process."""
        if not ids:
            return {}
        query = "\n".join(ids.values()) + "\n"
        output = self.run("cat-file", "--batch=%(objectsize)", stdin=query.encode()).stdout
        contents = {}
        position = 0
        for key in ids:
            start = output.index(b"\n", position) + 1
            end = start + int(output[position:start])
            contents[key] = output[start:end]
            position = end + 1
        return contents

    def changed_files(self, old: str, new: str) -> list[str]:
        query = ("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new, "--")
        return split_nul(self._about([old, new], *query, check=True).stdout)

    def plain_files(self, commit: str, *folders: str) -> dict[str, str]:
        """Returns the blob id of each file under `folders`, by path. Symlinks are left out."""
        query = ("ls-tree", "-r", "-z", commit, "--", *folders)
        found = {}
        for entry in split_nul(self._about([commit], *query, check=True).stdout):
            details, _, path = entry.partition("\t")
            if details.startswith("100"):
                found[path] = details.rpartition(" ")[2]
        return found

    def _about(
        self, commits: list[str], *args: str, stdin: bytes = b"", check: bool = False
    ) -> process.Finished:
        """Runs a query on `commits`. What git has found of commits named by id is asked only once.

        What it has not found may yet be fetched.
        """
        key = (self.folder, args, stdin)
        if known := _ANSWERS.get(key):
            return known
        answer = self.run(*args, stdin=stdin, check=check)
        is_found = not (answer.returncode or answer.stdout.endswith(b" missing\n"))
        if is_found and len(answer.stdout) < _LONGEST_ANSWER and all(map(_ID.fullmatch, commits)):
            if len(_ANSWERS) >= _MOST_ANSWERS:
                _ANSWERS.clear()
            _ANSWERS[key] = answer
        return answer

    def patch(self, old: str, new: str, *flags: str, leaving_out: Sequence[str] = ()) -> bytes:
        """A diff in which no `.gitattributes` can mark a file as binary, and so hide it."""
        # With no index, and the git folder for a work tree, git finds none.
        env = {"GIT_INDEX_FILE": str(self.folder / "qq-no-index")}
        plain = ("--patch", "-r", "-M", "--no-ext-diff", "--no-textconv", *flags)
        settings = {"core.quotePath": "false", "core.bigFileThreshold": "32m"}
        bare = Git(self.folder, self.folder)
        span = [old, new, "--"]
        if leaving_out:
            env["GIT_LITERAL_PATHSPECS"] = "0"
            span += [f":(exclude,literal){path}" for path in leaving_out]
        return bare.run("diff-tree", *plain, *span, settings=settings, env=env).stdout

    def dirty_files(self, refresh: bool = False) -> list[str]:
        """Paths that differ from HEAD, untracked ones included.

        `refresh` lets git update the index, so that it need not read the same files next time.
        """
        flags = ("--no-renames", "--untracked-files=all")
        env = {"GIT_OPTIONAL_LOCKS": str(int(refresh))}
        listed = self.run("status", "--porcelain", "-z", *flags, env=env).stdout
        return sorted({entry[3:] for entry in split_nul(listed)})

    def commits(self, old: str, new: str) -> list[Commit]:
        """What `new` has and `old` lacks, oldest first."""
        if old == new:
            return []
        try:
            with load_gitpython()(self.folder) as repo:
                repo.git.update_environment(
                    **inert.environment(inert.SETTINGS), GIT_DIR=str(self.folder)
                )
                # Not `iter_commits`, whose objects cannot hold a SHA-256 id.
                flags = ("-z", "--reverse", "--topo-order", "--encoding=UTF-8", "--format=%H%n%B")
                listed = repo.git.log(*flags, f"{old}..{new}", "--", stdout_as_string=False)
        except Exception as error:  # a killed git shows as anything up to an ImportError
            raise ChildProcessError(f"git did not list the commits: {error}") from None
        entries = listed.decode(errors="replace").split("\0")[:-1]
        return [Commit(*entry.split("\n")[:2]) for entry in entries]

    def filters_of(self, paths: Iterable[str]) -> dict[str, str]:
        """Returns the filter that the index's attributes give each path, or "unspecified"."""
        asked = os.fsencode("".join(f"{path}\0" for path in paths))
        listed = self.run("check-attr", "--cached", "--stdin", "-z", "filter", stdin=asked)
        fields = split_nul(listed.stdout)
        return dict(zip(fields[::3], fields[2::3], strict=True))

    def snapshot(self, paths: list[str], message: str) -> str:
        """A commit of HEAD plus the work tree's `paths`. The index and the files are untouched."""
        import tempfile

        assert self.tree
        listed = bytearray()
        for path in paths:
            if (self.tree / path).is_symlink() or not (self.tree / path).is_dir():
                listed += os.fsencode(path) + b"\0"
        with tempfile.TemporaryDirectory() as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self.run("read-tree", "HEAD", env=env)
            update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            self.run(*update, stdin=bytes(listed), env=env)
            tree = self.run("write-tree", env=env).stdout.decode().strip()
        commit = ("commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", message, tree)
        return self.run(*commit, settings=self.identity).stdout.decode().strip()

    def submodules(self) -> list["Git"]:
        """Checked-out submodules, outermost first, found without reading the work tree."""
        found: list[Git] = []
        for parent, folders, names in os.walk(self.folder / "modules"):
            if "HEAD" not in names:
                continue
            folders.clear()
            # Its own work tree may be gone, and git would refuse to start.
            relative = Git(Path(parent), Path(parent)).config.get("core.worktree")
            tree = Path(os.path.normpath(Path(parent, relative or "")))
            if self.tree in tree.parents and files.is_plain(tree / ".git"):
                module = Git(Path(parent), tree)
                found += [module, *module.submodules()]
        return found
