"""Making commits that hold one side's code and the other side's tests."""

import os
import re
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from qq.core.git import Git
from qq.verify.packages import Check
from qq.verify.proof import fixtures, harness, names, splicing

_ABSENT = "000000"
_REGULAR = ("100644", "100755")
_MANIFESTS = ("package.json", "pyproject.toml", "Cargo.toml", "go.mod")
_GO_TEST = re.compile(r"(?m)^func ((?:Test|Fuzz|Example)\w*)\(")
# Python's runners fail if they find no test at all.
_NO_TESTS = (
    "import unittest\n@unittest.skip('')\nclass Test(unittest.TestCase):\n  def test(_): pass\n"
)


class _Entry(NamedTuple):
    mode: str
    blob: str


class _Edit(NamedTuple):
    """A path's new entry on each side, when that side takes the other's tests."""

    on_head: _Entry
    on_base: _Entry
    is_test: bool  # rather than what runs or configures tests
    added: bool


@dataclass(frozen=True)
class Crossing:
    git: Git
    base: str
    head: str
    checks: list[Check]
    reported: Collection[str]  # the files that the head's runners found tests in
    with_examples: Collection[str] = ()  # those in which they found only examples in docstrings

    @property
    def files(self) -> list[str]:
        """The files in which tests, or what runs them, differ."""
        return list(self._edits)

    @property
    def harness_files(self) -> list[str]:
        """Those of `files` that run or configure tests."""
        return [path for path, edit in self._edits.items() if not edit.is_test]

    @cached_property
    def test_files_alone(self) -> dict[str, set[str]]:
        """The touched files that hold tests, each with the names of those that are Go's.

        It is empty if anything else differs that tests rest on, such as a helper, data or settings.
        """
        found = {}
        for path, edit in self._edits.items():
            in_go = set()
            if path.endswith("_test.go"):
                in_go = set(_GO_TEST.findall(text(self.git, self.head, path) or ""))
            if not edit.is_test or "TestMain" in in_go or not (in_go or path in self.reported):
                return {}
            found[path] = in_go
        return found

    @cached_property
    def old_tests_on_new_code(self) -> str:
        return self._head_restoring(self._edits)

    def new_test_code_on_the_old_rest(self) -> str:
        """Returns the head with the base's harness, and the base's test scripts and data.

        A check may go on to use those after its runner, where no test is reported.
        """
        restored = []
        for path, edit in self._edits.items():
            is_for_runner = path in self.reported or names.is_source(path) or path.endswith(".snap")
            if not (edit.is_test and (edit.added or is_for_runner)):
                restored.append(path)
        return self._head_restoring(restored)

    def old_and_added_tests_on_new_code(self) -> str:
        edits = self._edits.items()
        return self._head_restoring(p for p, edit in edits if not (edit.is_test and edit.added))

    @cached_property
    def new_tests_on_old_code(self) -> str:
        return self._commit(self.base, {path: edit.on_base for path, edit in self._edits.items()})

    def _head_restoring(self, paths: Iterable[str]) -> str:
        return self._commit(self.head, {path: self._edits[path].on_head for path in paths})

    @cached_property
    def _edits(self) -> dict[str, _Edit]:
        found = harness.find(
            self.checks,
            lambda path: text(self.git, self.base, path),
            lambda: self.git.fields("ls-tree", "-r", "-z", "--name-only", self.base),
        )
        raw = self.git.fields("diff-tree", "-r", "-z", "--no-renames", self.base, self.head, "--")
        edits = {}
        on_head = {}
        for header, path in zip(raw[::2], raw[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = header[1:].split()
            old = _Entry(old_mode, old_blob)
            new = _Entry(new_mode, new_blob)
            on_head[path] = new
            added = old_mode == _ABSENT
            if names.is_runner_config(path) or path in found.files:
                edits[path] = _Edit(old, new, is_test=False, added=added)
            elif self._is_test(path):
                edits[path] = _Edit(old, new, is_test=True, added=added)
            elif self._is_mixed(path, found) and (edit := self._spliced(path, old, new, found)):
                edits[path] = edit
        # The base demanded nothing of a new package, whose runner would fail with no tests.
        new_packages = self._new_packages()
        for path, edit in edits.items():
            if path.startswith(new_packages):
                edits[path] = edit._replace(on_head=self._harmless(path, on_head[path]))
        return edits

    def _harmless(self, path: str, entry: _Entry) -> _Entry:
        """Empties a new package's test that could share its process with the old tests."""
        is_loaded = path in self.reported or path.endswith(("/conftest.py", "/__init__.py"))
        return self._store(entry, _NO_TESTS) if is_loaded and path.endswith(".py") else entry

    def _is_test(self, path: str) -> bool:
        if path in self.reported:
            return True
        return names.is_test(path) and not fixtures.is_the_products(self.git, self.base, path)

    def _is_mixed(self, path: str, found: harness.Harness) -> bool:
        if path.endswith(".py"):
            return found.runs_doctest or path in self.with_examples
        return splicing.is_mixed(path, found)

    def _new_packages(self) -> tuple[str, ...]:
        """Returns the new folders with a manifest; none if one has gone, as they may be a move."""
        flags = ("-r", "-z", "--no-renames", "--name-status", "--diff-filter=AD")
        rows = self.git.fields("diff-tree", *flags, self.base, self.head, "--")
        folders = []
        for status, path in zip(rows[::2], rows[1::2], strict=True):
            folder, _, name = path.rpartition("/")
            if name not in _MANIFESTS:
                continue
            if status == "D":
                return ()
            if folder and not names.is_test(path) and not self.git.resolve(f"{self.base}:{folder}"):
                folders.append(f"{folder}/")
        return tuple(folders)

    def _spliced(self, path: str, old: _Entry, new: _Entry, found: harness.Harness) -> _Edit | None:
        is_code = path.endswith((".rs", ".py"))
        if old.mode not in _REGULAR or new.mode not in _REGULAR:
            if path in found.parts:  # such as a GNUmakefile, which make prefers
                return _Edit(old, new, is_test=False, added=old.mode == _ABSENT)
            if is_code or new.mode not in _REGULAR:
                return None
        old_text = text(self.git, self.base, path) or ""
        new_text = text(self.git, self.head, path) or ""
        on_head = splicing.splice(path, found, code=new_text, tests=old_text)
        on_base = old_text
        if old.mode in _REGULAR:
            on_base = splicing.splice(path, found, code=old_text, tests=new_text)
        if on_head == new_text and on_base == old_text:
            return None
        base_entry = old if on_base == old_text else self._store(old, on_base)
        return _Edit(self._store(new, on_head), base_entry, is_test=is_code, added=False)

    def _store(self, like: _Entry, content: str) -> _Entry:
        blob = self.git.text("hash-object", "-w", "--stdin", stdin=os.fsencode(content))
        return _Entry(like.mode, blob)

    def _commit(self, parent: str, entries: dict[str, _Entry]) -> str:
        """Returns a commit of `parent` with `entries`; the base or head if it is the same tree."""
        if not entries:
            return parent
        rows = "".join(f"{entry.mode} {entry.blob}\t{path}\0" for path, entry in entries.items())
        with tempfile.TemporaryDirectory() as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index"}
            whole = {"core.sparseCheckout": "false", "core.splitIndex": "false"}
            self.git.run("read-tree", parent, env=env, settings=whole)
            update = ("update-index", "--replace", "-z", "--index-info")
            self.git.run(*update, stdin=os.fsencode(rows), env=env, settings=whole)
            tree = self.git.run("write-tree", "--missing-ok", env=env).stdout.decode().strip()
        for known in (self.base, self.head):
            if self.git.resolve(f"{known}^{{tree}}") == tree:
                return known
        commit = ("commit-tree", "--no-gpg-sign", "-p", parent, "-m", "Cross the tests", tree)
        return self.git.run(*commit, settings=self.git.identity).stdout.decode().strip()


def text(git: Git, commit: str, path: str) -> str | None:
    """Returns a file's text in a commit, if it is there."""
    if "\n" in path or path.startswith(("/", "..")):
        return None
    content = git.file(commit, path)
    return None if content is None else os.fsdecode(content)
