"""Finishing what a killed run left undone: its commits, its session files and its record.

Any command that looks at the run gets here. So this connects no agent, and it installs or
downloads nothing unless its caller is about to start work anyway.
"""

from contextlib import suppress
from pathlib import Path

from qq.core import config
from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.dispatch import runs, scrubbing
from qq.dispatch.journal import Journal
from qq.dispatch.record import Run
from qq.dispatch.workspace import last_writer, measuring, new_worktree, scratch
from qq.sandbox import choice
from qq.sandbox.context import SandboxContext
from qq.sandbox.ignored import hooks, withheld


def salvage(repo: Repository, run: Run, *, may_install: bool) -> None:
    folder = repo.state.run(run.run_id)
    with suppress(QQError, OSError):  # the worktree is gone
        checkout = repo.checkout_at(Path(run.asked.worktree))
        if run.asked.writes and last_writer.read(checkout) in (None, run.run_id):
            withheld.put_back(checkout)
            hooks.put_back(checkout)
    if run.progress.private_repos:
        _import_commits(repo, run, may_install=may_install)
    elif run.asked.writes:
        with suppress(QQError, OSError):  # it is gone, or `qq runs resume` will say what is wrong
            _finish_worktree(repo, run)
    with suppress(QQError, OSError):
        granted = config.operator_config().grants(run.asked.role, repo).env
        scrubbing.remember_credentials(folder, granted)
    with suppress(QQError, OSError):
        scrubbing.clean_up(folder)
    scratch.drop(run, folder)

    journal = Journal(repo, run)
    if run.progress.outcome is not Outcome.RUNNING:
        journal.save()
        return
    times = (event.time for event, _ in runs.events(repo, run.run_id))
    last_seen = max(times, default=run.progress.started)
    journal.finish(Outcome.FAILED, "qq was killed during the run.", last_seen)


def _import_commits(repo: Repository, run: Run, *, may_install: bool) -> None:
    work = repo.state.run(run.run_id).work
    try:
        context = SandboxContext(
            sandbox=choice.choose(may_install=may_install),
            repo=repo,
            tree=Path(run.asked.worktree),
            scratch=work,
            writable=False,
            checkout=run.progress.private_repos[0].real,
        )
        measuring.collect(context, run)
    except (QQError, OSError) as error:
        warning = f"Its commits are still in {work}: {error}"
        if not may_install:
            warning += f"\n`qq runs resume {run.run_id}` imports them."
        run.measured.warnings = [warning]


def _finish_worktree(repo: Repository, run: Run) -> None:
    checkout = repo.checkout_at(Path(run.asked.worktree))
    if not new_worktree.is_unfinished(repo, checkout):
        return
    if new_worktree.may_download(checkout):
        remedy = f"`qq runs resume {run.run_id}` checks them out."
        run.measured.warnings = [f"Its worktree may lack files. {remedy}"]
    else:
        new_worktree.finish(repo, checkout)
