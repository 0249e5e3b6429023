"""Asking the remote and the forge what became of the Changes that were ready."""

from qq import forges
from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.core.text import listing
from qq.delivery import changes, lifecycle
from qq.delivery.changes import Change
from qq.forges.base import Check, Forge
from qq.studio import records


def refresh(repo: Repository) -> list[str]:
    """Updates the Changes' records. Returns what went wrong; the rest stays as it was."""
    found = [] if records.is_demo(repo) else records.open_changes(repo, [])
    unmerged = [c for c in found if c.stage not in ("merged", "landed")]
    if not (tasks := [c.task for c in unmerged if c.pull_request or c.stage == "ready"]):
        return []
    try:
        repo.fetch()
        forge = forges.connect(repo) if any(c.pull_request for c in unmerged) else None
    except (QQError, OSError) as error:
        return [f"{repo.name} was not refreshed: {error}"]
    problems = []
    for task in (task for task in tasks if not changes.is_alive(repo, task)):
        try:
            with changes.lock(repo, task):
                change = changes.get(repo, task)
                _update(repo, change, forge)
                changes.save(repo, change)
        except (QQError, OSError) as error:
            problems.append(f"{task} was not refreshed: {error}")
    return problems


def _update(repo: Repository, change: Change, forge: Forge | None) -> None:
    tip = repo.git.resolve(f"refs/heads/{change.branch}")
    pull = forge.get(change.pull_request.number) if forge and change.pull_request else None
    if pull:
        change.pull_request, is_merged = pull, pull.state == "merged"
    else:
        is_merged = lifecycle.git_shows_merged(repo, change, tip)
    was_ready = change.outcome is Outcome.SUCCEEDED
    awaits_ci = change.stage in ("waiting for CI", "ready")
    if is_merged:
        change.stage = "merged"
        change.outcome, change.reason = Outcome.SUCCEEDED, "It has been merged."
    elif pull and pull.state == "closed":
        remedy = f"Reopen it, or run `qq change retire {change.task} --unmerged`."
        change.outcome, change.reason = Outcome.BLOCKED, f"{pull.url} is closed. {remedy}"
    elif was_ready and {tip, pull and pull.head} - {None, change.checked}:
        change.outcome, change.reason = Outcome.PAUSED, changes.UNCHECKED_COMMITS
    elif was_ready and pull and pull.mergeable is False:
        change.outcome, change.reason = Outcome.PAUSED, "It conflicts with its base."
    elif forge and pull and pull.head == change.checked and awaits_ci:
        _take_in_ci(change, forge.checks(pull.head))


def _take_in_ci(change: Change, checks: list[Check]) -> None:
    """Only a delivery makes a Change ready, since it waits for the jobs that start late."""
    if not checks or checks == change.ci_checks:
        return
    change.ci_checks = checks
    if red := [check.name for check in checks if check.state == "failed"]:
        change.ci, change.reason = "red", f"CI is red: {listing(red)}."
    elif running := [check.name for check in checks if check.state == "pending"]:
        change.ci, change.reason = None, f"CI is running: {listing(running)}."
    elif change.stage == "ready":
        change.ci = "green"
        return
    else:
        change.ci, change.reason = None, "CI is green so far."
    change.stage, change.outcome = "waiting for CI", Outcome.PAUSED
