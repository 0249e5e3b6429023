"""Finishing what a killed run left undone: its commits, its credential and its record."""

import os
from contextlib import suppress
from pathlib import Path

from qq.core import config, files
from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.dispatch import agents, roles, runs, turn
from qq.dispatch.journal import Journal
from qq.dispatch.record import Run
from qq.dispatch.workspace import measuring
from qq.sandbox import choice
from qq.sandbox.context import SandboxContext


def salvage(repo: Repository, run: Run) -> None:
    work = repo.state.run(run.run_id).work
    has_commits = bool(run.progress.private_repos)
    try:
        cell = SandboxContext(choice.choose(), repo, Path(run.asked.worktree), work, False)
        if has_commits:
            measuring.collect(cell, run)
        with suppress(OSError):
            cell.drop_cache()
    except (QQError, OSError) as error:
        if has_commits:
            run.measured.warnings = [f"Its commits are still in {work}: {error}"]
    for leftover in ("agent", "gate"):
        with suppress(OSError):
            files.remove_tree(work / leftover)
    with suppress(QQError, OSError):  # the credential may have changed since
        settings = config.operator_config()
        granted = [os.environ.get(name, "") for name in settings.grants(run.asked.role, repo).env]
        role = roles.load(run.asked.role, settings)
        agent = agents.connect(role, run.asked.agent, run.asked.model)
        turn.scrub(work / "sessions", [*agent.secrets, *granted])
    journal = Journal(repo, run)
    if run.progress.outcome is not Outcome.RUNNING:
        journal.save()
        return
    times = (event.time for event, _ in runs.events(repo, run.run_id))
    last_seen = max(times, default=run.progress.started)
    journal.finish(Outcome.FAILED, "qq was killed during the run.", last_seen)
