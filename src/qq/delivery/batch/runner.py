"""Many deliveries at once: a thread for each, started in order as job slots come free."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Literal

from qq import forges, tasks
from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.core.stop import Stop
from qq.delivery import changes, loop, opening, status
from qq.delivery.batch import conflicts, selection
from qq.delivery.change import Change
from qq.delivery.changes import Taken
from qq.delivery.context import Teller
from qq.delivery.dependencies import Dependencies
from qq.delivery.facts import Retired
from qq.delivery.slots import Slot
from qq.delivery.status import Status
from qq.dispatch.admission import Options
from qq.dispatch.budget import Budget
from qq.dispatch.journal import Watcher
from qq.observe.spans import now
from qq.observe.usage import Usage
from qq.tasks.base import Task, TaskList

JOBS = 2
_LOOK_AGAIN = 60  # seconds between looks for a merged dependency
_WORST_FIRST = (
    Outcome.CANCELED,
    Outcome.FAILED,
    Outcome.EXHAUSTED,
    Outcome.PAUSED,
    Outcome.BLOCKED,
    Outcome.REFUSED,
)
# `waiting` for a dependency and `taken` by another qq are no failures.
State = Outcome | Literal["queued", "waiting", "taken"]


@dataclass
class Entry:
    task: Task
    state: State = "queued"
    reason: str = ""
    waiting_on: list[str] = field(default_factory=list)
    started: datetime | None = None
    status: Status | None = None
    budget: Budget | None = None

    def settle(self, state: State, reason: str = "") -> None:
        self.reason = reason
        self.state = state

    @property
    def spent(self) -> Usage:
        """In this batch. A Change's own `usage` includes earlier ones."""
        return self.budget.spent if self.budget else Usage()


class Batch:
    def __init__(
        self,
        repo: Repository,
        wanted: list[str] | selection.Filter,
        options: Options,
        *,
        task_budget: Callable[[], Budget],
        jobs: int = JOBS,
    ) -> None:
        """Takes the named Tasks in that order, or else those meant for qq, by priority."""
        self.repo = repo
        self.options = options
        self.task_budget = task_budget
        self.jobs = jobs
        self.started = now()
        self.stop = Stop(also=[budget.check for budget in options.budgets])
        listed = self._load()
        if isinstance(wanted, selection.Filter):
            chosen = selection.select(repo, listed, wanted)
        else:
            chosen = selection.Selection(list(map(listed.get, wanted)))
        self.entries = [Entry(task) for task in {task.id: task for task in chosen.tasks}.values()]
        self.left_out = chosen.left_out
        self.problems = listed.problems
        self._forge = forges.connect(repo) if self.entries else None
        for entry in self.entries:
            self._classify(entry, listed)
        if self._having("queued"):
            opening.preflight(repo, self._options(task_budget()))

    def run(self, tell: Teller, watch: Callable[[str], Watcher]) -> None:
        """Returns when no Task can go further. `watch` gives a Task's watcher."""
        threads: list[threading.Thread] = []
        try:
            while entry := self._next():
                slot = Slot(self.jobs)
                slot.take(self.stop, partial(tell, entry.task.id, "waiting for a job slot"))
                entry.state = Outcome.RUNNING
                entry.started = now()
                work = (entry, slot, tell, watch(entry.task.id))
                threads.append(threading.Thread(target=self._deliver, args=work))
                threads[-1].start()
        except QQError as error:  # Ctrl-C, or the budget
            for entry in self._having("queued"):
                entry.settle(error.outcome, f"Not started. {error}")
        finally:
            for thread in threads:
                thread.join()

    @property
    def outcome(self) -> Outcome:
        return next((o for o in _WORST_FIRST if self._having(o)), Outcome.SUCCEEDED)

    @property
    def spent(self) -> Usage:
        return sum((entry.spent for entry in self.entries), Usage())

    def conflicts(self) -> list[conflicts.Conflict]:
        """Between this batch's Changes, and with those of earlier ones that are still open."""
        try:
            found = conflicts.among(self.repo, self._offered())
        except (QQError, OSError) as error:
            self.problems.append(f"Conflicts were not looked for. {error}")
            return []
        own = {entry.task.id for entry in self.entries}
        return [conflict for conflict in found if own.intersection(conflict.tasks)]

    def _offered(self) -> list[Change]:
        unmerged = []
        for task in tasks.source(self.repo).load().open():
            with suppress(QQError):  # a damaged record is its own Task's failure
                change = changes.find(self.repo, task.id)
                if change and _is_offered(change):
                    unmerged.append(change)
        return unmerged

    def _having(self, state: State) -> list[Entry]:
        return [entry for entry in self.entries if entry.state == state]

    def _options(self, task_budget: Budget) -> Options:
        return replace(self.options, budgets=(*self.options.budgets, task_budget))

    def _load(self) -> TaskList:
        self._looked = time.monotonic()
        self.repo.fetch()
        return tasks.source(self.repo).load()

    def _classify(self, entry: Entry, listed: TaskList) -> None:
        needs = Dependencies(self.repo, listed, self._forge)
        try:
            task = entry.task = listed.get(entry.task.id)
            done = task.done and not needs.has_unmerged_work(task.id)
            waiting = [] if done else needs.waiting_on(task)
        except QQError as error:
            entry.settle(error.outcome, str(error))
            return
        entry.waiting_on = waiting
        if done:
            entry.settle(Outcome.SUCCEEDED, "It is done already.")
        elif waiting:
            entry.settle("waiting", f"It waits for {', '.join(waiting)} to be merged.")
        else:
            entry.settle("queued")

    def _next(self) -> Entry | None:
        """Waits for a Task that can start, for as long as others are running."""
        while True:
            self.stop.check()
            idle = not (self._having(Outcome.RUNNING) or self._having("queued"))
            if self._having("waiting") and (idle or time.monotonic() > self._looked + _LOOK_AGAIN):
                with suppress(QQError, OSError):  # they go on waiting
                    listed = self._load()
                    for entry in self._having("waiting"):
                        self._classify(entry, listed)
            for entry in self._having("queued"):
                if not changes.is_locked(self.repo, entry.task.id):
                    return entry
                entry.settle("taken", str(changes.busy(entry.task.id)))
            if idle:
                return None
            time.sleep(0.05)

    def _deliver(self, entry: Entry, slot: Slot, tell: Teller, watch: Watcher) -> None:
        entry.budget = self.task_budget()
        options = self._options(entry.budget)
        ending: tuple[State, str]
        try:
            with opening.begin(self.repo, entry.task.id, options, tell=tell, slot=slot) as work:
                ended = work.change.ending
                if ended and ended.time > self.started:
                    entry.status = status.status(work.change, work.observe())
                    raise Taken(f"Another qq has just delivered it: {ended.outcome}.")
                work.watch = watch
                entry.status = loop.deliver(work)
            ending = (entry.status.outcome, entry.status.reason)
        except Taken as error:
            ending = ("taken", str(error))
        except QQError as error:
            ending = (error.outcome, str(error))
        except Exception as error:  # not even a fault in qq may hold the other Tasks up
            ending = (Outcome.FAILED, f"{type(error).__name__}: {error}")
        slot.release()
        entry.settle(*ending)
        tell(entry.task.id, f"{entry.state}: {entry.reason}")


def _is_offered(change: Change) -> bool:
    """Whether it has been put before the operator to merge."""
    if change.latest(Retired):
        return False
    if pull := change.pull_request:
        return pull.state == "open"
    return change.ending is not None and change.ending.outcome is Outcome.SUCCEEDED
