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
from qq.delivery import survey
from qq.delivery.batch import report
from qq.delivery.batch.conflicts import Conflict
from qq.delivery.batch.records import Green
from qq.delivery.change import Change
from qq.delivery.status import Status
from qq.dispatch.record import Run
from qq.observe.spans import now
from qq.observe.usage import Usage
from qq.studio import records
from qq.upkeep.reap import latest

WEEK = timedelta(days=7)
REMOVE_DEMO = "qq demo --remove"
_URGENCY = (
    "ready",
    "blocked",
    "exhausted",
    "failed",
    "refused",
    "unknown",
    "paused",
    "canceled",
    "stacked",
    "merged",
)


class Place(Struct):
    id: str
    name: str
    path: str
    demo: bool


class Item(Struct, kw_only=True):
    kind: Literal["change", "run", "reap", "task"]
    repository: Place
    name: str  # a Task's id or a run's
    title: str
    state: str  # ready, merged, landed, report, unknown, or an outcome
    detail: str = ""  # the question, or the reason
    next: str = ""
    since: datetime
    stage: str | None = None  # of a Change
    run_id: str | None = None  # the run that is working, or that asks
    gate: str | None = None  # None when there is no code to check
    usage: Usage = Usage()
    target_moved: bool = False  # since a Change's checks
    attention: list[str] = []  # what to know before merging
    proof: str | None = None  # its verdict
    url: str | None = None  # of its pull request
    stacked_on: tuple[str, ...] = ()


class Spend(Struct):
    repository: Place
    runs: int
    usage: Usage


class Merging(Struct):
    repository: Place
    order: list[str]
    green: Green
    conflicts: list[Conflict]


class Overview(Struct):
    waiting: list[Item] = []  # most urgent first
    running: list[Item] = []
    landed: list[Item] = []
    unstarted: list[Item] = []
    merging: list[Merging] = []
    week: list[Spend] = []
    problems: list[str] = []

    @property
    def spent(self) -> str:
        """The demo's dollars are made up, so they are left out."""
        real = [spend for spend in self.week if not spend.repository.demo]
        usage = sum((spend.usage for spend in real), Usage())
        runs = sum(spend.runs for spend in real)
        return f"{usage}, in {count(runs, 'run')}" if runs else "nothing spent"


def place(repo: Repository) -> Place:
    return Place(repo.id, repo.name, str(repo.primary), records.is_demo(repo))


def age(since: datetime) -> str:
    seconds = max(0, (now() - since).total_seconds())
    if seconds < 60:
        return f"{seconds:.0f}s"
    return format_duration(seconds // 60 * 60) if seconds < 86400 else f"{seconds // 86400:.0f}d"


def gather(repos: list[Repository]) -> Overview:
    found = Overview()
    since = now() - WEEK
    groups = {"running": found.running, "landed": found.landed}
    for repo in repos:
        runs = [run for run in records.all_runs(repo, found.problems) if _may_matter(run, since)]
        surveyed = survey.of_open(repo, found.problems)
        for item in _items(repo, surveyed, runs, found.problems):
            groups.get(item.state, found.waiting).append(item)
        try:
            _add_batches(found, repo, {one.task: one for _, one in surveyed if one})
        except (QQError, OSError) as error:
            found.problems.append(str(error))
        recent = [run for run in runs if not run.progress.ended or run.progress.ended >= since]
        if recent:
            spent = sum((records.spent_since(repo, run, since) for run in recent), Usage())
            found.week.append(Spend(place(repo), len(recent), spent))
    for items in (found.waiting, found.running, found.landed):
        items.sort(key=_most_urgent_first)
    found.problems = list(dict.fromkeys(found.problems))
    return found


def _may_matter(run: Run, since: datetime) -> bool:
    """Whether a run is recent, or may still wait for an answer."""
    ended = run.progress.ended
    return not ended or ended >= since or run.progress.outcome is Outcome.BLOCKED


def _add_batches(found: Overview, repo: Repository, standing: dict[str, Status]) -> None:
    for one, since in report.unstarted(repo, standing, now() - WEEK):
        item = Item(
            kind="task",
            repository=place(repo),
            name=one.task,
            title=one.title,
            state=one.state,
            detail=one.reason,
            since=since,
        )
        found.unstarted.append(item)
    if merging := report.merging(repo, standing):
        found.merging.append(Merging(place(repo), *merging))


def _most_urgent_first(item: Item) -> tuple[int, float]:
    rank = _URGENCY.index(item.state) if item.state in _URGENCY else len(_URGENCY)
    return rank, -item.since.timestamp()


def _items(
    repo: Repository,
    surveyed: list[tuple[Change, Status | None]],
    runs: list[Run],
    problems: list[str],
) -> Iterator[Item]:
    where = place(repo)
    shown: set[str] = set()
    for change, found in surveyed:
        if not survey.was_reaped(repo, change, found):
            shown.update(change.runs)
            yield of_change(where, found) if found else _of_unknown(where, change)
    since = now() - WEEK
    for run in runs:
        if _is_worth_a_line(run, since) and run.run_id not in shown:
            yield of_run(where, run)
    try:
        scan = latest.summary(repo)
    except QQError as error:
        problems.append(str(error))
        return
    if scan and not scan.applied and (scan.nominations or scan.failed):
        yield _of_scan(where, scan)


def _of_scan(where: Place, scan: latest.Summary) -> Item:
    title = count(scan.nominations, "nomination")
    if scan.failed:
        title += ", and the scan failed"
    # By name: after another scan, `latest` would be a report without the operator's vetoes.
    step = f"qq reap apply {Path(scan.report).stem}" if scan.nominations else "qq reap scan"
    return Item(
        kind="reap",
        repository=where,
        name="reap",
        title=title,
        state="report",
        detail=f"Read {scan.report}",
        next=step,
        since=scan.time,
    )


def _is_worth_a_line(run: Run, since: datetime) -> bool:
    """Whether a run that is part of no open Change is shown."""
    outcome = run.progress.outcome
    if outcome is Outcome.RUNNING:
        return True
    if run.asked.task or outcome in (Outcome.SUCCEEDED, Outcome.CANCELED):
        return False
    recent = (run.progress.ended or run.progress.started) >= since
    # A writer's question holds work up, and goes with its worktree. A reader's checkout stays.
    holds_work_up = run.asked.writes and outcome is Outcome.BLOCKED
    return (recent or holds_work_up) and os.path.isdir(run.asked.worktree)


def _detail(run: Run) -> str:
    """Who is working, or the question, or the reason."""
    if run.progress.outcome is Outcome.RUNNING:
        return run.asked.role
    asked = "\n".join(run.questions) if run.progress.outcome is Outcome.BLOCKED else ""
    return asked or run.progress.reason


def of_run(where: Place, run: Run) -> Item:
    steps = {
        Outcome.RUNNING: f"qq runs log -f {run.run_id}",
        Outcome.BLOCKED: f'qq runs resume {run.run_id} "ANSWER"',
    }
    return Item(
        kind="run",
        repository=where,
        name=run.run_id,
        title=run.asked.title,
        state=run.progress.outcome.value,
        detail=_detail(run),
        next=steps.get(run.progress.outcome, f"qq runs resume {run.run_id}"),
        since=run.progress.ended or run.progress.started,
        run_id=run.run_id,
        gate=run.measured.gate if run.asked.writes else None,
        usage=run.progress.usage,
    )


def of_change(where: Place, found: Status) -> Item:
    run = found.active_run
    step = found.next
    if found.outcome is Outcome.RUNNING:
        step = step or f"qq change status {found.task}"
    return Item(
        kind="change",
        repository=where,
        name=found.task,
        title=found.title,
        state=found.state,
        detail=_detail(run) if run else found.reason or found.stage,
        next=REMOVE_DEMO if where.demo else step,
        since=found.since,
        stage=found.stage,
        run_id=run.run_id if run else None,
        gate=found.gate if found.runs else None,
        usage=found.usage,
        target_moved=found.target_moved,
        attention=found.attention,
        proof=found.proof.verdict if found.proof else None,
        url=found.pull_request.url if found.pull_request else None,
        stacked_on=found.stacked_on,
    )


def _of_unknown(where: Place, change: Change) -> Item:
    return Item(
        kind="change",
        repository=where,
        name=change.task,
        title=change.title,
        state="unknown",
        detail="qq could not tell where it stands.",
        next=f"qq change status {change.task}",
        since=change.started,
    )
