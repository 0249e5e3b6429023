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
from qq.sandbox.base import Overlay, View
from qq.sandbox.context import SandboxContext
from qq.verify import checkouts, installs, services
from qq.verify.commands import Place, Shell
from qq.verify.installs import Installed

_NOTE = "qq-setup.json"


class Note(files.Record):
    # Settled before its first delegate, since an agent finds its session again by that path.
    at_fixed_path: bool = False
    left_out: list[str] = []  # the packages that its first work order did not call for
    done: str = ""  # a digest of the commands that passed
    copied: list[bytes] = []  # what an unfinished setup began to copy from the install
    mounted: list[bytes] = []  # the install's folders that are empty here, and show in a sandbox
    services: dict[str, Service] = {}


def note(checkout: Git) -> Note:
    path = checkout.folder / _NOTE
    return files.load(path, Note) if path.exists() else Note()


def save(checkout: Git, changed: Note) -> None:
    if changed != note(checkout):
        files.save(checkout.folder / _NOTE, changed, spare=True)


def give_install(installed: Installed, checkout: Git, shell: Shell, place: Place) -> None:
    """Copies an install to places that are free, but for large folders that can be mounted."""
    context = place.context
    mounted = installed.large if context.can_layer(installed.small_tree) else []
    noted = note(checkout)
    noted.copied = list(map(os.fsencode, installed.outputs))
    noted.mounted = list(map(os.fsencode, mounted))
    save(checkout, noted)
    installs.copy([installed.small_tree] if mounted else installed.trees, shell, place)
    files.private_dir(context.scratch)
    context.folders.install.symlink_to(installed.folder.root)


def is_set_up(repo: Repository, tree: Path) -> bool:
    """Whether a setup has finished, and the cache still has all that it left."""
    kept = folders(repo, tree)
    has_lost_install = kept.install.is_symlink() and not _install_of(repo, kept)
    return kept.record.exists() and not has_lost_install


def forget_setup(repo: Repository, checkout: Git) -> None:
    """Removes what a setup left in the cache, and the empty folders where that was mounted."""
    assert checkout.tree
    files.remove_tree(folders(repo, checkout.tree).root)
    noted = note(checkout)
    for name in noted.mounted:
        path = checkout.tree / os.fsdecode(name)
        if paths.real(path) == path:
            with suppress(OSError):  # it is gone, or the operator has filled it
                path.rmdir()
    noted.mounted = []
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


def view_of(context: SandboxContext, checkout: Git) -> View:
    """Returns how a writer sees the worktree and its install. What it changes there is its own."""
    view = View(context.tree, seen_at(context, checkout))
    kept = folders(context.repo, context.tree)
    installed = _install_of(context.repo, kept)
    if not installed:
        return view
    overlays = []
    for name in map(os.fsdecode, note(checkout).mounted):
        own = kept.part(digest_of_path(Path(name)))
        overlays.append(Overlay(context.tree / name, (installed.large_tree / name,), own))
    return replace(view, homes=(installed.folder.home,), overlays=tuple(overlays))


def _install_of(repo: Repository, kept: Scratch) -> Installed | None:
    return installs.kept_in(Scratch(paths.real(kept.install)), repo)


def _thrown_away(overlay: Overlay, scratch: Scratch) -> Overlay:
    """Returns `overlay` as a writer left it, with further writes going to `scratch`."""
    lower = (*overlay.lower, files.private_dir(overlay.writes.tree_layer))
    return Overlay(overlay.folder, lower, scratch.part(overlay.writes.root.name))


def for_delegate(context: SandboxContext, checkout: Git) -> SandboxContext:
    """Returns `context` with the path, home and services that the worktree was set up with.

    A read-only one gets a layer to write in and throw away, since test runners write caches.
    """
    view = view_of(context, checkout)
    home = folders(context.repo, context.tree).home
    if home.is_dir():
        view = replace(view, homes=(*view.homes, home))
    if not context.writable:
        view = replace(
            view,
            throwaway=context.can_layer(context.tree),
            overlays=tuple(_thrown_away(each, context.folders) for each in view.overlays),
        )
    declared = note(checkout).services if context.has_namespaces else {}
    return replace(context, view=view, launcher=services.launcher(declared, required=False))
