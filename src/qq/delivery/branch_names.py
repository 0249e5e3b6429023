"""Naming a Change's branch, so that it collides with no ref here or on the remote."""

import itertools
from pathlib import PurePosixPath

from qq.core import conventions
from qq.core.errors import Outcome
from qq.core.git import worktrees
from qq.core.git.repository import Repository
from qq.delivery import changes
from qq.forges import transport
from qq.forges.base import Forge, PullRequest
from qq.tasks.base import Task


def to_fetch(repo: Repository, task_id: str) -> list[str]:
    """Returns how the Task's branches start: under today's prefix, and under its Change's."""
    known = list(_prefixes(repo, task_id))
    change = changes.find(repo, task_id)
    if change and not change.branch.startswith(tuple(known)):
        known.append(change.branch)
    return known


def free(repo: Repository, task: Task, forge: Forge | None) -> str:
    """Returns a name for a new Change's branch. The caller has fetched what `to_fetch` says."""
    nested, flat = _prefixes(repo, task.id)
    if pull := forge and open_pull_request(repo, task, forge):
        raise changes.Taken(
            f"{task.id} has an open pull request that was not made from here: {pull.url}",
            Outcome.BLOCKED,
        )
    # A branch `qq` leaves no room for `qq/t-1`, nor `qq/t-1/x` for it.
    folders = _folders(nested)
    branches = _pushed(repo) | {
        ref.removeprefix("refs/heads/") for ref in repo.git.refs("refs/heads")
    }
    if forge:
        branches.update(transport.tips(repo, *folders))
    taken = branches | {ref.removeprefix("refs/tags/") for ref in repo.git.refs("refs/tags")}
    taken.update(*map(_folders, branches))

    def is_free(branch: str) -> bool:
        if branch in taken or worktrees.path_for(repo, branch).exists():
            return False
        return not (forge and forge.find(branch))

    prefix = nested if branches.isdisjoint(folders) else flat
    wanted = prefix + (worktrees.slug(task.title, 36) or "change")
    numbered = (f"{wanted}-{number}" for number in itertools.count(2))
    return next(filter(is_free, itertools.chain([wanted], numbered)))


def open_pull_request(repo: Repository, task: Task, forge: Forge) -> PullRequest | None:
    """Returns the open pull request of any of the Task's branches on the remote."""
    prefixes = _prefixes(repo, task.id)
    for branch in sorted(_pushed(repo)):
        pull = forge.find(branch) if branch.startswith(prefixes) else None
        if pull and pull.state == "open":
            return pull
    return None


def _pushed(repo: Repository) -> set[str]:
    tracking = f"refs/remotes/{repo.remote}/"
    return {ref.removeprefix(tracking) for ref in repo.git.refs(tracking)}


def _prefixes(repo: Repository, task_id: str) -> tuple[str, str]:
    """Returns how a Task's branch starts, and the same with no folder."""
    # The dot stays, so that T-1.2 is not mistaken for T-1.
    parts = [worktrees.slug(part) or "task" for part in task_id.split(".")]
    nested = f"{conventions.of(repo).branch_prefix}{'.'.join(parts)}-"
    return nested, nested.replace("/", "-")


def _folders(branch: str) -> set[str]:
    return set(map(str, PurePosixPath(branch).parents[:-1]))
