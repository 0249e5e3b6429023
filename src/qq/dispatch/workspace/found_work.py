"""Uncommitted work that a writer finds in its worktree: saved first, and not its to answer for."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from qq.core import files
from qq.core.git import Git
from qq.dispatch.record import Run

# What tools make and can make again.
_REBUILT = ("__pycache__", "node_modules", ".egg-info", ".coverage", ".DS_Store")
_REBUILT_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")


def shown(path: str) -> str:
    # A file name need not be UTF-8, but a record must be.
    return os.fsencode(path).decode(errors="replace")


def is_dropping(path: str) -> bool:
    """What running the tests leaves behind in a repository that has no ignore file."""
    return any(part.endswith(_REBUILT) for part in Path(path).parts)


def dirty(checkout: Git) -> list[tuple[Git, str, list[str]]]:
    """The checkout and each submodule, with its place in the checkout and its dirty paths."""
    assert checkout.tree
    return [
        (git, os.path.relpath(git.tree, checkout.tree), git.dirty_files(refresh=True))
        for git in (checkout, *checkout.submodules())
        if git.tree
    ]


def joined(place: str, path: str) -> str:
    return shown(path if place == "." else f"{place}/{path}")


def fingerprint(path: Path) -> str:
    if not files.is_plain(path):
        return "no plain file"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def save_edits(checkout: Git, run: Run) -> None:
    """As commits, which even the delegate's `git reset --hard` cannot take."""
    for git, place, paths in dirty(checkout):
        if not paths:
            continue
        saved = git.snapshot(paths, f"Uncommitted edits found by run {run.run_id}")
        git.run("update-ref", f"refs/qq/runs/{run.run_id}/found-{run.progress.turns}", saved)
        for name in (joined(place, path) for path in paths):
            if name not in run.measured.uncommitted:  # else it is what the delegate left last time
                run.measured.found_dirty[name] = fingerprint(Path(run.asked.worktree, name))


def left_by_delegate(run: Run) -> list[str]:
    tree = Path(run.asked.worktree)
    return [
        path
        for path in run.measured.uncommitted
        if path not in run.measured.found_dirty
        or run.measured.found_dirty[path] != fingerprint(tree / path)
    ]


def save_untracked(checkout: Git, into: Path) -> None:
    """Copies what no commit can hold and `git clean` would take: ignored files, nested clones."""
    assert checkout.tree
    others = ("ls-files", "-z", "--others", "--exclude-standard")
    nested = [path for path in checkout.fields(*others) if path.endswith("/")]
    for path in (*checkout.fields(*others, "--ignored", "--directory"), *nested):
        _keep(checkout.tree / path, into / path)


def _keep(source: Path, target: Path) -> None:
    with suppress(OSError):  # unreadable or gone: no reason to refuse the run
        if source.is_symlink() or is_dropping(source.name) or target.is_file():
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
