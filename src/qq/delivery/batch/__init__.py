"""Many deliveries at once: a thread for each, started in order as job slots come free."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Literal

from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.core.stop import Stop
from qq.delivery import changes, deliver, delivery, lifecycle
from qq.delivery.batch import conflicts
from qq.delivery.changes import Change, Taken
from qq.delivery.slots import Slot
from qq.dispatch.admission import Options
from qq.dispatch.budget import Budget
from qq.dispatch.journal import Watcher
from qq.observe.spans import now
from qq.observe.usage import Usage
from qq.tasks.backlog import tasks
from qq.tasks.backlog.listing import Backlog
from qq.tasks.base import Task

JOBS = 2
_LOOK_AGAIN = 60  # seconds between looks for a merged dependency
_WORST_FIRST = (
    Outcome.CANCELED, Outcome.FAILED, Outcome.EXHAUSTED, Outcome.PAUSED, Outcome.BLOCKED,
    Outcome.REFUSED,
)  # fmt: skip
# `waiting` for a dependency and `taken` by another qq are no failures.
State = Outcome | Literal["queued", "waiting", "taken"]


@dataclass
class Entry:
    task: Task
    state: State = "queued"
    reason: str = ""
    waiting_on: list[str] = field(default_factory=list)
    started: datetime | None = None
    change: Change | None = None
    budget: Budget | None = None

    @property
    def spent(self) -> Usage:
        """In this batch. A Change's own `usage` includes earlier ones."""
        return self.budget.spent if self.budget else Usage()


class Batch:
    def __init__(
        self,
        repo: Repository,
        named: list[str],
        options: Options,
        task_budget: Callable[[], Budget],
        jobs: int = JOBS,
    ) -> None:
        """Takes the `named` Tasks in that order, or else every open one by priority."""
        self.repo, self.options, self.task_budget, self.jobs = repo, options, task_budget, jobs
        self.started, self.stop = now(), Stop(also=[budget.check for budget in options.budgets])
        backlog = self._load()
        chosen = [backlog.get(task) for task in named] or backlog.open()
        self.entries = [Entry(task) for task in {task.id: task for task in chosen}.values()]
        self.problems = backlog.problems
        for entry in self.entries:
            self._classify(entry, backlog)
        if self._having("queued"):
            delivery.refuse_early(repo, self._options(task_budget()))

    def run(self, tell: delivery.Teller, watch: Callable[[str], Watcher]) -> None:
        """Returns when no Task can go further. `watch` gives a Task's watcher."""
        threads: list[threading.Thread] = []
        try:
            while entry := self._next():
                slot = Slot(self.jobs)
                slot.take(self.stop, partial(tell, entry.task.id, "waiting for a job slot"))
                entry.state, entry.started = Outcome.RUNNING, now()
                work = (entry, slot, tell, watch(entry.task.id))
                threads.append(threading.Thread(target=self._deliver, args=work))
                threads[-1].start()
        except QQError as error:  # Ctrl-C, or the budget
            for entry in self._having("queued"):
                entry.state, entry.reason = error.outcome, f"Not started. {error}"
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
        for task in tasks.load(self.repo).open():
            with suppress(QQError):  # a damaged record is its own Task's failure
                change = changes.find(self.repo, task.id)
                if change and change.is_offered:
                    unmerged.append(change)
        return unmerged

    def _having(self, state: State) -> list[Entry]:
        return [entry for entry in self.entries if entry.state == state]

    def _options(self, task_budget: Budget) -> Options:
        return replace(self.options, budgets=(*self.options.budgets, task_budget))

    def _load(self) -> Backlog:
        self._looked = time.monotonic()
        self.repo.fetch()
        return tasks.load(self.repo)

    def _classify(self, entry: Entry, backlog: Backlog) -> None:
        try:
            task = entry.task = backlog.get(entry.task.id)
            entry.waiting_on = [] if task.done else lifecycle.waiting_on(self.repo, backlog, task)
        except QQError as error:
            entry.state, entry.reason = error.outcome, str(error)
            return
        if task.done:
            entry.state, entry.reason = Outcome.SUCCEEDED, "It is done already."
        elif entry.waiting_on:
            entry.state = "waiting"
            entry.reason = f"It waits for {', '.join(entry.waiting_on)} to be merged."
        else:
            entry.state, entry.reason = "queued", ""

    def _next(self) -> Entry | None:
        """Waits for a Task that can start, for as long as others are running."""
        while True:
            self.stop.check()
            idle = not (self._having(Outcome.RUNNING) or self._having("queued"))
            if self._having("waiting") and (idle or time.monotonic() > self._looked + _LOOK_AGAIN):
                with suppress(QQError, OSError):  # they go on waiting
                    backlog = self._load()
                    for entry in self._having("waiting"):
                        self._classify(entry, backlog)
            for entry in self._having("queued"):
                if not changes.is_alive(self.repo, entry.task.id):
                    return entry
                entry.state, entry.reason = "taken", str(changes.busy(entry.task.id))
            if idle:
                return None
            time.sleep(0.05)

    def _deliver(self, entry: Entry, slot: Slot, tell: delivery.Teller, watch: Watcher) -> None:
        entry.budget = self.task_budget()
        options = self._options(entry.budget)
        state: State
        try:
            with delivery.begin(self.repo, entry.task.id, options, tell, slot=slot) as work:
                entry.change, work.watch = work.change, watch
                if work.change.ended and work.change.ended > self.started:
                    raise Taken(f"Another qq has just delivered it: {work.change.outcome}.")
                deliver.deliver(work)
            state, entry.reason = work.change.outcome, work.change.reason
        except QQError as error:
            state, entry.reason = "taken" if isinstance(error, Taken) else error.outcome, str(error)
        except Exception as error:  # not even a fault in qq may hold the other Tasks up
            state, entry.reason = Outcome.FAILED, f"{type(error).__name__}: {error}"
        slot.release()
        entry.state = state
        tell(entry.task.id, f"{state}: {entry.reason}")
