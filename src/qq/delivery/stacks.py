"""The base of a stacked Change: one commit that holds all of its parents' reviewed work.

A base only ever grows, so the Change takes each new one in by a merge, and no push is forced.
"""

from contextlib import suppress

from qq.core import conventions
from qq.core.errors import Outcome, QQError
from qq.core.git import Git
from qq.core.git.repository import Repository, base_ref
from qq.core.text import listing
from qq.delivery import changes, merge_state, target
from qq.delivery.facts import Parent, Stacked
from qq.forges import transport
from qq.forges.base import Forge

JOINS = "qq/base/"  # the branches that hold the merge of several parents


def ask_about(repo: Repository, task_ids: list[str], forge: Forge | None) -> None:
    """Brings what qq knows of these parents up to date."""
    found = [change for id in task_ids if (change := changes.find(repo, id))]
    if not (forge and found):
        return
    for change in found:
        if merge_state.ask_forge(change, forge) is not change:
            with suppress(changes.Taken), changes.lock(repo, change.task):  # else that qq asks
                merge_state.refreshed(repo, changes.get(repo, change.task), forge)
    # Last, so that the default branch holds each merge that the forge has reported.
    transport.fetch(repo, *(change.branch for change in found))


def build(
    repo: Repository,
    branch: str,
    parents: tuple[Parent, ...],
    *,
    default_tip: str,
    earlier: Stacked | None,
) -> Stacked:
    """Returns what `branch` should stand on, now that its parents are as given."""
    git = repo.git
    onto, name = _meeting_point(repo, branch, parents, default_tip)
    if not earlier or git.is_ancestor(earlier.base, onto):
        return Stacked(parents, base=onto, target=name)
    if any(_was_rewritten(git, *pair) for pair in zip(earlier.parents, parents, strict=True)):
        dropped = git.text("rev-list", earlier.base, f"^{onto}", "--").split()
        return Stacked(parents, base=onto, target=name, dropped=tuple(dropped))
    # After a squash or rebase, git cannot tell that `onto` has superseded the earlier base. A
    # plain merge would find false conflicts, and bring back files that the Change deletes.
    subject = f"Record that {onto[:12]} supersedes {earlier.base[:12]}"
    base = commit(repo, f"{onto}^{{tree}}", onto, earlier.base, subject=subject)
    return Stacked(parents, base=base, target=name)


def _meeting_point(
    repo: Repository, branch: str, parents: tuple[Parent, ...], default_tip: str
) -> tuple[str, str | None]:
    """Returns a commit with every parent's work, and its branch, unless that is the default."""
    branches = {parent.commit: parent.branch for parent in parents if not parent.merged}
    if not branches:
        return default_tip, None
    wanted = list(branches)
    if any(parent.merged for parent in parents):
        wanted.append(default_tip)
    joined, *others = repo.git.text("merge-base", "--independent", *wanted).split()
    for other in others:
        merged = merge(repo, joined, other, subject=f"Join what {branch} builds on")
        if not merged:
            names = listing(parent.task for parent in parents)
            why = f"It builds on {names}, which conflict. Merge one, and deliver the others again."
            raise QQError(why, Outcome.BLOCKED)
        joined = merged
    return joined, branches.get(joined) or f"{JOINS}{branch.removeprefix('qq/')}-{joined[:8]}"


def _was_rewritten(git: Git, before: Parent, now: Parent) -> bool:
    if before.merged or git.is_ancestor(before.commit, now.commit):
        return False
    return not (now.merged and git.is_ancestor(now.commit, before.commit))


def merge(repo: Repository, one: str, other: str, *, subject: str) -> str | None:
    """Returns the commit that merges two others. None for a conflict."""
    tree = target.merged_tree(repo.git, one, other)
    return tree and commit(repo, tree, one, other, subject=subject)


def commit(repo: Repository, tree: str, *parents: str, subject: str) -> str:
    """Returns a commit that is to be pushed, and so keeps to the repository's conventions."""
    flags = [f"-p{parent}" for parent in parents]
    message = conventions.own_message(repo, repo.git, subject, parent=parents[0])
    return conventions.commit_tree(repo, repo.git, tree, *flags, message=message)


def mark(git: Git, branch: str, stack: Stacked | None) -> None:
    """Keeps the base from git's garbage collection, and tells `fork_point` of it."""
    if stack:
        git.run("update-ref", base_ref(branch), stack.base)
    elif git.resolve(base_ref(branch)):
        git.run("update-ref", "-d", base_ref(branch))
