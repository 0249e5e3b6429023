"""Starting a Change: its branch and its worktree."""

from pathlib import Path

from msgspec.structs import replace

from qq import tasks
from qq.core import config
from qq.core.errors import Outcome, QQError
from qq.core.git import Git, worktrees
from qq.core.git.repository import Repository
from qq.delivery import branch_names, changes, orders, stacks
from qq.delivery.change import Change
from qq.delivery.dependencies import Dependencies, waits_for
from qq.delivery.facts import Parent, TargetSeen, TaskCarried
from qq.forges.base import Forge
from qq.observe.spans import now
from qq.tasks.base import Task, TaskList


def start(
    repo: Repository, task: Task, *, listed: TaskList, forge: Forge | None, stack: bool = False
) -> tuple[Change, Git]:
    """Returns the Task's Change, made if need be. The caller has fetched, and holds its lock."""
    change = changes.find(repo, task.id)
    if not change or _has_lost_its_branch(repo, change):
        replaced = change
        change = _plan(repo, task, listed=listed, forge=forge, stack=stack)
        stacks.mark(repo.git, change.branch, change.stack)
        if replaced:
            changes.keep_replaced(repo, replaced)
        changes.save(repo, change)
    if not change.latest(TaskCarried):
        copy = config.operator_config().repository(repo).copy
        tasks.source(repo).carry(worktrees.create(repo, change.branch, change.base, copy), task)
        change = changes.record(repo, change, TaskCarried(orders.task_digest(task)))
    if not Path(change.worktree).is_dir():
        raise QQError(
            f"The worktree of {task.id} is gone. Restore it with "
            f"`git worktree add -f '{change.worktree}' {change.branch}`."
        )
    checkout = repo.checkout_at(Path(change.worktree))
    if checkout.branch() != change.branch:
        raise QQError(f"{checkout.tree} has left {change.branch}. Switch back to it first.")
    return change, checkout


def _has_lost_its_branch(repo: Repository, change: Change) -> bool:
    made = change.latest(TaskCarried) is not None
    return made and not repo.git.resolve(f"refs/heads/{change.branch}")


def _plan(
    repo: Repository, task: Task, *, listed: TaskList, forge: Forge | None, stack: bool
) -> Change:
    if task.done:
        raise QQError(f"{task.id} is done already.")
    needs = Dependencies(repo, listed, forge)
    if stack:
        stacks.ask_about(repo, needs.ids(task), forge)
    if waiting := needs.in_the_way(task, stack):
        raise QQError(f"{task.id} {waits_for(waiting, stack)}", Outcome.BLOCKED)
    branch = branch_names.free(repo, task, forge)
    # A pull request must not carry commits that the operator has yet to push.
    pushed = repo.remote_tip(repo.default_branch) if forge else None
    repo.register()
    change = Change(
        task=task.id,
        title=task.title,
        branch=branch,
        worktree=str(worktrees.path_for(repo, branch)),
        base=pushed or repo.default_tip(),
        started=now(),
    )
    parents = needs.parents(task) if stack else ()
    return _stacked(repo, change, parents) if parents else change


def _stacked(repo: Repository, change: Change, parents: tuple[Parent, ...]) -> Change:
    if repo.is_fork:
        why = "a pull request from a fork cannot be stacked on another"
        raise QQError(f"{change.task} waits for its dependencies: {why}.", Outcome.BLOCKED)
    stack = stacks.build(repo, change.branch, parents, default_tip=change.base, earlier=None)
    seen = TargetSeen(repo.git.merge_base(stack.base, change.base) or change.base)
    return replace(change, base=stack.base, facts=(stack, seen))
