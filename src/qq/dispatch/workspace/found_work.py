"""Uncommitted work that a writer finds in its worktree: saved first, and not its to answer for."""

import filecmp
import hashlib
import itertools
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from qq.core import files
from qq.core.git import Git
from qq.dispatch.record import Run
from qq.sandbox.context import SandboxContext
from qq.sandbox.ignored import kinds, visits


def shown(path: str) -> str:
    """`path` as a record can hold it: a file name need not be UTF-8."""
    return os.fsencode(path).decode(errors="replace")


class Dirty(NamedTuple):
    """The uncommitted paths of a checkout, or of one of its submodules."""

    git: Git
    place: str  # in the checkout
    paths: list[str]

    def name(self, path: str) -> str:
        """One of `paths`, as seen from the top of the checkout."""
        if self.place == ".":
            return shown(path)
        return shown(f"{self.place}/{path}")


def dirty(checkout: Git) -> list[Dirty]:
    """Returns what is uncommitted, less the operator's files that `.gitignore` has let go of."""
    past = visits.load(checkout)
    found = []
    for git in (checkout, *checkout.submodules()):
        assert git.tree and checkout.tree
        changed = git.dirty_files(refresh=True)
        paths = [path for path in changed if not past.owner_of(git.tree / path, checkout.tree)]
        if paths:
            found.append(Dirty(git, os.path.relpath(git.tree, checkout.tree), paths))
    return found


def fingerprint(path: Path) -> str:
    if not files.is_plain(path):
        return "no plain file"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def save_edits(checkout: Git, run: Run) -> None:
    """Saves uncommitted edits as commits, which the delegate's `git reset --hard` cannot take."""
    ref = f"refs/qq/runs/{run.run_id}/found-{run.progress.turns}"
    for found in dirty(checkout):
        saved = found.git.snapshot(found.paths, f"Uncommitted edits found by run {run.run_id}")
        found.git.run("update-ref", ref, saved)
        for name in map(found.name, found.paths):
            if name not in run.measured.uncommitted:  # else it is what the delegate left last time
                run.measured.found_dirty[name] = fingerprint(Path(run.asked.worktree, name))


def left_by_delegate(run: Run) -> list[str]:
    """The uncommitted paths, less those that are still as the delegate found them."""
    left = []
    for path in run.measured.uncommitted:
        as_found = run.measured.found_dirty.get(path)
        if as_found is None or as_found != fingerprint(Path(run.asked.worktree, path)):
            left.append(path)
    return left


def save_ignored(context: SandboxContext, into: Path) -> None:
    """Copies those of the operator's ignored files that are in a writer's reach."""
    found = context.operators_files()
    for place in (*found.listed, *found.open):
        for source in kinds.files_in(place):
            name = source.relative_to(context.tree)
            original = context.repo.primary / name
            if source not in found.hidden and not _is_alike(source, original):
                _save(source, into / name)


def _save(source: Path, target: Path) -> None:
    """Copies `source`, beside any other version that an earlier turn has saved."""
    for number in itertools.count(1):
        version = target if number == 1 else target.with_name(f"{target.name}.~{number}~")
        if _is_alike(source, version):
            return
        if not os.path.lexists(version):
            break
    files.private_dir(version.parent)
    with suppress(FileNotFoundError, PermissionError):  # gone, or not the operator's to read
        shutil.copy2(source, version)


def _is_alike(one: Path, other: Path) -> bool:
    return os.path.isfile(one) and os.path.isfile(other) and filecmp.cmp(one, other)


def drop_needless_copies(tree: Path, saved: Path) -> None:
    """Deletes the saved copies of files that are still in the worktree as they were."""
    for copy in kinds.files_in(saved):
        original = tree / copy.relative_to(saved)
        if files.is_plain(original) and filecmp.cmp(copy, original, shallow=False):
            copy.unlink()
    for folder, _, _ in os.walk(saved, topdown=False):
        with suppress(OSError):  # it holds a copy
            os.rmdir(folder)
