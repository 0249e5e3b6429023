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
    copied: list[bytes] = []  # the install's outputs, noted before they are copied
    mounted: list[bytes] = []  # those of them that are empty here, and show in a sandbox
    services: dict[str, Service] = {}


def note(checkout: Git) -> Note:
    path = checkout.folder / _NOTE
    return files.load(path, Note) if path.exists() else Note()


def save(checkout: Git, changed: Note) -> None:
    if changed != note(checkout):
        files.save(checkout.folder / _NOTE, changed, spare=True)


def give_install(
    installed: Installed | None, checkout: Git, noted: Note, shell: Shell, place: Place
) -> bool:
    """Copies an install, less what can be mounted. Returns False if none fits the worktree."""
    context = place.context
    # What came with mounts that are lost could pass for a whole install, and so is replaced.
    leftovers = set(map(os.fsdecode, noted.copied)) if noted.mounted else set()
    noted.mounted = []
    if not (installed and installed.fits(context.tree, replacing=leftovers)):
        save(checkout, noted)
        return False
    noted.copied = list(map(os.fsencode, installed.outputs))
    if context.can_layer(installed.small_tree):
        noted.mounted = list(map(os.fsencode, installed.large))
    save(checkout, noted)
    installs.copy([installed.small_tree] if noted.mounted else installed.trees, shell, place)
    context.folders.install.symlink_to(installed.folder.root)
    return True


def is_set_up(context: SandboxContext, checkout: Git) -> bool:
    """Whether a setup has finished, and all that it left can still be shown."""
    kept = folders(context.repo, context.tree)
    if not kept.record.exists():
        return False
    if not (kept.install.is_symlink() or note(checkout).mounted):
        return True
    overlays = view_of(context, checkout).overlays
    return bool(_install_of(context.repo, kept)) and all(each.has_place for each in overlays)


def forget_setup(repo: Repository, tree: Path, noted: Note) -> None:
    """Removes what a setup left in the cache, and the empty folders where that was mounted."""
    kept = folders(repo, tree)
    files.remove(kept.record)
    files.remove_tree(kept.root)
    for name in noted.mounted:
        path = tree / os.fsdecode(name)
        if paths.real(path) == path:
            with suppress(OSError):  # it is gone, or the operator has filled it
                path.rmdir()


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


def _for_reader(overlay: Overlay, reader: Path) -> Overlay:
    """Returns `overlay` as a writer left it, under a layer that only `reader` ever sees."""
    lower = (*overlay.lower, files.private_dir(overlay.writes.tree_layer))
    return Overlay(overlay.folder, lower, overlay.writes.part(digest_of_path(reader)))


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
            overlays=tuple(_for_reader(each, context.scratch) for each in view.overlays),
        )
    declared = note(checkout).services if context.has_namespaces else {}
    return replace(context, view=view, launcher=services.launcher(declared, required=False))
