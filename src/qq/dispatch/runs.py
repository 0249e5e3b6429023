"""qq's record of each run. It lives beside the delegate's folders, never inside them."""

import os
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from qq.core import files, paths
from qq.core.errors import Outcome, QQError
from qq.core.git import Commit
from qq.core.repository import Registration, Repository
from qq.dispatch.checks import Result
from qq.dispatch.envelope import Envelope
from qq.dispatch.events import Event
from qq.dispatch.private_git import Loan
from qq.dispatch.sandbox.denials import Denial
from qq.observe.spans import Context, Phase, now
from qq.observe.usage import Usage


class Run(files.Record, kw_only=True):
    run_id: str
    outcome: Outcome = Outcome.RUNNING
    reason: str = ""
    title: str
    task: str | None = None
    role: str
    phase: Phase
    writes: bool
    agent: str
    model: str
    sandbox: str
    timeout: float
    worktree: str
    branch: str | None
    started: datetime
    ended: datetime | None = None
    trace: Context  # of the latest start or resume
    resumed: datetime | None = None
    usage: Usage = Usage()
    turns: int = 0
    briefed: bool = False  # the agent's session holds the work order
    envelope: Envelope | None = None
    problems: list[str] = []  # why the latest turn was not accepted
    # What qq measured.
    base: str
    head: str
    floor: str  # history that may not be rewritten ends here
    others: list[str] = []  # commits on the branch that are not the delegate's
    commits: list[Commit] = []
    files_changed: list[str] = []
    uncommitted: list[str] = []
    gate: Literal["green", "red", "unchecked"] = "unchecked"
    checks: list[Result] = []
    red_on_base: bool | None = None
    warnings: list[str] = []  # commits that did not come home, or that hold a credential
    denials: list[Denial] = []
    # Uncommitted before the delegate started, with a hash of each file.
    found_dirty: dict[str, str] = {}
    # Private git folders whose commits have not been brought home yet.
    loans: list[Loan] = []


def new_id() -> str:
    return f"{now():%Y%m%d-%H%M%S}-{os.urandom(2).hex()}"


def folder(repo: Repository, run_id: str) -> Path:
    return repo.state / "runs" / run_id


def save(repo: Repository, run: Run) -> None:
    files.save(folder(repo, run.run_id) / "run.json", run, spare=True)


def load(repo: Repository, run_id: str) -> Run:
    """As stored. `recovery.current` also notices a run whose process died."""
    return files.load(folder(repo, run_id) / "run.json", Run)


def is_alive(repo: Repository, run_id: str) -> bool:
    return files.is_locked(folder(repo, run_id) / "lock")


def ids(repo: Repository) -> list[str]:
    """Oldest first."""
    return sorted(path.parent.name for path in repo.state.glob("runs/*/run.json"))


def find(reference: str) -> tuple[Repository, str]:
    """A run of any repository, by its id or by a unique end of it."""
    valid = re.fullmatch(r"[\w-]+", reference)
    found = sorted(paths.state_dir().glob(f"repos/*/runs/*{reference}/run.json")) if valid else []
    if not found:
        raise QQError(f"No run is named '{reference}'. See `qq runs list --all`.")
    if len(found) > 1:
        raise QQError(f"'{reference}' could be any of {len(found)} runs. Give the whole id.")
    registration = files.load(found[0].parents[2] / "repository.json", Registration)
    return Repository(Path(registration.common)), found[0].parent.name


def events(repo: Repository, run_id: str, offset: int = 0) -> Iterator[tuple[Event, int]]:
    """Each whole event from byte `offset` on, with the offset after it."""
    path = folder(repo, run_id) / "events.jsonl"
    if not path.exists():
        return
    with path.open("rb") as file:
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):
                return
            offset += len(line)
            try:
                yield msgspec.json.decode(line, type=Event), offset
            except msgspec.DecodeError:
                continue  # torn by a crash
