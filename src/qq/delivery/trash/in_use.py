"""Why a worktree must stay: someone is using it, or it holds something that git has not."""

import os
from functools import cached_property
from pathlib import Path

from qq.core import paths
from qq.core.git import Git, worktrees
from qq.core.git.repository import Repository
from qq.core.text import listing
from qq.delivery.trash import ignored_files

_UNFINISHED = (
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "BISECT_START",
    "rebase-merge",
    "rebase-apply",
)
_LASTING_REFS = ("refs/heads", "refs/remotes", "refs/tags")
_DRIVES = ("/Volumes", "/media", "/mnt", "/net")


class Inspection:
    """Examines worktrees. Processes and checkouts are listed once, at the first question."""

    def __init__(self, repo: Repository) -> None:
        self.repo = repo

    @cached_property
    def _users(self) -> dict[Path, str]:
        """For each folder in which a process runs or has a file open, one such process."""
        import psutil

        found: dict[Path, str] = {}
        for process in psutil.process_iter(["name", "cwd", "exe", "open_files"]):
            info = process.info
            opened = [file.path for file in info["open_files"] or ()]
            for path in map(Path, filter(None, (info["cwd"], info["exe"], *opened))):
                for folder in (path, *path.parents):
                    found.setdefault(folder, f"{info['name']} (process {process.pid})")
        return found

    @cached_property
    def _checkout_inside(self) -> dict[Path, Path]:
        """For each folder that has a checkout somewhere below it, one such checkout."""
        found: dict[Path, Path] = {}
        for root in self.repo.checkout_roots():
            found |= dict.fromkeys(root.parents, root)
        return found

    def user(self, checkout: Git) -> str | None:
        """Returns who is using a worktree, if anyone.

        A terminal pane is seen through its shell, and a read-only run through its agent.
        """
        assert checkout.tree
        if worktrees.has_writer(checkout):
            return "a live run"
        return self._users.get(paths.real(checkout.tree))

    def obstacle(self, checkout: Git) -> str | None:
        """What forbids removing a linked worktree (or its record, if the folder is gone)."""
        repo = self.repo
        tree = checkout.tree
        assert tree
        if tree == repo.primary:
            return "it is the primary checkout"
        if (checkout.folder / "locked").exists():
            return "it is locked"
        if user := self.user(checkout):
            return f"it is in use by {user}"
        if any((checkout.folder / name).exists() for name in _UNFINISHED):
            return "a merge, rebase or bisection is unfinished in it"
        holders = ("for-each-ref", "--count=1", "--contains=HEAD", *_LASTING_REFS)
        if not branches_of(checkout) and not Git(checkout.folder).text(*holders):
            return "only its detached HEAD holds its commit"
        if unshared := _submodule_with_own_commits(repo, checkout):
            return f"its submodule {unshared} has commits that are nowhere else"
        if not os.path.lexists(tree):
            return _why_record_stays(repo, checkout)
        if tree in self._checkout_inside:
            return f"it contains the checkout {self._checkout_inside[tree]}"
        return _unsaved_work(checkout)


def branches_of(checkout: Git) -> set[str]:
    """The branch that is checked out, and one that a rebase or bisection will return to."""
    notes = ("HEAD", "rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")
    names: set[str | None] = set()
    for note in notes:
        path = checkout.folder / note
        if not path.is_file():
            continue
        text = os.fsdecode(path.read_bytes()).removesuffix("\n").removeprefix("ref: ")
        if text == "refs/heads/.invalid":  # the refs are in a reftable, which only git can read
            names.add(Git(checkout.folder).branch())
        elif text.startswith("refs/heads/") or path.name == "BISECT_START":
            names.add(text.removeprefix("refs/heads/"))
    return set(filter(None, names))


def _why_record_stays(repo: Repository, checkout: Git) -> str | None:
    """Returns why the record of a worktree whose folder is missing must stay, if it must."""
    assert checkout.tree
    parent = checkout.tree.parent
    ours = parent.is_relative_to(repo.state.root) or parent.is_relative_to(repo.primary)
    # An unmounted drive leaves an empty mount point, or nothing.
    if not ours and (str(parent) in _DRIVES or not parent.is_dir() or not os.listdir(parent)):
        return "it may be on a drive that is not mounted (if not, run `git worktree prune`)"
    if Git(checkout.folder).text("diff-index", "--cached", "--name-only", "HEAD", "--"):
        return "its folder is gone, but its index holds staged changes"
    return None


def _unsaved_work(checkout: Git) -> str | None:
    """Returns what a worktree's folder holds that git does not, if anything."""
    assert checkout.tree
    if not _points_back(checkout):
        return "its folder no longer belongs to this repository"
    modules = checkout.submodules()
    known = {module.tree for module in modules}
    for part in (checkout, *modules):
        assert part.tree
        within = part.tree.relative_to(checkout.tree)
        if dirty := part.dirty_files():
            names = [str(within / path) for path in dirty]
            return f"it has uncommitted changes: {listing(names, 3)}"
        for entry in part.fields("ls-files", "-z", "-v", "--stage"):
            details, _, name = entry.partition("\t")
            tag, mode, *_ = details.split()
            if tag != "H" and os.path.lexists(part.tree / name):
                return f"git is told to overlook changes to {within / name}"
            nested = mode == "160000" and (part.tree / name / ".git").exists()
            if nested and part.tree / name not in known:
                return f"{within / name} is a repository of its own"
        if clone := ignored_files.repository_among(ignored_files.made_by_hand(part)):
            return f"{clone.relative_to(checkout.tree)} is a repository of its own"
    return None


def _points_back(checkout: Git) -> bool:
    """True if the worktree's `.git` file names the record that names the worktree."""
    assert checkout.tree
    pointer = checkout.tree / ".git"
    if not pointer.is_file():
        return False
    named = os.fsdecode(pointer.read_bytes()).removeprefix("gitdir: ").removesuffix("\n")
    return paths.real(checkout.tree / named) == checkout.folder


def _submodule_with_own_commits(repo: Repository, checkout: Git) -> Path | None:
    """Returns a submodule with commits that neither its remote nor the primary checkout has.

    A worktree's submodules keep their objects in its record, and would go with it.
    """
    for folder in checkout.module_folders():
        module = Git(folder, folder)  # the work tree that its config names may be gone
        unpushed = module.text("rev-list", "--all", "--not", "--remotes", "--tags")
        if not unpushed:
            continue
        name = folder.relative_to(checkout.folder)
        twin = Git(repo.common / name, repo.common)
        query = ("rev-list", "--no-walk", "--quiet", "--stdin")
        if twin.run(*query, stdin=unpushed.encode(), check=False).returncode:
            return name.relative_to("modules")
    return None
