"""Landing a Change once the operator has merged it, and retiring it."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from qq import tasks
from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.delivery import changes, merge_state, stacks, trash
from qq.delivery.change import Change
from qq.delivery.facts import Landed, Retired
from qq.delivery.observer import Observer
from qq.dispatch import recovery
from qq.forges import transport
from qq.forges.base import Forge
from qq.tasks.base import Task


def land(repo: Repository, change: Change, task: Task | None, *, forge: Forge | None) -> str:
    """Fast-forwards the default branch, and the checkout that has it. Returns the new tip."""
    change = merge_state.refreshed(repo, change, forge)
    if forge and change.pull_request:
        transport.fetch(repo)  # the merge that the forge reports may be newer than the last fetch
    merge = Observer(repo).merge(change)
    if not merge:
        raise QQError(
            f"{change.task} is not merged yet. Merge {change.where} first; qq never does."
        )
    tip = _fast_forward(repo)
    source = tasks.source(repo)
    if task:
        source.landed(task, f"Delivered by {change.branch}.")
    source.tidy()
    changes.record(repo, change, Landed(merge.commit, tip))
    return tip


@dataclass
class Finished:
    retired: dict[str, str | None] = field(default_factory=dict)  # what `qq reap undo` takes
    problems: list[str] = field(default_factory=list)


def finish_merged(repo: Repository, forge: Forge | None) -> Finished:
    """Lands and retires every Change that is merged, by what was last fetched and asked."""
    done = Finished()
    look = Observer(repo)
    for change in sorted(changes.every(repo, done.problems), key=lambda change: change.started):
        try:
            # One that was retired and still has its branch has been restored on purpose.
            if look.head(change) and not change.latest(Retired) and look.merge(change):
                done.retired[change.task] = _finish(repo, change.task, forge)
        except changes.Taken:
            continue
        except (QQError, OSError) as error:
            done.problems.append(f"{change.task} was not retired: {error}")
    return done


def _finish(repo: Repository, task_id: str, forge: Forge | None) -> str | None:
    with changes.lock(repo, task_id):
        change = changes.get(repo, task_id)
        land(repo, change, tasks.source(repo).find([task_id]).get(task_id), forge=forge)
        drop_stashed_copies(repo, change)
        return retire(repo, changes.get(repo, task_id), forge=forge, unmerged=False)


def _fast_forward(repo: Repository) -> str:
    name = repo.default_branch
    local = repo.git.resolve(f"refs/heads/{name}")
    remote = repo.remote_tip(name)
    tip = repo.default_tip()
    if remote and not repo.git.is_ancestor(remote, tip):
        raise QQError(
            f"{name} has commits that {repo.upstream} lacks, so it cannot be fast-forwarded. "
            "Run `git pull --rebase`."
        )
    if tip == local:
        return tip
    for checkout in (repo.remote_git, *repo.linked()):
        if checkout.tree and checkout.tree.is_dir() and checkout.branch() == name:
            is_primary = checkout.tree == repo.primary
            with tasks.source(repo).making_way_for(tip) if is_primary else nullcontext():
                merge = ("merge", "--ff-only", "--quiet", "--no-overwrite-ignore", tip)
                checkout.run(*merge, filters=True)
            return tip
    repo.git.run("update-ref", f"refs/heads/{name}", tip, local or "")
    return tip


def drop_stashed_copies(repo: Repository, change: Change) -> list[str]:
    """Drops what the printed merge command stashed. Returns the stashes that hold more."""
    git = repo.remote_git
    if not (git.tree and change.accepted_commit):
        return []
    stashes = git.text("stash", "list", "--format=%H %gs").split("\n")
    kept = []
    for number, entry in reversed(list(enumerate(stashes))):
        if not entry.endswith(f": {change.branch}"):
            continue
        stash = entry.split()[0]
        # Its commits are the work tree, the whole index, and the untracked files.
        stashed = _versions(git, f"{stash}^", stash)
        paths = {path for path, _ in stashed}
        only_tasks = all(map(tasks.source(repo).is_bookkeeping, paths))
        if only_tasks and stashed <= _versions(git, change.base, change.accepted_commit, *paths):
            git.run("stash", "drop", "-q", f"stash@{{{number}}}")
        else:
            kept.append(stash[:12])
    return kept


def _versions(git: Git, old: str, new: str, *paths: str) -> set[tuple[str, str]]:
    """Returns the path and blob of each file that any commit from `old` to `new` changes."""
    listing = ("--format=", "--raw", "-z", "--no-abbrev", "--no-renames")
    span = ("--diff-merges=first-parent", "--full-history", f"{old}..{new}")
    found = git.fields("log", *listing, *span, "--", *paths)
    return {(path, meta.split()[3]) for meta, path in zip(found[::2], found[1::2], strict=True)}


def retire(repo: Repository, change: Change, *, forge: Forge | None, unmerged: bool) -> str | None:
    """Moves the branch and worktree to the trash. Returns what `qq reap undo` takes."""
    checkout = next((git for git in repo.linked() if git.tree == Path(change.worktree)), None)
    if checkout:
        recovery.settle_writer(repo, checkout)
    change = merge_state.refreshed(repo, change, forge)
    observer = Observer(repo)
    head = observer.head(change)
    merge = observer.merge(change)
    undo = None
    if head:
        if not (unmerged or (merge and merge.whole)):
            raise QQError(f"{change.branch} is not merged. Merge it, or give --unmerged.")
        undo = trash.retire(repo, change.branch, head, checkout)
    if merge:
        stacks.mark(repo.git, change.branch, None)
    tasks.source(repo).tidy()
    # Once the branch has gone, git may no longer be able to tell.
    landed = [Landed(merge.commit)] if merge and not change.latest(Landed) else []
    changes.record(repo, change, *landed, Retired())
    return undo
