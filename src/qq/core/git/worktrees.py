"""Making worktrees, and the lock that keeps each to one writer."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path

from qq.core import files
from qq.core.git import Git, encryption, stale_worktrees
from qq.core.git.repository import Repository


def slug(text: str, longest: int = 40) -> str:
    """Returns words of `text` that are safe in a branch or folder name."""
    words = "-".join(re.findall(r"[a-z0-9]+", text[:400].lower()))
    if len(words) <= longest:
        return words
    whole_words = words[: longest + 1].rsplit("-", 1)[0]
    return whole_words[:longest]


def path_for(repo: Repository, branch: str) -> Path:
    return repo.state.worktrees / branch.removeprefix("qq/").replace("/", "-")


def create(repo: Repository, branch: str, commit: str, copy: Sequence[str]) -> Git:
    """Checks out a new branch, at the operator's own `commit`, in qq's state folder.

    Called again after an interruption, it finishes the job.
    """
    checkout = _add(repo, branch, commit)
    assert checkout.tree
    # Git writes the index last. With one there, the files are whole and may have been edited.
    if not (checkout.folder / "index").exists():
        settings = {"checkout.workers": "0"} | encryption.turned_off(checkout)
        checkout.run("read-tree", "--reset", "-u", "HEAD", filters=True, settings=settings)
    _clone_submodules(repo.checkout_at(repo.primary), checkout)
    copy_ignored(repo, checkout.tree, copy)
    return checkout


def _add(repo: Repository, branch: str, commit: str) -> Git:
    """Adds the worktree with no files, so that others wait on the lock for an instant only."""
    repo.register()
    tree = path_for(repo, branch)
    # Git reads every worktree's record while it adds one, and fails on a half-written one.
    try:
        with files.lock_for_child(repo.state.lock("worktrees")) as held:
            if not (tree / ".git").exists():
                files.private_dir(tree.parent)
                if not repo.git.resolve(f"refs/heads/{branch}"):
                    repo.git.run("branch", "--no-track", "--", branch, commit)
                flags = ("--quiet", "--no-checkout")
                repo.git.run("worktree", "add", *flags, "--", tree, branch, stdin=held)
            checkout = repo.checkout_at(tree)
    except OSError:
        stale_worktrees.clear(repo.common, repo.state)
        raise
    return checkout


def _clone_submodules(source: Git, target: Git) -> None:
    """Checks out the submodules that `source` has, from its copies and so without a network."""
    assert source.tree and target.tree
    modules = source.folder / "modules"
    for module in source.submodules():
        assert module.tree
        name = module.folder.relative_to(modules)
        path = module.tree.relative_to(source.tree)
        if f"submodule.{name}.url" not in source.config or not (target.tree / path).is_dir():
            continue  # nested deeper, or absent from this commit
        local = {
            f"submodule.{name}.url": str(module.folder),
            f"submodule.{name}.active": "true",
            "protocol.file.allow": "always",
        }
        target.run("submodule", "update", "--checkout", "--", path, filters=True, settings=local)
        clone = Git(target.folder / "modules" / name, target.tree / path)
        clone.run("config", "remote.origin.url", source.config[f"submodule.{name}.url"])
        _clone_submodules(module, clone)


def copy_ignored(repo: Repository, tree: Path, patterns: Sequence[str]) -> None:
    """Copies the files the operator listed, such as `.env`, from the primary checkout."""
    for source in chain.from_iterable(map(repo.primary.glob, patterns)):
        target = tree / source.relative_to(repo.primary)
        # A committed symlink must not redirect the copy.
        if os.path.lexists(target) or os.path.realpath(target) != str(target):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True)
        else:
            shutil.copy2(source, target)


def writer_lock(checkout: Git) -> AbstractContextManager[None]:
    """Returns the lock that a worktree's one writer holds. It refuses rather than waits."""
    busy = f"Another writer is at work in {checkout.tree}. Wait for it, or see `qq runs list`."
    return files.lock(checkout.folder / "qq-writer.lock", busy)


def has_writer(checkout: Git) -> bool:
    return files.is_locked(checkout.folder / "qq-writer.lock")
