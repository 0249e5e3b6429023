"""Storing, finding and locking Changes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from qq.core import files, layout
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.delivery.change import Change
from qq.delivery.facts import AnyFact


class Taken(QQError):
    """The Task is in the hands of another qq, here or on another machine."""


def busy(task_id: str) -> Taken:
    return Taken(f"{task_id} is being worked on by another qq. See `qq change status {task_id}`.")


@contextmanager
def lock(repo: Repository, task_id: str) -> Iterator[None]:
    with ExitStack() as held:
        try:
            held.enter_context(files.lock(repo.state.change(task_id).lock, "busy"))
        except QQError:
            raise busy(task_id) from None
        yield


def is_locked(repo: Repository, task_id: str) -> bool:
    return files.is_locked(repo.state.change(task_id).lock)


def save(repo: Repository, change: Change) -> None:
    files.save(repo.state.change(change.task).record, change, spare=True)


def record(repo: Repository, change: Change, *facts: AnyFact) -> Change:
    """Stores `facts`, all or none, and returns the Change that has them. Needs its lock."""
    change = change.with_facts(*facts)
    save(repo, change)
    return change


def find(repo: Repository, task_id: str) -> Change | None:
    try:
        return files.load(repo.state.change(task_id).record, Change, partial(_migrate, repo))
    except FileNotFoundError:
        return None


def get(repo: Repository, task_id: str) -> Change:
    if change := find(repo, task_id):
        return change
    raise QQError(f"{task_id} has no Change. See `qq change status`.")


def every(repo: Repository, problems: list[str]) -> list[Change]:
    """Returns all of a repository's Changes, and adds to `problems` those it cannot read."""
    return _load_each(repo, repo.state.changes, problems)


def keep_replaced(repo: Repository, change: Change) -> None:
    """Keeps the record of a Change whose Task is about to be started afresh."""
    files.save(repo.state.replaced_change(change.task, change.started), change)


def every_replaced(repo: Repository, problems: list[str]) -> list[Change]:
    return _load_each(repo, repo.state.replaced_changes, problems)


def _load_each(repo: Repository, folder: Path, problems: list[str]) -> list[Change]:
    stored = files.load_each(
        folder,
        layout.CHANGE_RECORD,
        Change,
        problems=problems,
        migrate=partial(_migrate, repo),
    )
    return list(stored)


def _migrate(repo: Repository, stored: dict[str, Any]) -> Any:
    from qq.delivery import migration

    return migration.from_format_1(repo, stored)
