"""Finding the operator's ignored files in a checkout, and deciding which of them are hidden."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path

from qq.core import files
from qq.core.git import Git
from qq.sandbox import secret_values
from qq.sandbox.ignored import hooks, kinds, visits, withheld
from qq.sandbox.records import Denial

_MOST_HIDDEN_SINGLY = 100  # in a folder that holds nothing else
_USUAL_KEY_FILES = (
    ".env",
    ".env.local",
    ".env.development",
    ".env.development.local",
    ".env.production",
    ".env.production.local",
    ".env.staging",
    ".env.test",
    ".envrc",
    ".npmrc",
)
_GUIDANCE = ("AGENTS.md", "CLAUDE.md")
_LARGEST_SEARCHED = 64 * files.MB
REFUSAL = re.compile(r"No such file|Permission denied|not permitted|Read-only|busy|E[A-Z]{4,5}\b")
_PATTERN_CHARACTER = re.compile(rb"[^\w/]")


@dataclass
class Survey:
    """The operator's files in one checkout that no commit holds."""

    hidden: list[Path] = field(default_factory=list)
    listed: list[Path] = field(default_factory=list)  # in their config, and so in reach
    open: list[Path] = field(default_factory=list)  # guidance, and what a writer's build replaces
    foreseen: list[Path] = field(default_factory=list)  # not there yet, and hidden if they come

    @property
    def owned(self) -> list[Path]:
        return self.hidden + self.listed

    def denials(self, output: str, tree: Path, *, writes: bool) -> Iterator[Denial]:
        """Yields the hidden paths that a failed command complains of."""
        complaints = "\n".join(filter(REFUSAL.search, output.split("\n")))
        for path in self.hidden:
            name = str(path.relative_to(tree))
            whole_name = rf"(?<![\w.-]){re.escape(name)}(?![\w.-])"
            if name in complaints and re.search(whole_name, complaints):
                yield Denial(str(path), f"copy: [{name}]" if writes else f"read: [{path}]")

    def keep_out_of_git(self, git_folders: dict[Path, Path]) -> None:
        """Has each private git folder ignore the operator's files, whatever `.gitignore` says."""
        for tree, private in git_folders.items():
            names = [path.relative_to(tree) for path in self.owned if tree in path.parents]
            if patterns := b"".join(map(_ignore_pattern, names)):
                files.append_lines(private / "info" / "exclude", patterns)


def _ignore_pattern(name: Path) -> bytes:
    escaped = _PATTERN_CHARACTER.sub(rb"\\\g<0>", os.fsencode(name).replace(b"\n", b" "))
    return b"/" + escaped + b"\n"


def take(checkout: Git, listed: set[Path], *, writes: bool) -> Survey:
    """Sorts the operator's files. `listed` is what their config grants inside the checkout."""
    assert checkout.tree
    # A writer's setup installs hooks there, and `hooks` undoes any other change.
    hook_folders = hooks.git_hook_folders(checkout) if writes else []
    sorter = _Sorter(visits.load(checkout), listed, set(hook_folders))
    found = Survey()
    for entry in _candidates(checkout, sorter.visits, writes=writes):
        for path in sorter.operators_parts(entry):
            if path.name in _GUIDANCE:
                found.open.append(path)
            elif listed.intersection((path, *path.parents)):
                found.listed.append(path)
            elif writes and kinds.is_build_folder(entry):
                found.open.append(path)
            else:
                found.hidden.append(path)
    found.hidden += _secrets_among(found.open, found.hidden)
    found.hidden += withheld.absent(checkout)
    if not writes:  # a writer may have to make one
        usual = (checkout.tree / name for name in _USUAL_KEY_FILES)
        found.foreseen = list(filterfalse(os.path.lexists, usual))
    return found


def _candidates(checkout: Git, past: visits.Visits, *, writes: bool) -> list[Path]:
    """Returns ignored paths, nested clones, and what was the operator's and is still not staged."""
    assert checkout.tree
    found: set[Path] = set()
    for git in (checkout, *checkout.submodules()):
        assert git.tree
        ignored = []
        for path, contents in kinds.ignored_with_contents(git).items():
            ignored += _leaving_room(path, contents) if writes else [path]
        found.update(set(ignored) - kinds.compiled_from_tracked(git, ignored))
        flags = ["--others", "--exclude-standard"]
        if past.owned:
            flags.append("--modified")
        for name in git.fields("ls-files", "-z", *flags):
            if owned := past.owner_of(git.tree / name, checkout.tree):
                found.add(owned)
            elif name.endswith("/"):
                found.add(git.tree / name)
    return sorted(path for path in found if found.isdisjoint(path.parents))


def _leaving_room(path: Path, contents: list[Path]) -> list[Path]:
    """Returns `contents` in place of a folder to which a writer could add a file of its own."""
    if not contents or kinds.is_installed(path) or kinds.is_build_folder(path):
        return [path]
    if len(contents) > _MOST_HIDDEN_SINGLY or path / ".gitignore" in contents:
        return [path]
    found = []
    for child in kinds.children(path):
        below = [other for other in contents if child in other.parents]
        if below or child in contents:
            found += _leaving_room(child, below)
    return found


@dataclass(frozen=True)
class _Sorter:
    visits: visits.Visits
    listed: set[Path]
    hook_folders: set[Path]

    def operators_parts(self, path: Path) -> list[Path]:
        """Returns the largest paths at or below `path` that are all the operator's."""
        # A link gives away nothing: what it leads to is judged by itself.
        if path.is_symlink() or self._is_hook(path):
            return []
        if kinds.is_installed(path):
            return self._parts_of_each(kinds.strays_in(path))
        if not path.is_dir():
            with suppress(FileNotFoundError):
                if self.visits.was_owned(path) or not self.visits.wrote(path):
                    return [path]
            return []
        inside = kinds.children(path)
        if not inside or kinds.holds_only_caches(path):
            return []
        has_exception = any(path in other.parents for other in (*self.listed, *self.hook_folders))
        is_all_theirs = not self.visits.times or self.visits.was_owned(path)
        if is_all_theirs and not has_exception:
            return [path]
        parts = self._parts_of_each(inside)
        if parts and not has_exception and not self._has_visitors_files(path):
            return [path]
        return parts

    def _parts_of_each(self, paths: list[Path]) -> list[Path]:
        parts = []
        for path in paths:
            parts += self.operators_parts(path)
        return parts

    def _is_hook(self, path: Path) -> bool:
        is_inside = not self.hook_folders.isdisjoint((path, *path.parents))
        return is_inside and not secret_values.is_key_file(path)

    def _has_visitors_files(self, folder: Path) -> bool:
        return self.visits.wrote(folder) or any(map(self.visits.wrote, kinds.files_in(folder)))


def _secrets_among(places: list[Path], hidden: list[Path]) -> list[Path]:
    """Returns the key files in `places`, and those into which a build has copied a secret."""
    if not places:
        return []
    key_files = filter(secret_values.is_key_file, hidden)
    secrets = [value.encode() for value in secret_values.in_files(key_files)]
    found = []
    for place in places:
        for path in kinds.files_in(place):
            if secret_values.is_key_file(path) or _holds_any(path, secrets):
                found.append(path)
    return found


def _holds_any(path: Path, secrets: list[bytes]) -> bool:
    if not secrets or path.stat().st_size > _LARGEST_SEARCHED:
        return False
    content = path.read_bytes()
    return any(secret in content for secret in secrets)
