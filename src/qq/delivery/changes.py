"""A Change: one Task's branch, worktree and pull request, and qq's record of how far it got."""

import re
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from qq.core import files
from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.forges.base import Check, PullRequest
from qq.observe.spans import Context
from qq.observe.usage import Usage

UNCHECKED_COMMITS = "It has commits that qq has not checked."
Stage = Literal[
    "starting", "started", "implementing", "reviewing", "publishing", "waiting for CI", "ready",
    "merged", "landed", "retired",
]  # fmt: skip


class Taken(QQError):
    """The Task is in the hands of another qq, here or on another machine."""


class Feedback(Struct):
    """Something that goes back to the implementer."""

    headline: str
    text: str
    keys: list[str] = []  # of the CI jobs and comments in it, each of which is sent back once
    # Where things stood when it was raised.
    head: str = ""
    turn: int = 0


class Flags(Struct):
    """What the command asked for: its model, and the tightest of each kind of cap."""

    model: str | None = None
    timeout: float | None = None
    usd: float | None = None
    tokens: int | None = None
    seconds: float | None = None


class Change(files.Record, kw_only=True):
    task: str
    title: str
    branch: str
    worktree: str
    base: str
    started: datetime
    stage: Stage = "starting"
    outcome: Outcome = Outcome.PAUSED  # of the latest delivery
    reason: str = "No delivery has run yet."
    flags: Flags = field(default_factory=Flags)  # of the latest delivery
    ended: datetime | None = None
    trace: Context | None = None
    usage: Usage = Usage()
    runs: list[str] = []
    # Each step writes down what it has done, so that a delivery can be killed anywhere.
    attempts: int = 1
    out_of_attempts: bool = False
    terms: str = ""  # a digest of what the Task asked for when the implementer was last told
    implementer: str | None = None
    feedback: Feedback | None = None
    answered: list[str] = []
    checked: str | None = None  # the commit that passed the checks
    gate: Literal["green", "red", "unchecked"] = "unchecked"
    reviews: dict[str, str] = {}  # of `checked`: each reviewer role's run
    earlier_findings: list[str] = []
    copies: list[str] = []  # uncommitted Task files that a merge by hand would trip over
    pushed: str | None = None
    pull_request: PullRequest | None = None
    ci: Literal["green", "red", "none"] | None = None
    ci_checks: list[Check] = []
    described: str | None = None  # the commit, CI and review that the finished body shows

    @property
    def where(self) -> str:
        return self.pull_request.url if self.pull_request else self.branch

    @property
    def is_offered(self) -> bool:
        """Whether it is there for the operator to merge."""
        if self.pull_request:
            return self.pull_request.state == "open" and self.stage != "retired"
        return self.stage == "ready"

    def relies_on(self, run_id: str) -> bool:
        """Whether its delivery would go on from that run."""
        over = self.stage in ("merged", "landed", "retired")
        return not over and run_id in (self.implementer, *self.reviews.values())


def folder(repo: Repository, task_id: str) -> Path:
    return repo.state.changes / re.sub(r"[^\w.-]|^\.", "_", task_id.lower())


def busy(task_id: str) -> Taken:
    return Taken(f"{task_id} is being worked on by another qq. See `qq change status {task_id}`.")


@contextmanager
def lock(repo: Repository, task_id: str) -> Iterator[None]:
    with ExitStack() as held:
        try:
            held.enter_context(files.lock(folder(repo, task_id) / "lock", "busy"))
        except QQError:
            raise busy(task_id) from None
        yield


def is_alive(repo: Repository, task_id: str) -> bool:
    return files.is_locked(folder(repo, task_id) / "lock")


def save(repo: Repository, change: Change) -> None:
    files.save(folder(repo, change.task) / "change.json", change, spare=True)


def find(repo: Repository, task_id: str) -> Change | None:
    """As it truly stands: a delivery whose process died is not running."""
    path = folder(repo, task_id) / "change.json"
    if not path.exists():
        return None
    alive = is_alive(repo, task_id)
    change = files.load(path, Change)
    if change.outcome is Outcome.RUNNING and not (alive or is_alive(repo, task_id)):
        change.outcome, change.reason = Outcome.FAILED, f"qq was killed while {change.stage}."
    return change


def get(repo: Repository, task_id: str) -> Change:
    if change := find(repo, task_id):
        return change
    raise QQError(f"{task_id} has no Change. See `qq change status`.")


def notice_new_commits(repo: Repository, found: list[Change]) -> None:
    """A Change is ready only while its branch is at the commit that was checked."""
    ready = [c for c in found if c.checked and (c.stage, c.outcome) == ("ready", Outcome.SUCCEEDED)]
    tips = repo.git.refs("refs/heads/qq") if ready else {}
    for change in ready:
        if tips.get(f"refs/heads/{change.branch}", change.checked) != change.checked:
            change.outcome, change.reason = Outcome.PAUSED, UNCHECKED_COMMITS


def task_ids(repo: Repository) -> list[str]:
    return sorted(path.parent.name for path in repo.state.changes.glob("*/change.json"))


def next_command(change: Change) -> str:
    """What moves a Change on, for the operator to type."""
    if change.stage == "retired":
        return ""
    if change.stage in ("merged", "landed"):
        return f"qq change {'land' if change.stage == 'merged' else 'retire'} {change.task}"
    if change.outcome is Outcome.RUNNING:
        at_work = change.runs and change.stage in ("implementing", "reviewing")
        return f"qq runs log -f {change.runs[-1]}" if at_work else ""
    if change.outcome is Outcome.SUCCEEDED and change.stage == "ready":
        land = f"qq change land {change.task}"
        if change.pull_request:
            return f"merge {change.pull_request.url}, then: {land}"
        merge = f"git merge {change.branch} && {land}"
        stash = ["git", "stash", "push", "-qum", change.branch, "--", *change.copies]
        return f"{shlex.join(stash)} && {merge}" if change.copies else merge
    return f"qq deliver {change.task}"
