"""Fresh checkouts of a commit, seen at a path with no dot folder in it."""

import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from qq.core import config, files, paths, process, programs
from qq.core.errors import QQError
from qq.core.git import Git, worktrees
from qq.core.git.repository import Repository
from qq.core.layout import Scratch
from qq.sandbox import private_git
from qq.sandbox.base import View
from qq.sandbox.context import ExtraAccess, SandboxContext
from qq.verify import keeping
from qq.verify.commands import Place, Shell, own_failure
from qq.verify.packages import Check, Step

_TEMPORARY = "qq-checkout-"
# It runs on the host, whose PATH may lead into a worktree.
_REMOVE = '/bin/rm -rf "$1" || { /bin/chmod -R u+rwX "$1"; /bin/rm -rf "$1"; }'
_CHECKOUT = """
git=$1; shift
for tree; do "$git" -C "$tree" -c checkout.workers=0 read-tree --reset -u HEAD || exit; done
"""


class _Module(NamedTuple):
    """A repository or submodule, with its path and commit in a checkout."""

    git: Git
    path: Path
    commit: str


def fixed_path(repo: Repository) -> Path:
    """Where a sandbox with mounts shows a checkout. An install only works at the path it ran at."""
    return Path("/qq-checkout", _undotted_name(repo))


def _undotted_name(repo: Repository) -> str:
    return repo.name.lstrip(".") or "repository"


def create(shell: Shell, like: SandboxContext, source: Git, commit: str) -> Place:
    """Checks `commit` out in the empty `like.tree`, with a git that is confined too."""
    assert source.tree
    repo = like.repo
    tree = files.private_dir(like.tree)
    git = programs.require("git")
    words = ["/bin/sh", "-c", _CHECKOUT, "checkout", str(git)]
    readable = [git]
    for module in _with_submodules(source, commit):
        readable += private_git.create(tree / module.path / ".git", module.git, module.commit)
        words.append(str(module.path))
    seen_at = fixed_path(repo) if like.has_namespaces else tree
    context = replace(like, writable=True, view=View(tree, seen_at), launcher=())
    place = Place(context, ExtraAccess(read=readable), commit, source.tree)
    uncached = replace(context, cache="none", scratch=context.folders.checkout.root)
    step = Step("checkout", Check("git checkout"))
    result = shell.run(replace(place, context=uncached), step, argv=words)
    if not result.passed:
        raise own_failure(f"qq could not check {commit[:12]} out, so no check ran", result)
    worktrees.copy_ignored(repo, tree, config.operator_config().repository(repo).copy)
    return place


@contextmanager
def room(like: SandboxContext, *, wait: bool) -> Iterator[SandboxContext]:
    """Yields a context with an empty tree and scratch folder, which go when the block ends.

    With `wait`, qq does not exit until they are gone.
    """
    repo = like.repo
    scratch = like.folders.gate.part(os.urandom(4).hex())
    files.private_dir(scratch.root)
    try:
        with _tree_for(like, scratch, wait=wait) as tree:
            yield replace(like, tree=tree, scratch=scratch.root)
    finally:
        if wait:
            _discard(scratch.root, repo.state.discarded)
        else:
            _remove_in_background(scratch.root)


@contextmanager
def _tree_for(like: SandboxContext, scratch: Scratch, *, wait: bool) -> Iterator[Path]:
    """Yields the folder for a fresh checkout.

    Without mounts, the checkout itself has to be clear of dot folders such as `~/.local`.
    """
    name = _undotted_name(like.repo)
    tree = scratch.tree(name)
    if like.has_namespaces or not any(part.startswith(".") for part in tree.parts):
        yield tree
        return
    _remove_abandoned()
    temporary = Scratch(paths.real(tempfile.mkdtemp(prefix=_TEMPORARY)))
    with files.lock(temporary.lock):
        try:
            yield temporary.tree(name)
        finally:
            remove = files.remove_tree if wait else _remove_in_background
            remove(temporary.root)


def _discard(folder: Path, bin_folder: Path) -> None:
    """Moves `folder` out of the way, and removes it while the work goes on."""
    moved = folder.rename(files.private_dir(bin_folder) / folder.name)

    def remove() -> None:
        with suppress(OSError, QQError):
            # In Python, each file's removal would wait for the other threads, and hold them up.
            process.run(["/bin/sh", "-c", _REMOVE, "remove", moved])
        keeping.remove_unused(bin_folder)  # what a killed qq left

    threading.Thread(target=remove, daemon=False).start()


def _remove_in_background(folder: Path) -> None:
    """Has a process of its own remove `folder`, and waits only as long as a small one takes."""
    process.run(["/bin/sh", "-c", f"{{ {_REMOVE}; }} >/dev/null 2>&1 &", "remove", folder])
    deadline = time.monotonic() + 0.5
    while folder.exists() and time.monotonic() < deadline:
        time.sleep(0.01)


def _remove_abandoned() -> None:
    """Removes the temporary checkouts that a killed qq left."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_TEMPORARY}*"):
        with suppress(OSError):
            status = folder.lstat()
            ours = status.st_uid == os.getuid() and not folder.is_symlink()
            had_time_to_lock = time.time() - status.st_mtime > 60
            if ours and had_time_to_lock and not files.is_locked(Scratch(folder).lock):
                files.remove_tree(folder)


def _with_submodules(source: Git, commit: str) -> list[_Module]:
    """Each repository in `commit` that is here to borrow from."""
    assert source.tree
    found = [_Module(source, Path(), commit)]
    for submodule in source.submodules():
        assert submodule.tree
        path = submodule.tree.relative_to(source.tree)
        parent = next(module for module in reversed(found) if module.path in path.parents)
        inside = path.relative_to(parent.path)
        match parent.git.text("ls-tree", "--full-tree", parent.commit, "--", inside).split():
            case [_, "commit", pinned, *_]:
                found.append(_Module(submodule, path, pinned))
    return found
