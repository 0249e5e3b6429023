"""Asking the remote and the forge what has become of the open Changes."""

from qq import forges, tasks
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.delivery import changes, merge_state, requests
from qq.delivery.change import Change
from qq.delivery.facts import CiSeen, Landed
from qq.delivery.observer import Observer
from qq.forges import transport
from qq.forges.base import Forge


def refresh(repo: Repository, only: str | None = None, *, forge: Forge | None = None) -> list[str]:
    """Fetches, and records what the forge says of each Change, or one. Returns what went wrong."""
    is_watching = forge is not None
    observer = Observer(repo)
    stored = [change for change in changes.every(repo, []) if only in (None, change.task)]
    try:
        unfinished = [one for one in stored if observer.head(one) and not one.latest(Landed)]
    except (QQError, OSError) as error:
        return [f"{repo.name} was not refreshed: {error}"]
    if not unfinished:
        return []
    published = [change.task for change in unfinished if change.pull_request]
    try:
        transport.fetch(repo, *(change.branch for change in unfinished if change.pull_request))
        if not is_watching:  # a watch reads its own Tasks
            tasks.source(repo).refresh(change.task for change in unfinished)
        forge = forge or (forges.connect(repo) if published else None)
    except (QQError, OSError) as error:
        return [f"{repo.name} was not refreshed: {error}"]
    problems = []
    for task in published:
        if not forge or changes.is_locked(repo, task):
            continue
        try:
            with changes.lock(repo, task):
                change = changes.get(repo, task)
                if not (is_watching and _stands_as_known(repo, change, forge)):
                    change = merge_state.refreshed(repo, change, forge)
                _read_ci(repo, _read_conversation(repo, change, forge), forge)
        except (QQError, OSError) as error:
            problems.append(f"{task} was not refreshed: {error}")
    return problems


def _stands_as_known(repo: Repository, change: Change, forge: Forge) -> bool:
    """Whether the pull request is still open at the same commit. Asking so costs no quota."""
    pull = change.pull_request
    if not pull or pull.state != "open" or pull.head != repo.remote_tip(change.branch):
        return False
    return forge.state(pull.number) == "open"


def _read_conversation(repo: Repository, change: Change, forge: Forge) -> Change:
    pull = change.pull_request
    if not pull or pull.state != "open":
        return change
    said = requests.seen(change, forge.conversation(pull.number))
    return change if said in change.facts else changes.record(repo, change, said)


def _read_ci(repo: Repository, change: Change, forge: Forge) -> None:
    """Records what CI says now, which can take a green away.

    Only a delivery gives one, since it waits for jobs that start late.
    """
    pull = change.pull_request
    if not pull or pull.state != "open" or pull.head != change.accepted_commit:
        return
    checks = tuple(forge.checks(pull.head))
    earlier = change.latest(CiSeen)
    if not checks or (earlier and (earlier.commit, earlier.checks) == (pull.head, checks)):
        return
    states = {check.state for check in checks}
    was_green = earlier and earlier.commit == pull.head and earlier.verdict in ("green", "none")
    if "failed" in states:
        changes.record(repo, change, CiSeen(pull.head, checks, "red"))
    elif states - {"passed", "skipped", "ignored"} or not was_green:
        changes.record(repo, change, CiSeen(pull.head, checks))
