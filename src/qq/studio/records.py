"""Every run of a repository, read fast enough for a command that must feel instant."""

from collections.abc import Iterator
from datetime import datetime

from qq.core import files, layout
from qq.core.git.repository import Repository
from qq.dispatch import recovery, runs
from qq.dispatch.record import Run
from qq.observe.usage import Usage


def is_demo(repo: Repository) -> bool:
    return repo.common.is_relative_to(layout.demo())


def all_runs(repo: Repository, problems: list[str]) -> Iterator[Run]:
    """Yields the runs as they truly stand, and adds to `problems` those it cannot read."""
    for run in files.load_each(repo.state.runs, layout.RUN_RECORD, Run, problems=problems):
        yield recovery.recovered(repo, run)


def spent_since(repo: Repository, run: Run, since: datetime) -> Usage:
    """Returns what a run has spent from `since` on, though it may have begun before."""
    if run.progress.started >= since:
        return run.progress.usage
    spent = Usage()
    for event, _ in runs.events(repo, run.run_id):
        if event.usage and event.time >= since:
            spent += event.usage
    return spent
