"""What a worktree keeps from its setup, so that each later delegate there finds the same."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from qq.core import files, paths
from qq.core.config import Service
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.layout import Scratch
from qq.core.text import digest_of_path
from qq.sandbox import package_cache
from qq.sandbox.base import View
from qq.sandbox.context import SandboxContext
from qq.verify import checkouts, services

_NOTE = "qq-setup.json"


class Note(files.Record):
    # Settled before its first delegate, since an agent finds its session again by that path.
    at_fixed_path: bool = False
    left_out: list[str] = []  # the packages that its first work order did not call for
    done: str = ""  # a digest of the commands that passed
    copied: list[bytes] = []  # what an unfinished setup began to copy from the install
    services: dict[str, Service] = {}


def note(checkout: Git) -> Note:
    path = checkout.folder / _NOTE
    return files.load(path, Note) if path.exists() else Note()


def save(checkout: Git, changed: Note) -> None:
    if changed != note(checkout):
        files.save(checkout.folder / _NOTE, changed, spare=True)


def note_copy(checkout: Git, outputs: list[str]) -> None:
    """Records that an install's `outputs` are about to be copied to places that are free."""
    noted = note(checkout)
    noted.copied = list(map(os.fsencode, outputs))
    save(checkout, noted)


def remove_copy(tree: Path, noted: Note) -> None:
    """Removes what a stopped setup had copied, since an install could take half of it for whole."""
    for name in noted.copied:
        path = tree / os.fsdecode(name)
        if paths.real(path.parent) == path.parent:
            files.remove(path)


def folders(repo: Repository, tree: Path) -> Scratch:
    """The scratch folders of a worktree's setup. Its home lasts as long as the worktree."""
    return package_cache.of(repo).worktree(digest_of_path(tree))


def remove_abandoned(repo: Repository) -> None:
    """Removes the homes of worktrees that are gone."""
    found = set(package_cache.of(repo).worktrees.glob("*"))
    for checkout in repo.linked():
        if checkout.tree:
            found.discard(folders(repo, checkout.tree).root)
    for folder in found:
        with suppress(OSError):  # another process may be removing it too
            files.remove_tree(folder)


def seen_at(context: SandboxContext, checkout: Git) -> Path:
    if note(checkout).at_fixed_path and context.has_namespaces:
        return checkouts.fixed_path(context.repo)
    return context.tree


def for_delegate(context: SandboxContext, checkout: Git) -> SandboxContext:
    """Returns `context` with the path, home and services that the worktree was set up with.

    A read-only one gets a layer to write in and throw away, since test runners write caches.
    """
    kept = folders(context.repo, context.tree)
    view = View(
        tree=context.tree,
        seen_at=seen_at(context, checkout),
        throwaway=not context.writable and context.can_layer(context.tree),
        homes=tuple(filter(os.path.isdir, [kept.installed_home, kept.home])),
    )
    declared = note(checkout).services if context.has_namespaces else {}
    return replace(context, view=view, launcher=services.launcher(declared, required=False))
