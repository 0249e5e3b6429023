"""Stopping one Task's delivery from another process, whichever step it is at."""

import time

from qq.core import files
from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.delivery import changes
from qq.delivery.batch import records
from qq.dispatch import runs

_PATIENCE = 120


def cancel(repo: Repository, task_id: str) -> bool:
    """Waits until no qq is at work on the Task, or about to be. Returns whether one was."""
    if not _is_in_hand(repo, task_id):
        return False
    request = repo.state.change(task_id).cancel_request
    deadline = time.monotonic() + _PATIENCE
    try:
        while _is_in_hand(repo, task_id):
            if time.monotonic() > deadline:
                message = f"{task_id} has not stopped yet. Its qq may be suspended in its terminal."
                raise QQError(message, Outcome.FAILED)
            # Asked again each time, since a delivery or run that is just starting clears its own.
            files.write_atomic(request, "")
            for run_id in _live_runs(repo, task_id):
                files.write_atomic(repo.state.run(run_id).cancel_request, "")
            time.sleep(0.1)
    finally:
        request.unlink(missing_ok=True)
    return True


def _live_runs(repo: Repository, task_id: str) -> list[str]:
    change = changes.find(repo, task_id)
    return [run_id for run_id in change.runs if runs.is_alive(repo, run_id)] if change else []


def _is_in_hand(repo: Repository, task_id: str) -> bool:
    for roster in records.rosters(repo):
        states = {one.state for one in roster.tasks if one.task == task_id}
        if states & {"queued", "waiting"} and records.is_running(repo, roster):
            return True
    return changes.is_locked(repo, task_id) or bool(_live_runs(repo, task_id))
