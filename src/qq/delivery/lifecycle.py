"""Starting a Change, landing it once the operator has merged, and retiring it."""

import itertools
from contextlib import nullcontext
from pathlib import Path

from qq.core import config
from qq.core.errors import Outcome, QQError
from qq.core.git import Git, worktrees
from qq.core.git.repository import Repository
from qq.delivery import changes, orders, trash
from qq.delivery.changes import Change
from qq.delivery.merges import merged, reflogs
from qq.delivery.merges.history import lines
from qq.dispatch import recovery
from qq.forges.base import Forge
from qq.observe.spans import now
from qq.tasks.backlog import branch as task_branch
from qq.tasks.backlog.listing import Backlog
from qq.tasks.base import Task


def branch_prefix(task_id: str) -> str:
    # The dot stays, so that T-1.2 is not mistaken for T-1.
    return "qq/" + ".".join(worktrees.slug(part) or "task" for part in task_id.split(".")) + "-"


def start(
    repo: Repository, backlog: Backlog, task: Task, forge: Forge | None
) -> tuple[Change, Git]:
    """The Task's Change, made if need be. The caller has fetched, and holds the Change's lock."""
    change = changes.find(repo, task.id)
    gone = (
        change
        and change.stage != "starting"
        and not repo.git.resolve(f"refs/heads/{change.branch}")
    )
    if not change or gone:
        change = _plan(repo, backlog, task, forge)
        changes.save(repo, change)
    if change.stage == "starting":
        copy = config.operator_config().repository(repo).copy
        task_branch.carry(repo, worktrees.create(repo, change.branch, change.base, copy), task)
        change.stage, change.terms = "started", orders.terms(task)
        changes.save(repo, change)
    if not Path(change.worktree).is_dir():
        raise QQError(
            f"The worktree of {task.id} is gone. Restore it with "
            f"`git worktree add -f '{change.worktree}' {change.branch}`."
        )
    checkout = repo.checkout_at(Path(change.worktree))
    if checkout.branch() != change.branch:
        raise QQError(f"{checkout.tree} has left {change.branch}. Switch back to it first.")
    return change, checkout


def waiting_on(repo: Repository, backlog: Backlog, task: Task) -> list[str]:
    """Dependencies that are not merged, even if the primary checkout shows them done."""

    def is_unmerged(dependency: Task) -> bool:
        change = changes.find(repo, dependency.id)
        if not change or change.stage in ("merged", "landed", "retired"):
            return False
        there = repo.remote_tip(repo.default_branch) if change.pull_request else None
        return not task_branch.is_closed_in(repo, there or repo.default_tip(), dependency)

    undone = backlog.waiting_on(task)
    return [id for id in task.dependencies if id in undone or is_unmerged(backlog.get(id))]


def _plan(repo: Repository, backlog: Backlog, task: Task, forge: Forge | None) -> Change:
    if task.done:
        raise QQError(f"{task.id} is done already.")
    if waiting := waiting_on(repo, backlog, task):
        raise QQError(f"{task.id} waits for {', '.join(waiting)} to be merged.", Outcome.BLOCKED)
    branch = _free_branch(repo, task, forge)
    # A pull request must not carry commits that the operator has yet to push.
    base = (repo.remote_tip(repo.default_branch) if forge else None) or repo.default_tip()
    repo.register()
    tree = worktrees.path_for(repo, branch)
    return Change(
        task=task.id, title=task.title, branch=branch, worktree=str(tree), base=base, started=now()
    )


def _free_branch(repo: Repository, task: Task, forge: Forge | None) -> str:
    prefix, tracking = branch_prefix(task.id), f"refs/remotes/{repo.remote}/"
    pushed = [ref.removeprefix(tracking) for ref in repo.git.refs(f"{tracking}{prefix}*")]
    for branch in pushed if forge else []:
        if forge and (pull := forge.find(branch)) and pull.state == "open":
            raise changes.Taken(
                f"{task.id} has an open pull request that was not made from here: {pull.url}",
                Outcome.BLOCKED,
            )
    wanted = prefix + (worktrees.slug(task.title, 36) or "change")
    for branch in itertools.chain([wanted], (f"{wanted}-{n}" for n in itertools.count(2))):
        used = branch in pushed or repo.git.resolve(f"refs/heads/{branch}")
        if not (
            used or worktrees.path_for(repo, branch).exists() or (forge and forge.find(branch))
        ):
            break
    return branch


def _is_merged(repo: Repository, change: Change, forge: Forge | None, whole: bool) -> bool:
    """With `whole`, the local branch must also hold nothing that the merge left out."""
    tip = repo.git.resolve(f"refs/heads/{change.branch}")
    if forge and (pull := forge.find(change.branch)):
        change.pull_request = pull
        if pull.state == "merged" and (
            not whole or not tip or repo.git.is_ancestor(tip, pull.head)
        ):
            return True
    return (not tip and change.stage in ("merged", "landed")) or git_shows_merged(repo, change, tip)


def git_shows_merged(repo: Repository, change: Change, tip: str | None) -> bool:
    """The default branch holds all of an empty branch too, so work of its own must be there."""
    if not (tip := tip or change.checked):
        return False
    targets = {repo.default_tip(), repo.remote_tip(repo.default_branch) or repo.default_tip()}
    # After a fast-forward, only qq's record or the reflog tells whose commits those were.
    own = {change.checked} if change.checked else set()
    if tip not in own:
        own |= reflogs.work(reflogs.read(repo.git, [change.branch]).get(change.branch, []))
    found = (merged.finished(repo, {c: c for c in (tip, *own)}, target) for target in targets)
    return any(
        tip in landed and (own & landed.keys() or _has_side_commit(repo, change, tip, targets))
        for landed in found
    )


def _has_side_commit(repo: Repository, change: Change, tip: str, targets: set[str]) -> bool:
    """One that neither came with the default branch nor only carries the Task's file."""

    def commits(*query: str, stdin: bytes = b"") -> set[str]:
        since = ("rev-list", "--ignore-missing", f"^{change.base}")
        return set(repo.git.text(*since, *query, "--", stdin=stdin).split())

    taken_in = lines(f"^{c}" for c in commits("--first-parent", *targets) & commits(tip))
    work = ("--no-merges", "--invert-grep", "--fixed-strings", f"--grep=Add {change.task}: ")
    return bool(commits(*work, "--stdin", tip, stdin=taken_in))


def land(repo: Repository, change: Change, task: Task, forge: Forge | None) -> str:
    """Fast-forwards the default branch, and the checkout that has it. Returns the new tip."""
    if not _is_merged(repo, change, forge, whole=False):
        raise QQError(
            f"{change.task} is not merged yet. Merge {change.where} first; qq never does."
        )
    name = repo.default_branch
    local, tip = repo.git.resolve(f"refs/heads/{name}"), repo.default_tip()
    if (remote := repo.remote_tip(name)) and not repo.git.is_ancestor(remote, tip):
        raise QQError(
            f"{name} has commits that {repo.remote} lacks, so it cannot be fast-forwarded. "
            "Run `git pull --rebase`."
        )
    checkouts = [repo.remote_git, *repo.linked()]
    holder = next((c for c in checkouts if c.tree and c.tree.is_dir() and c.branch() == name), None)
    if tip != local and holder:
        primary = holder.tree == repo.primary
        with task_branch.set_aside_copies(repo, tip) if primary else nullcontext():
            holder.run("merge", "--ff-only", "--quiet", "--no-overwrite-ignore", tip, filters=True)
    elif tip != local:
        repo.git.run("update-ref", f"refs/heads/{name}", tip, local or "")
    task_branch.close_outside(repo, task, f"Delivered by {change.branch}.")
    task_branch.forget_carried(repo)
    if change.stage != "retired":
        change.stage, change.outcome, change.reason = "landed", Outcome.SUCCEEDED, "Merged."
    changes.save(repo, change)
    return tip


def drop_stashed_copies(repo: Repository, change: Change) -> list[str]:
    """Drops what the printed merge command stashed. Returns the stashes that hold more."""
    if not (change.copies and change.checked):
        return []
    git, kept = repo.remote_git, list[str]()
    delivered = _versions(git, change.base, change.checked, *change.copies)
    stashes = git.text("stash", "list", "--format=%H %gs").split("\n")
    for number, entry in reversed(list(enumerate(stashes))):
        if entry.endswith(f": {change.branch}"):
            stash = entry.split()[0]
            # Its commits are the work tree, the whole index, and the untracked files.
            if _versions(git, f"{stash}^", stash) <= delivered:
                git.run("stash", "drop", "-q", f"stash@{{{number}}}")
            else:
                kept.append(stash[:12])
    return kept


def _versions(git: Git, old: str, new: str, *paths: str) -> set[tuple[str, str]]:
    """The path and blob of each file that any commit from `old` to `new` changes."""
    listing = ("--format=", "--raw", "-z", "--no-abbrev", "--no-renames")
    span = ("--diff-merges=first-parent", "--full-history", f"{old}..{new}")
    found = git.fields("log", *listing, *span, "--", *paths)
    return {(path, meta.split()[3]) for meta, path in zip(found[::2], found[1::2], strict=True)}


def retire(repo: Repository, change: Change, forge: Forge | None, unmerged: bool) -> str | None:
    """Moves the branch and worktree to the trash. Returns what `qq reap undo` takes."""
    undo = None
    checkout = next((c for c in repo.linked() if c.tree == Path(change.worktree)), None)
    if checkout:
        recovery.settle_writer(repo, checkout)
    if tip := repo.git.resolve(f"refs/heads/{change.branch}"):
        if not unmerged and not _is_merged(repo, change, forge, whole=True):
            raise QQError(f"{change.branch} is not merged. Merge it, or give --unmerged.")
        undo = trash.retire(repo, change.branch, tip, checkout)
    task_branch.forget_carried(repo)
    change.stage = "retired"
    changes.save(repo, change)
    return undo
