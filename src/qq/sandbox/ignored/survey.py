"""Finding the operator's ignored files in a checkout, and deciding which of them are hidden."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from qq.core import files
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.text import listing
from qq.sandbox import secret_values
from qq.sandbox.ignored import hooks, kinds, visits
from qq.sandbox.records import Denial

MOST_HIDDEN = 2000  # each is a mount, and bubblewrap takes 9,000 arguments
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
    for entry in _candidates(checkout, sorter.visits):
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
    if len(found.hidden) > MOST_HIDDEN:
        names = listing((str(path.relative_to(checkout.tree)) for path in found.hidden), 3)
        raise QQError(
            f"{checkout.tree} has over {MOST_HIDDEN:,} scattered ignored files, too many to hide: "
            f"{names}. Remove them, or list their patterns under `copy` in your config."
        )
    return found


def _candidates(checkout: Git, past: visits.Visits) -> list[Path]:
    """Returns ignored paths, nested clones, and what was the operator's and is still not staged."""
    assert checkout.tree
    found: set[Path] = set()
    for git in (checkout, *checkout.submodules()):
        assert git.tree
        found.update(kinds.ignored_in(git))
        flags = ["--others", "--exclude-standard"]
        if past.owned:
            flags.append("--modified")
        for name in git.fields("ls-files", "-z", *flags):
            if owned := past.owner_of(git.tree / name, checkout.tree):
                found.add(owned)
            elif name.endswith("/"):
                found.add(git.tree / name)
    return sorted(path for path in found if found.isdisjoint(path.parents))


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
