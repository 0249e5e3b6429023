"""What needs the operator, what is running, and the week's spend: the answer of `qq status`."""

import os
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from msgspec import Struct

from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.core.text import count, format_duration
from qq.delivery import changes
from qq.delivery.changes import Change
from qq.observe.spans import now
from qq.observe.usage import Usage
from qq.studio import records
from qq.studio.records import Brief
from qq.upkeep.reap import latest

WEEK = timedelta(days=7)
REMOVE_DEMO = "qq demo --remove"
_URGENCY = ("ready", "blocked", "exhausted", "failed", "refused", "paused", "canceled", "merged")


class Place(Struct):
    id: str
    name: str
    path: str
    demo: bool


class Item(Struct, kw_only=True):
    kind: Literal["change", "run", "reap"]
    repository: Place
    name: str  # a Task's id or a run's
    title: str
    state: str  # ready, merged, landed, report, or an outcome
    detail: str = ""  # the question, or the reason
    next: str = ""
    since: datetime
    stage: str | None = None  # of a Change
    run_id: str | None = None  # the run that is working, or that asks
    gate: str | None = None  # None when there is no code to check
    usage: Usage = Usage()


class Spend(Struct):
    repository: Place
    runs: int
    usage: Usage


class Overview(Struct):
    waiting: list[Item] = []  # most urgent first
    running: list[Item] = []
    landed: list[Item] = []
    week: list[Spend] = []
    problems: list[str] = []

    @property
    def spent(self) -> str:
        """The demo's dollars are made up, so they are left out."""
        real = [spend for spend in self.week if not spend.repository.demo]
        usage, runs = sum((s.usage for s in real), Usage()), sum(s.runs for s in real)
        return f"{usage}, in {count(runs, 'run')}" if runs else "nothing spent"


def place(repo: Repository) -> Place:
    return Place(repo.id, repo.name, str(repo.primary), records.is_demo(repo))


def age(since: datetime) -> str:
    seconds = max(0, (now() - since).total_seconds())
    if seconds < 60:
        return f"{seconds:.0f}s"
    return format_duration(seconds // 60 * 60) if seconds < 86400 else f"{seconds // 86400:.0f}d"


def gather(repos: list[Repository]) -> Overview:
    found, since = Overview(), now() - WEEK
    for repo in repos:
        where, runs = place(repo), records.runs(repo, found.problems)
        groups = {"running": found.running, "landed": found.landed}
        for item in _items(repo, where, runs, since, found.problems):
            groups.get(item.state, found.waiting).append(item)
        if spent := [
            run.usage if run.started >= since else records.spent_since(repo, run, since)
            for run in runs.values()
            if not run.ended or run.ended >= since
        ]:
            found.week.append(Spend(where, len(spent), sum(spent, Usage())))
    rank = {state: number for number, state in enumerate(_URGENCY)}
    for items in (found.waiting, found.running, found.landed):
        items.sort(key=lambda item: (rank.get(item.state, len(rank)), -item.since.timestamp()))
    return found


def _items(
    repo: Repository, where: Place, runs: dict[str, Brief], since: datetime, problems: list[str]
) -> Iterator[Item]:
    shown: set[str] = set()
    found = records.open_changes(repo, problems)
    try:
        changes.notice_new_commits(repo, found)
    except (QQError, OSError) as error:
        problems.append(str(error))
    for change in found:
        # Without its worktree, a finished Change has been merged and reaped.
        if change.stage not in ("ready", "merged", "landed") or os.path.isdir(change.worktree):
            shown.update(change.runs)
            yield of_change(where, change, [runs[r] for r in change.runs if r in runs])
    for run in runs.values():
        if run.outcome is not Outcome.SUCCEEDED and run.run_id not in shown and _open(run, since):
            yield of_run(where, run)
    try:
        scan = latest.summary(repo)
    except QQError as error:
        problems.append(str(error))
        return
    if scan and not scan.applied and (scan.nominations or scan.failed):
        title = count(scan.nominations, "nomination") + ", and the scan failed" * scan.failed
        # By name: after another scan, `latest` would be a report without the operator's vetoes.
        step = f"qq reap apply {Path(scan.report).stem}" if scan.nominations else "qq reap scan"
        yield Item(
            kind="reap", repository=where, name="reap", title=title, state="report",
            detail=f"Read {scan.report}", next=step, since=scan.time,
        )  # fmt: skip


def _open(run: Brief, since: datetime) -> bool:
    """Whether a run outside any open Change is worth a line."""
    if run.outcome is Outcome.RUNNING:
        return True
    if run.task or run.outcome is Outcome.CANCELED:
        return False
    recent = (run.ended or run.started) >= since
    # A writer's question holds work up, and goes with its worktree. A reader's checkout stays.
    return (recent or (run.writes and run.outcome is Outcome.BLOCKED)) and os.path.isdir(
        run.worktree
    )


def of_run(where: Place, run: Brief) -> Item:
    detail, step = run.reason, f"qq runs resume {run.run_id}"
    if run.outcome is Outcome.RUNNING:
        detail, step = run.role, f"qq runs log -f {run.run_id}"
    elif run.outcome is Outcome.BLOCKED:
        asked = "\n".join(run.envelope.open_questions) if run.envelope else ""
        detail, step = asked or run.reason, f'{step} "ANSWER"'
    return Item(
        kind="run", repository=where, name=run.run_id, title=run.title, state=run.outcome.value,
        detail=detail, next=step, since=run.ended or run.started, run_id=run.run_id,
        gate=run.gate if run.writes else None, usage=run.usage,
    )  # fmt: skip


def of_change(where: Place, change: Change, runs: list[Brief]) -> Item:
    """A run can be resumed apart from its delivery, and then it knows better than the Change."""
    item = Item(
        kind="change", repository=where, name=change.task, title=change.title,
        state=change.outcome.value, detail=change.reason, next=changes.next_command(change),
        since=change.ended or change.started, stage=change.stage,
        gate=change.gate if change.runs else None, usage=sum((r.usage for r in runs), Usage()),
    )  # fmt: skip
    working = next((run for run in runs if run.outcome is Outcome.RUNNING), None)
    needed = [run for run in runs if change.relies_on(run.run_id)]
    asking = next((run for run in needed if run.outcome is Outcome.BLOCKED), None)
    resumed = [run for run in runs if run.ended and change.ended and run.ended > change.ended]
    if change.stage in ("merged", "landed", "retired"):
        item.state = change.stage
    elif working:
        item.state, item.detail, item.run_id = "running", working.role, working.run_id
        item.next = of_run(where, working).next
    elif change.outcome is Outcome.RUNNING:
        item.detail, item.next = change.stage, f"qq change status {change.task}"
    elif asking:
        asked = of_run(where, asking)
        item.state, item.detail, item.run_id = "blocked", asked.detail, asking.run_id
        item.next = f"{asked.next} --deliver"
    elif resumed:
        item.state, item.next = "paused", f"qq deliver {change.task}"
        item.detail = f"The {resumed[-1].role} was resumed, and ended {resumed[-1].outcome}."
    elif change.outcome is Outcome.SUCCEEDED:
        item.state = "ready" if change.stage == "ready" else "paused"
    if where.demo:
        item.next = REMOVE_DEMO
    return item
