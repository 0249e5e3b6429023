"""Runs seen from another process: noticing that one died, saving its work, and canceling."""

import os
import time
from contextlib import suppress
from pathlib import Path

from qq.core import config, files, worktrees
from qq.core.errors import Outcome, QQError
from qq.core.git import Git
from qq.core.repository import Repository
from qq.dispatch import agents, roles, runs, sandbox, turn, workspace
from qq.dispatch.cell import Cell
from qq.dispatch.journal import Journal
from qq.dispatch.runs import Run


def current(repo: Repository, run_id: str) -> Run:
    """A run as it truly stands. If its process died, its commits are brought home first."""
    run = runs.load(repo, run_id)
    if not _abandoned(repo, run):
        return run
    folder = runs.folder(repo, run_id)
    with files.lock(folder / "recovery.lock"):
        run = runs.load(repo, run_id)
        if _abandoned(repo, run):
            _recover(repo, run, folder)
    return run


def settle_writer(repo: Repository, checkout: Git) -> None:
    """Brings home what a killed writer left, before anything relies on the checkout's branch."""
    if previous := workspace.last_writer(checkout):
        with suppress(FileNotFoundError):  # its record has been reaped
            if (run := current(repo, previous)).loans and not runs.is_alive(repo, previous):
                raise QQError(f"Run {previous} wrote here last. {' '.join(run.warnings)}")


def _abandoned(repo: Repository, run: Run) -> bool:
    unfinished = run.outcome is Outcome.RUNNING or bool(run.loans)
    return unfinished and not runs.is_alive(repo, run.run_id)


def _recover(repo: Repository, run: Run, folder: Path) -> None:
    journal, lent = Journal(repo, run), bool(run.loans)
    try:
        cell = Cell(sandbox.choose(), repo, Path(run.worktree), folder / "work", False)
        if lent:
            workspace.collect(cell, run)
        with suppress(OSError):
            cell.drop_cache()
    except (QQError, OSError) as error:
        if lent:
            run.warnings = [f"Its commits are still in {folder / 'work'}: {error}"]
    if run.writes:
        with suppress(QQError, OSError):  # it may have died before its worktree had files
            worktrees.check_out(repo, repo.checkout_at(Path(run.worktree)))
    for leftover in ("agent", "gate"):
        with suppress(OSError):
            files.remove_tree(folder / "work" / leftover)
    with suppress(QQError, OSError):  # the credential may have changed since
        settings = config.operator_config()
        granted = [os.environ.get(name, "") for name in settings.grants(run.role, repo).env]
        agent = agents.connect(roles.load(run.role, settings), run.agent, run.model)
        turn.scrub(folder / "work" / "sessions", [*agent.secrets, *granted])
    if run.outcome is not Outcome.RUNNING:
        journal.save()
        return
    last_seen = max((event.time for event, _ in runs.events(repo, run.run_id)), default=run.started)
    journal.finish(Outcome.FAILED, "qq was killed during the run.", last_seen)


def cancel(repo: Repository, run_id: str, patience: float = 120) -> Run:
    """Asks the run's own process to stop, and waits until it has."""
    if current(repo, run_id).outcome is Outcome.RUNNING:
        files.write_atomic(runs.folder(repo, run_id) / "cancel", "")
        deadline = time.monotonic() + patience
        while runs.is_alive(repo, run_id):
            if time.monotonic() > deadline:
                message = f"Run {run_id} has not stopped yet. It may be suspended in its terminal."
                raise QQError(message, Outcome.FAILED)
            time.sleep(0.03)
    return current(repo, run_id)
