"""A repository: its checkouts, its default branch, and where qq keeps its state."""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from qq.core import files, git, layout, paths, process, programs
from qq.core.errors import QQError
from qq.core.git import Git, relocation, stale_worktrees

_USUAL_DEFAULTS = ("main", "master", "trunk")
_MARK = "qq-state"  # in the git folder: the name of its state folder


class Registration(files.Record):
    """Lets a command started elsewhere find the repository that a state folder belongs to."""

    common: str
    # Of that folder, once it is marked. A copy has the mark too, but not these.
    device: int = 0
    inode: int = 0


def digest(path: Path | str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:12]


def base_ref(branch: str) -> str:
    """Returns the ref that holds what a stacked branch stands on."""
    return f"refs/qq/stacked/{branch}"


def _registration(name: str) -> Registration | None:
    path = layout.repository(name).registration
    if not os.path.exists(path):
        return None
    return files.load(path, Registration)


def _mark(common: Path) -> str:
    """Returns the name of the state folder that a git folder is marked with, or ""."""
    with suppress(OSError):
        name = os.fsdecode((common / _MARK).read_bytes())
        if re.fullmatch(r"[^/\0]+-[0-9a-f]{12}", name):
            return name
    return ""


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

    @cached_property
    def _state_name(self) -> str:
        """The name in its mark, or else one made from its path that no other repository has."""
        marked = _mark(self.common)
        if marked and self._may_use(marked):
            return marked
        stem = self._folder.name.removesuffix(".git") or "repository"
        name = f"{stem}-{digest(self.common)}"
        number = 0
        while not self._may_use(name):
            number += 1
            name = f"{stem}-{digest(f'{self.common}{number}')}"
        return name

    def _may_use(self, name: str) -> bool:
        """True if the state folder `name` is free, or is this repository's."""
        known = _registration(name)
        if not known:
            return True
        was = Path(known.common)
        if _mark(self.common) != name:
            return was == self.common and not (known.inode and was.exists())
        now = self.common.stat()
        if (now.st_dev, now.st_ino) == (known.device, known.inode):  # at most, it was renamed
            return True
        if _mark(was) == name:
            return was.samefile(self.common)
        # A move to another drive is a copy whose original is gone.
        return now.st_dev != known.device

    @property
    def id(self) -> str:
        return self._state_name[-12:]

    @cached_property
    def state(self) -> layout.RepositoryState:
        return layout.repository(self._state_name)

    def list_by_path(self) -> None:
        """Lets `known` find the repository, without writing anything in it."""
        if not _registration(self._state_name):
            files.save(self.state.registration, Registration(str(self.common)), spare=True)

    def register(self) -> None:
        """Ties the repository and its state to each other, afresh if it has moved."""
        name = self._state_name
        folder = self.common.stat()
        current = Registration(str(self.common), folder.st_dev, folder.st_ino)
        if _registration(name) == current:
            return
        with files.lock(self.state.lock("repository")):
            known = _registration(name)
            if known and known.common != current.common:
                was = Path(known.common)
                if was.is_dir() and paths.real(was) == was and was.samefile(self.common):
                    return  # a second mount of it, which may go away again
                relocation.follow(self.state, was, self.common)
            try:
                if _mark(self.common) != name:  # other accounts, such as root, go by it too
                    files.write_atomic(self.common / _MARK, name, mode=0o644, durable=True)
            except OSError:  # a repository that cannot be written is known by its path alone
                current = Registration(current.common)
            files.save(self.state.registration, current, spare=True)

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
        """The remote's default; else a usual name that exists; else the first one worked on."""
        if named := self._remote_head():
            return named
        current = self.git.branch()
        if found := self._usual_branch(current) or self._first_branch() or current:
            return found
        raise QQError("Cannot tell the default branch. Check it out in the primary checkout.")

    def _remote_head(self) -> str | None:
        """Returns the branch that the remote's HEAD names, as last fetched."""
        if not self.remote:
            return None
        tracking = f"refs/remotes/{self.upstream}/"
        named = self.git.run("symbolic-ref", "-q", f"{tracking}HEAD", check=False).stdout
        if named and self.git.resolve(f"{tracking}HEAD"):
            return os.fsdecode(named).strip().removeprefix(tracking)
        return None

    def _usual_branch(self, current: str | None) -> str | None:
        """Returns a branch with a usual name for a default: the remote's first, then `current`."""
        usual = [*_USUAL_DEFAULTS, self.git.config.get("init.defaultbranch", "develop")]
        usual.sort(key=lambda name: name != current)
        candidates = {}
        for prefix in (f"refs/remotes/{self.upstream}/", "refs/heads/"):
            for name in usual:
                candidates[prefix + name] = name
        existing = self.git.refs(*candidates)
        for ref, name in candidates.items():
            if ref in existing:
                return name
        return None

    def _first_branch(self) -> str | None:
        """Returns the earliest branch that the primary checkout was on and that still exists."""
        moves = os.fsdecode(self.git.run("reflog", "--format=%gs", "HEAD", check=False).stdout)
        left = re.findall(r"^checkout: moving from (\S+) to ", moves, re.M)
        existing = self.git.refs("refs/heads")
        for name in reversed(left):
            if f"refs/heads/{name}" in existing:
                return str(name)
        return None

    def fetch(self, *also: str) -> None:
        """Updates the remote's copy of the default branch, and of the patterns in `also`."""
        if not self.remote:
            return
        wanted = {self.upstream or self.remote: [self.default_branch]}
        for name in also:
            wanted.setdefault(self.remote, []).append(name)
        flags = ("--quiet", "--no-tags", "--prune", "--no-prune-tags", "--no-write-fetch-head")
        # Two fetches of one ref would trip over each other's lock.
        with files.lock(self.state.lock("fetch")):
            for remote, names in wanted.items():
                # As a pattern, a branch that the remote does not have yet is no error.
                specs = [f"+refs/heads/{name}*:refs/remotes/{remote}/{name}*" for name in names]
                self.remote_git.run("fetch", *flags, "--", remote, *specs, timeout=300)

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
        found = self.git.run("merge-base", "--", commit, *tips, check=False).stdout
        return found.decode().strip() or self.default_tip()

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
    known = _registration(repo.state.name)
    work = (repo.state.runs, repo.state.changes, repo.state.trash)
    if known and (known.inode or any(map(Path.exists, work))):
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
    return Repository(Path(files.load(state.registration, Registration).common))
