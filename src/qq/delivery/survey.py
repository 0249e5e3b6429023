"""The status of one Change, or of all that a repository has open, from local state."""

import os

from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.delivery import changes, observer
from qq.delivery.change import Change
from qq.delivery.facts import Landed
from qq.delivery.observer import Observer
from qq.delivery.status import FINISHED, Status, status
from qq.dispatch.record import Run


def of(repo: Repository, change: Change) -> Status:
    found = status(change, observer.observe(repo, change))
    # A delivery that ended between the two reads would look killed.
    latest = changes.get(repo, change.task) if change.is_mid_delivery else change
    if found.outcome is not Outcome.RUNNING and latest != change:
        return of(repo, latest)
    return found


def of_open(repo: Repository, problems: list[str]) -> list[tuple[Change, Status | None]]:
    """Returns the Changes that are not retired, oldest first.

    One whose status cannot be told has None, and the reason is added to `problems`.
    """
    stored = sorted(changes.every(repo, problems), key=lambda change: change.started)
    try:
        first_look = Observer(repo)
        unretired = [change for change in stored if not first_look.is_retired(change)]
    except (QQError, OSError) as error:
        problems.append(str(error))
        return [(change, None) for change in stored if os.path.isdir(change.worktree)]
    # Recovering a killed run can move a branch, so the runs are read before the refs.
    runs = {change.task: _runs(repo, change, problems) for change in unretired}
    look = Observer(repo, runs)
    found: list[tuple[Change, Status | None]] = []
    for change in unretired:
        try:
            if change.is_mid_delivery:
                found.append((change, of(repo, change)))
            else:
                found.append((change, status(change, look.observe(change, runs[change.task]))))
        except (QQError, OSError) as error:
            problems.append(str(error))
            found.append((change, None))
    return found


def _runs(repo: Repository, change: Change, problems: list[str]) -> dict[str, Run]:
    try:
        return observer.runs_of(repo, change)
    except (QQError, OSError) as error:
        problems.append(str(error))
        return {}


def why_not_resume(repo: Repository, run: Run) -> str | None:
    """Says why a writer's further commits would be stranded, if they would."""
    task = run.asked.task
    change = changes.find(repo, task) if task and run.asked.writes else None
    if not change:
        return None
    if run.run_id not in change.runs:
        return f"Run {run.run_id} was for an earlier Change of {task}. Run `qq deliver {task}`."
    stage = of(repo, change).stage
    if stage in FINISHED:
        return (
            f"{task} is {stage}, so nothing would deliver more work from run {run.run_id}. "
            "Make a new Task with `qq deliver --new`."
        )
    return None


def was_reaped(repo: Repository, change: Change, found: Status | None) -> bool:
    """Whether a finished Change has lost its worktree, and has no branch left to merge."""
    finished = change.has_succeeded or change.latest(Landed) is not None
    if not finished or os.path.isdir(change.worktree):
        return False
    if not found or found.stage in FINISHED:
        return True
    return not repo.git.resolve(f"refs/heads/{change.branch}")
