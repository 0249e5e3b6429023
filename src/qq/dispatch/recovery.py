"""Runs seen from another process: noticing that one died, and canceling one."""

import time
from contextlib import suppress

from qq.core import files
from qq.core.errors import Outcome, QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.dispatch import runs
from qq.dispatch.record import Run
from qq.dispatch.workspace import last_writer


def current(repo: Repository, run_id: str, *, may_install: bool = False) -> Run:
    """Returns a run as it truly stands. If its process died, its commits are imported first.

    That takes a sandbox. `may_install` is for a caller that is about to start work.
    """
    return recovered(repo, runs.load(repo, run_id), may_install=may_install)


def recovered(repo: Repository, run: Run, *, may_install: bool = False) -> Run:
    """The same as `current`, for a record that has been read already."""
    if not _is_abandoned(repo, run):
        return run
    from qq.dispatch import salvage  # slow to import, and seldom needed

    with files.lock(repo.state.run(run.run_id).recovery_lock):
        run = runs.load(repo, run.run_id)
        if _is_abandoned(repo, run):
            salvage.salvage(repo, run, may_install=may_install)
    return run


def _is_abandoned(repo: Repository, run: Run) -> bool:
    unfinished = run.progress.outcome is Outcome.RUNNING or bool(run.progress.private_repos)
    return unfinished and not runs.is_alive(repo, run.run_id)


def settle_writer(repo: Repository, checkout: Git) -> None:
    """Imports what a killed writer left, before anything relies on the checkout's branch."""
    previous = last_writer.read(checkout)
    if not previous:
        return
    with suppress(FileNotFoundError):  # its record has been reaped
        run = current(repo, previous, may_install=True)
        if run.progress.private_repos and not runs.is_alive(repo, previous):
            raise QQError(f"Run {previous} wrote here last. {' '.join(run.measured.warnings)}")


def cancel(repo: Repository, run_id: str, patience: float = 120) -> Run:
    """Asks the run's own process to stop, and waits until it has."""
    if current(repo, run_id).progress.outcome is Outcome.RUNNING:
        files.write_atomic(repo.state.run(run_id).cancel_request, "")
        deadline = time.monotonic() + patience
        while runs.is_alive(repo, run_id):
            if time.monotonic() > deadline:
                message = f"Run {run_id} has not stopped yet. It may be suspended in its terminal."
                raise QQError(message, Outcome.FAILED)
            time.sleep(0.03)
    return current(repo, run_id)
