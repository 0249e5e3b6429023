"""A Change beside its target: how that has moved, what it has lost, and the merge of the two."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from pathlib import PurePosixPath
from typing import NamedTuple

from qq import tasks
from qq.core import config
from qq.core.git import Git, split_nul
from qq.core.git.repository import Repository
from qq.delivery.change import Change
from qq.delivery.facts import Checked, Stacked, TargetSeen
from qq.delivery.observed import Move
from qq.verify import packages


@lru_cache(maxsize=1024)
def changed_since_fork(git: Git, other: str, tip: str) -> frozenset[str]:
    """Returns the paths that `tip` has changed since it parted from `other`."""
    fork = git.merge_base(other, tip)
    return frozenset(git.changed_files(fork or other, tip))


class Edits:
    """The paths that one side of a merge changes."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = set(paths)
        self._with_folders = set(self.paths)
        for path in self.paths:
            self._with_folders.update(map(str, PurePosixPath(path).parents))

    def overlap(self, other: "Edits") -> set[str]:
        """Returns the paths that both change. One side's file may be the other's folder."""
        return (self.paths & other._with_folders) | (other.paths & self._with_folders)


@lru_cache(maxsize=1024)
def move(repo: Repository, head: str, *, old: str, new: str, gate_digest: str) -> Move:
    """Whether the target's move from `old` to `new` can change how `head` merges or checks.

    `gate_digest` is there so that an answer is not remembered past the gate that it rested on.
    """
    if old == new:
        return "none"
    if not repo.git.resolve(f"{old}^{{commit}}"):
        return "matters"
    ours = changed_since_fork(repo.git, new, head)
    theirs = repo.git.changed_files(old, new)
    if Edits(ours).overlap(Edits(theirs)):
        return "matters"
    source = tasks.source(repo)
    their_work = source.without_bookkeeping(theirs)
    if not their_work:
        return "harmless"
    gate = config.gate(repo)
    our_checks = packages.checks(gate, source.without_bookkeeping(ours))
    shared = set(our_checks) & set(packages.checks(gate, their_work))
    return "matters" if shared else "harmless"


def purged(
    git: Git, change: Change, head: str, *, tips: set[str], fetched: frozenset[str]
) -> tuple[str, ...]:
    """Returns the commits that `head` took from its target, and that `tips` no longer hold.

    `fetched` is where the remote's copy of the target has stood, whoever fetched it.
    """
    seen = frozenset(fact.commit for fact in change.every(TargetSeen))
    if not change.stack:  # a parent's commits are not lost by being squashed
        seen |= {change.base}
    now = frozenset(tips)
    lost = {*_commits(git, seen, now), *_commits(git, fetched, now)}
    if not lost:
        return ()
    # A merge of the Change that was undone takes nothing away from the Change itself.
    for checked in change.every(Checked):
        theirs = frozenset({change.base, checked.target_tip})
        lost -= set(_commits(git, frozenset({checked.commit}), theirs))
    return tuple(commit for commit in _commits(git, frozenset({head}), now) if commit in lost)


def dropped_by_parents(git: Git, change: Change, head: str) -> tuple[str, ...]:
    """Returns the commits that `head` took from a parent that has since been rewritten."""
    dropped = set(chain.from_iterable(stack.dropped for stack in change.every(Stacked)))
    if not (dropped and change.stack):
        return ()
    own = _commits(git, frozenset({head}), frozenset({change.stack.base}))
    return tuple(commit for commit in own if commit in dropped)


@lru_cache(maxsize=1024)
def _commits(git: Git, of: frozenset[str], without: frozenset[str]) -> tuple[str, ...]:
    """Returns the commits that `of` hold and `without` lack, newest first."""
    if of <= without:
        return ()
    query = ("rev-list", "--topo-order", "--ignore-missing", *of, "--not", *without, "--")
    return tuple(git.text(*query).split())


class Trial(NamedTuple):
    """A merge, made in no work tree."""

    tree: str | None  # None for a conflict, and before git 2.38, which cannot try
    conflicts: list[str]


def try_merge(git: Git, one: str, other: str) -> Trial:
    flags = ("--write-tree", "--name-only", "--no-messages", "-z")
    tried = git.run("merge-tree", *flags, one, other, check=False)
    fields = split_nul(tried.stdout)
    return Trial(None if tried.returncode else fields[0], fields[1:])


def merged_tree(git: Git, one: str, other: str) -> str | None:
    return try_merge(git, one, other).tree


def merged_commit(git: Git, one: str, other: str) -> str | None:
    """Returns a merge that is only for trying things on. None for a conflict."""
    tree = merged_tree(git, one, other)
    if not tree:
        return None
    commit = ("commit-tree", "--no-gpg-sign", "-p", one, "-p", other, "-m", "Try the merge", tree)
    return git.run(*commit, settings=git.identity).stdout.decode().strip()


def as_merged(repo: Repository, head: str, tip: str, gate_digest: str) -> str | None:
    """Returns a commit that checks as the merge of `head` into `tip` would; None if none can."""
    git = repo.git
    fork = git.merge_base(head, tip)
    if fork and move(repo, head, old=fork, new=tip, gate_digest=gate_digest) != "matters":
        return head
    return merged_commit(git, head, tip)
