"""Uncommitted work that a writer finds in its worktree: saved first, and not its to answer for."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from qq.core import files
from qq.core.git import Git
from qq.dispatch.record import Run

# What tools make and can make again.
_REBUILT = ("__pycache__", "node_modules", ".egg-info", ".coverage", ".DS_Store")
_REBUILT_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")


def shown(path: str) -> str:
    """`path` as a record can hold it: a file name need not be UTF-8."""
    return os.fsencode(path).decode(errors="replace")


def is_rebuilt(path: str) -> bool:
    """Whether tools make `path` again, like what tests leave where there is no ignore file."""
    return any(part.endswith(_REBUILT) for part in Path(path).parts)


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
    found = []
    for git in (checkout, *checkout.submodules()):
        assert git.tree and checkout.tree
        if paths := git.dirty_files(refresh=True):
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


def save_untracked(checkout: Git, into: Path) -> None:
    """Copies what no commit can hold and `git clean` would take: ignored files, nested clones."""
    assert checkout.tree
    others = ("ls-files", "-z", "--others", "--exclude-standard")
    nested = [path for path in checkout.fields(*others) if path.endswith("/")]
    for path in (*checkout.fields(*others, "--ignored", "--directory"), *nested):
        _keep(checkout.tree / path, into / path)


def _keep(source: Path, target: Path) -> None:
    with suppress(OSError):  # unreadable or gone: no reason to refuse the run
        if source.is_symlink() or is_rebuilt(source.name) or target.is_file():
            return
        if source.is_dir() and not any((source / mark).exists() for mark in _REBUILT_MARKS):
            for child in source.iterdir():
                _keep(child, target / child.name)
        elif source.is_file():
            files.private_dir(target.parent)
            # A link costs nothing and survives a delete, though not an overwrite.
            if source.stat().st_size > files.MB:
                os.link(source, target)
            else:
                shutil.copy2(source, target)
