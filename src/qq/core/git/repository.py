"""A repository: its checkouts, its default branch, and where qq keeps its state."""

import hashlib
import itertools
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from qq.core import files, git, layout, paths, process, programs
from qq.core.errors import QQError
from qq.core.git import Git, stale_worktrees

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


def _registration(name: str) -> Registration | None:
    path = layout.repository(name).registration
    return files.load(path, Registration) if os.path.exists(path) else None


def _mark(common: Path) -> str:
    with suppress(OSError):
        name = os.fsdecode((common / _MARK).read_bytes())
        return name if re.fullmatch(r"[^/\0]+-[0-9a-f]{12}", name) else ""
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
        """The primary checkout; for a bare repository, its own folder."""
        if self.common.name == ".git":
            return self.common.parent
        return paths.real(self.common / self.git.config.get("core.worktree", ""))

    @property
    def name(self) -> str:
        return self.primary.name.removesuffix(".git") or "repository"

    @cached_property
    def _state_name(self) -> str:
        """The one in its mark, or else one made from its path that no other repository has."""
        if (marked := _mark(self.common)) and self._may_use(marked):
            return marked
        seeds = (f"{self.common}{number or ''}" for number in itertools.count())
        return next(filter(self._may_use, (f"{self.name}-{digest(seed)}" for seed in seeds)))

    def _may_use(self, name: str) -> bool:
        if not (known := _registration(name)):
            return True
        was = Path(known.common)
        if _mark(self.common) != name:
            return was == self.common and not (known.inode and was.exists())
        now = self.common.stat()
        if (now.st_dev, now.st_ino) == (known.device, known.inode):  # at most, it was renamed
            return True
        # A move to another drive is a copy whose original is gone.
        return was.samefile(self.common) if _mark(was) == name else now.st_dev != known.device

    @property
    def id(self) -> str:
        return self._state_name[-12:]

    @property
    def state(self) -> layout.RepositoryState:
        return layout.repository(self._state_name)

    def list_by_path(self) -> None:
        """Enough for `known` to find it, and writes nothing in the repository."""
        if not _registration(self._state_name):
            files.save(self.state.registration, Registration(str(self.common)), spare=True)

    def register(self) -> None:
        """Ties the repository and its state to each other, afresh if it has moved."""
        name, folder = self._state_name, self.common.stat()
        current = Registration(str(self.common), folder.st_dev, folder.st_ino)
        if _registration(name) == current:
            return
        with files.lock(self.state.lock("repository")):
            if (known := _registration(name)) and known.common != current.common:
                was = Path(known.common)
                if was.is_dir() and paths.real(was) == was and was.samefile(self.common):
                    return  # a second mount of it, which may go away again
                from qq.core.git import relocation

                relocation.follow(self, was)
            try:
                if _mark(self.common) != name:  # other accounts, such as root, go by it too
                    files.write_atomic(self.common / _MARK, name, 0o644, durable=True)
            except OSError:  # a repository that cannot be written is known by its path alone
                current = Registration(current.common)
            files.save(self.state.registration, current, spare=True)

    def linked(self) -> list[Git]:
        """The linked worktrees on record, present on disk or not."""
        found = []
        for record in sorted(self.common.glob("worktrees/*/gitdir")):
            pointer = record.parent / os.fsdecode(record.read_bytes()).removesuffix("\n")
            found.append(Git(record.parent, Path(os.path.normpath(pointer)).parent))
        return found

    def checkout_roots(self) -> list[Path]:
        """Folders that between them hold every checkout."""
        own = self.state.worktrees
        others = [c.tree for c in self.linked() if c.tree and c.tree.parent != own]
        return [self.primary, own, *others]

    def checkout_at(self, tree: Path) -> Git:
        if tree == self.primary:
            return Git(self.common, tree)
        for checkout in self.linked():
            if checkout.tree == tree and tree.is_dir():
                return checkout
        raise QQError(f"{tree} is no longer a worktree of {self.primary}.")

    @cached_property
    def remote(self) -> str | None:
        urls = [key for key in self.git.config if key.startswith("remote.") and key[-4:] == ".url"]
        names = [key.removeprefix("remote.").removesuffix(".url") for key in urls]
        return "origin" if "origin" in names else next(iter(names), None)

    @cached_property
    def default_branch(self) -> str:
        """The remote's own word; else a usual name that exists; else the first one worked on."""
        tracking = f"refs/remotes/{self.remote}/"
        if self.remote:
            named = self.git.run("symbolic-ref", "-q", f"{tracking}HEAD", check=False).stdout
            if named and self.git.resolve(f"{tracking}HEAD"):
                return os.fsdecode(named).strip().removeprefix(tracking)
        current = self.git.branch()
        usual = [*_USUAL_DEFAULTS, self.git.config.get("init.defaultbranch", "develop")]
        usual.sort(key=lambda name: name != current)
        candidates = [(at + name, name) for at in (tracking, "refs/heads/") for name in usual]
        existing = self.git.refs(*(ref for ref, _ in candidates))
        found = next((name for ref, name in candidates if ref in existing), None)
        if found := found or self._first_branch() or current:
            return found
        raise QQError("Cannot tell the default branch. Check it out in the primary checkout.")

    def _first_branch(self) -> str | None:
        """The earliest that the primary checkout was on, of the branches that still exist."""
        moves = os.fsdecode(self.git.run("reflog", "--format=%gs", "HEAD", check=False).stdout)
        left = re.findall(r"^checkout: moving from (\S+) to ", moves, re.M)
        existing = self.git.refs("refs/heads")
        return next((name for name in reversed(left) if f"refs/heads/{name}" in existing), None)

    def fetch(self, *also: str) -> None:
        """Updates the remote's copy of the default branch, and of the patterns in `also`."""
        if not self.remote:
            return
        # As a pattern, a branch that the remote does not have yet is no error.
        patterns = [f"{name}*" for name in (self.default_branch, *also)]
        specs = [f"+refs/heads/{p}:refs/remotes/{self.remote}/{p}" for p in patterns]
        flags = ("--quiet", "--no-tags", "--prune", "--no-prune-tags", "--no-write-fetch-head")
        # Two fetches of one ref would trip over each other's lock.
        with files.lock(self.state.lock("fetch")):
            self.remote_git.run("fetch", *flags, "--", self.remote, *specs, timeout=300)

    @property
    def remote_git(self) -> Git:
        """For talking to the remote, from the primary checkout: a relative URL starts there."""
        return self.git if self.primary == self.common else Git(self.common, self.primary)

    def remote_tip(self, branch: str) -> str | None:
        """As last fetched."""
        return self.git.resolve(f"refs/remotes/{self.remote}/{branch}") if self.remote else None

    def fork_point(self, commit: str) -> str:
        """Where `commit` left the default branch."""
        tips = filter(None, (self.default_tip(), self.remote_tip(self.default_branch)))
        found = self.git.run("merge-base", "--", commit, *tips, check=False).stdout
        return found.decode().strip() or self.default_tip()

    def default_tip(self) -> str:
        """The local default branch, or the remote's copy when that is further ahead."""
        names = [f"refs/{at}/{self.default_branch}" for at in ("heads", f"remotes/{self.remote}")]
        refs = self.git.refs(*names)
        local, remote = (refs.get(name) for name in names)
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
    common, folder, tree = (paths.real(p) for p in os.fsdecode(found.stdout)[:-1].split("\n"))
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
    """The current folder's, if any. Until this is called, `known` misses one moved here."""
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
