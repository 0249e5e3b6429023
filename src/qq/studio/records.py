"""Every run and Change of a repository, read fast enough for a command that must feel instant.

Thousands of records are read, so paths stay strings, and a run is decoded only in part.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from qq.core import files, layout
from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.delivery import changes
from qq.delivery.changes import Change
from qq.observe.usage import Usage

R = TypeVar("R", bound=files.Record)


class Questions(msgspec.Struct, rename="camel", gc=False):
    open_questions: list[str] = []


class Brief(files.Record, kw_only=True, gc=False):
    """The part of `dispatch.runs.Run` that a list shows."""

    run_id: str
    outcome: Outcome
    reason: str
    title: str
    task: str | None
    role: str
    writes: bool
    worktree: str
    started: datetime
    ended: datetime | None
    usage: Usage
    envelope: Questions | None
    gate: str


def demo_folder() -> Path:
    return layout.demo()


def is_demo(repo: Repository) -> bool:
    return repo.common.is_relative_to(demo_folder())


def _each(parent: Path, name: str, kind: type[R], problems: list[str]) -> Iterator[R]:
    decode, above = msgspec.json.Decoder(kind).decode, str(parent)
    for entry in os.listdir(parent) if parent.is_dir() else ():
        path, record = f"{above}/{entry}/{name}", None
        try:
            with open(path, "rb", buffering=0) as file, suppress(msgspec.DecodeError):
                record = decode(file.readall())
            usable = record and record.version <= kind.FORMAT
            yield (
                record if record and usable else files.load(Path(path), kind)
            )  # says what is wrong
        except (FileNotFoundError, NotADirectoryError):
            continue  # just begun, or just reaped
        except (QQError, OSError) as error:
            problems.append(str(error))


def runs(repo: Repository, problems: list[str]) -> dict[str, Brief]:
    """As they truly stand. Records that cannot be read are named in `problems`."""
    found = {run.run_id: run for run in _each(repo.state.runs, "run.json", Brief, problems)}
    for run_id in [run.run_id for run in found.values() if run.outcome is Outcome.RUNNING]:
        if not files.is_locked(repo.state.run(run_id).lock):
            from qq.dispatch import recovery  # slow to import, and seldom needed

            true = recovery.current(repo, run_id)
            found[run_id] = msgspec.convert(true, Brief, from_attributes=True)
    return found


def open_changes(repo: Repository, problems: list[str]) -> list[Change]:
    """Those not retired, as they truly stand."""
    stored = _each(repo.state.changes, "change.json", Change, problems)
    return [
        changes.get(repo, change.task) if change.outcome is Outcome.RUNNING else change
        for change in stored
        if change.stage != "retired"
    ]


def spent_since(repo: Repository, run: Brief, since: datetime) -> Usage:
    """For a run that began before `since`, and went on or was resumed after it."""
    from qq.dispatch.runs import events

    calls = (event for event, _ in events(repo, run.run_id) if event.time >= since)
    return sum((call.usage for call in calls if call.usage), Usage())
