"""A repository: its checkouts, its remotes, and the tips that work starts from."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from qq.core import files, git, layout, paths, process, programs
from qq.core.errors import QQError
from qq.core.git import Git, default_branch, registration, stale_worktrees


def base_ref(branch: str) -> str:
    """Returns the ref that holds what a stacked branch stands on."""
    return f"refs/qq/stacked/{branch}"


@dataclass(frozen=True)
class Repository:
    common: Path  # the git folder that all worktrees share

    @cached_property
    def git(self) -> Git:
        """For refs and objects. Work on files goes through a checkout's own `Git`."""
        return Git(self.common)

    @cached_property
    def primary(self) -> Path:
        """The primary checkout.

        For a bare repository it is the default branch's worktree or, with none, the git folder.
        """
        if not self.is_bare:
            return self._folder
        for checkout in self.linked():
            if checkout.tree and checkout.tree.is_dir() and self._is_on_default_branch(checkout):
                return checkout.tree
        return self.common

    def _is_on_default_branch(self, checkout: Git) -> bool:
        assert checkout.tree
        if checkout.tree.is_relative_to(layout.repositories()):
            return False  # a delegate has written in it
        return Git(checkout.folder).branch() == self.default_branch

    def require_primary(self) -> Path:
        """Returns the primary checkout, to write in. Refuses where there is none."""
        if self.primary == self.common:
            raise QQError(
                f"This bare repository has no worktree on {self.default_branch}, where qq keeps "
                f"its files. Make one with `git worktree add PATH {self.default_branch}`."
            )
        return self.primary

    @cached_property
    def is_bare(self) -> bool:
        return not (self.common / "index").exists() and self.git.config.get("core.bare") == "true"

    @cached_property
    def _folder(self) -> Path:
        """The folder that git takes for the repository's own."""
        if self.common.name == ".git":
            return self.common.parent
        return paths.real(self.common / self.git.config.get("core.worktree", ""))

    def is_at(self, path: Path) -> bool:
        """Whether `path` names this repository. Any worktree of a bare one does."""
        with suppress(OSError):  # a Mac takes a name in any letter case
            if path == self._folder or path.samefile(self._folder):
                return True
        return self.is_bare and path in [self.common, *(other.tree for other in self.linked())]

    @property
    def name(self) -> str:
        folder = self.common.parent if self.common.name == ".bare" else self._folder
        return folder.name.removesuffix(".git") or "repository"

    @property
    def id(self) -> str:
        return self.state.name[-12:]

    @cached_property
    def state(self) -> layout.RepositoryState:
        marked = registration.marked_state(self.common)
        return marked or registration.state_by_path(self.common, self._folder)

    def list_by_path(self) -> None:
        """Lets `known` find the repository, without writing anything in it."""
        registration.list_by_path(self.common, self.state)

    def register(self) -> None:
        """Ties the repository and its state to each other, afresh if it has moved."""
        registration.register(self.common, self.state)

    def linked(self) -> list[Git]:
        """Returns the linked worktrees on record, present on disk or not."""
        return self.git.linked()

    def checkouts(self) -> list[Git]:
        """Returns the primary checkout, then the linked worktrees."""
        return list(dict.fromkeys([self.checkout_at(self.primary), *self.linked()]))

    def checkout_roots(self) -> list[Path]:
        """Returns folders that between them hold every checkout."""
        own = self.state.worktrees
        roots = [self.primary, own]
        for checkout in self.linked():
            if checkout.tree and checkout.tree.parent != own:
                roots.append(checkout.tree)
        return roots

    def checkout_at(self, tree: Path) -> Git:
        if tree == (self.common if self.is_bare else self._folder):
            return Git(self.common, tree)
        for checkout in self.linked():
            if checkout.tree == tree and tree.is_dir():
                return checkout
        raise QQError(f"{tree} is no longer a worktree of {self.primary}.")

    @cached_property
    def remote(self) -> str | None:
        """The remote to work with: `origin`, or else the first one configured."""
        names = []
        for key in self.git.config:
            if key.startswith("remote.") and key.endswith(".url"):
                names.append(key.removeprefix("remote.").removesuffix(".url"))
        if "origin" in names:
            return "origin"
        return next(iter(names), None)

    @cached_property
    def upstream(self) -> str | None:
        """The remote that has the default branch and takes pull requests: in a fork, its parent."""
        named = self.git.config.get("qq.upstream")
        if named and f"remote.{named}.url" not in self.git.config:
            raise QQError(
                f"git's qq.upstream is {named}, which is not a remote. Add it, or unset it."
            )
        return named or self.remote

    @property
    def is_fork(self) -> bool:
        return self.upstream != self.remote

    def tracking_name(self, branch: str) -> str:
        """Returns the name of the remote's copy of `branch`, such as origin/main."""
        is_upstreams = self.is_fork and branch == self.default_branch
        return f"{self.upstream if is_upstreams else self.remote}/{branch}"

    @cached_property
    def default_branch(self) -> str:
        return default_branch.find(self.git, self.upstream)

    @property
    def remote_git(self) -> Git:
        """Git for talking to the remote: in the primary checkout, where a relative URL starts."""
        if self.primary == self.common:
            return self.git
        return self.checkout_at(self.primary)

    def remote_tip(self, branch: str) -> str | None:
        """Returns the remote's tip of `branch`, as last fetched."""
        if not self.remote:
            return None
        return self.git.resolve(f"refs/remotes/{self.tracking_name(branch)}")

    def fork_point(self, commit: str, branch: str | None = None) -> str:
        """Where `commit` left the default branch or, if `branch` is stacked, its base."""
        fork = self._default_fork_point(commit)
        stacked = self.git.merge_base(commit, base_ref(branch)) if branch else None
        return stacked if stacked and self.git.is_ancestor(fork, stacked) else fork

    def _default_fork_point(self, commit: str) -> str:
        tips = filter(None, (self.default_tip(), self.remote_tip(self.default_branch)))
        return self.git.merge_base(commit, *tips) or self.default_tip()

    def default_tip(self) -> str:
        """The local default branch, or the remote's copy when that is further ahead."""
        local_ref = f"refs/heads/{self.default_branch}"
        remote_ref = f"refs/remotes/{self.upstream}/{self.default_branch}"
        refs = self.git.refs(local_ref, remote_ref)
        local = refs.get(local_ref)
        remote = refs.get(remote_ref)
        if remote and (not local or self.git.is_ancestor(local, remote)):
            return remote
        if not local:
            raise QQError(f"{self.default_branch} has no commits yet. Make a first commit.")
        return local


def locate(start: Path | None = None) -> tuple[Repository, Git]:
    """The repository around `start` (by default the current folder), and that checkout."""
    start = start or Path.cwd()
    query = ["--path-format=absolute", "--git-common-dir", "--git-dir", "--show-toplevel"]
    command: process.Argv = [programs.require("git"), "rev-parse", *query]
    found = process.run(command, cwd=start, env=git.environment({}), check=False)
    if b"not a git repository" in found.stderr:
        raise QQError(f"{start} is not in a git repository. Run qq inside one.")
    if found.returncode:
        raise QQError(f"{start} is not a usable checkout: {os.fsdecode(found.stderr).strip()}")
    common, folder, tree = map(paths.real, os.fsdecode(found.stdout)[:-1].split("\n"))
    repo = Repository(common)
    # A delegate can leave a nested repository, with a config of its own, anywhere in its tree.
    if common.is_relative_to(layout.repositories()):
        raise QQError(f"{tree} is a repository inside a delegate's worktree. Run qq outside it.")
    if registration.is_in_use(repo.state):
        repo.register()
    stale_worktrees.clear(common, repo.state)
    return repo, Git(folder, tree)


def here() -> Repository | None:
    """Returns the current folder's repository, if any. Only then does `known` see a move here."""
    with suppress(QQError):
        return locate()[0]
    return None


def known() -> list[Repository]:
    """Every repository that qq has state for and that still exists."""
    found = []
    for state in layout.every_repository():
        repo = registered(state)
        if repo.common.is_dir() and repo.state == state:
            found.append(repo)
    return found


def registered(state: layout.RepositoryState) -> Repository:
    """The repository that a state folder belongs to, where it was last seen."""
    return Repository(Path(files.load(state.registration, registration.Registration).common))
