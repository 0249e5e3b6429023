"""Many deliveries at once: a thread for each, started in order as job slots come free."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from qq import forges, tasks
from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.core.stop import Stop
from qq.core.text import count
from qq.delivery import changes, loop, opening, refresh, status
from qq.delivery.batch import records, selection, together
from qq.delivery.batch.entry import Entry, State
from qq.delivery.batch.records import Roster, Together, Unstarted
from qq.delivery.changes import Taken
from qq.delivery.context import Teller
from qq.delivery.dependencies import Dependencies, waits_for
from qq.delivery.slots import Slot
from qq.dispatch.admission import Options
from qq.dispatch.budget import Budget
from qq.dispatch.journal import Watcher
from qq.observe.spans import now
from qq.observe.usage import Usage
from qq.tasks.base import TaskList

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


class Batch:
    def __init__(
        self,
        repo: Repository,
        wanted: list[str] | selection.Filter,
        options: Options,
        *,
        task_budget: Callable[[], Budget],
        jobs: int = JOBS,
        stack: bool = False,
    ) -> None:
        """Takes the named Tasks in that order, or else those meant for qq, by priority."""
        self.repo = repo
        self.options = options
        self.task_budget = task_budget
        self.jobs = jobs
        self.stack = stack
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
        self.together = Together()
        self._delivered: deque[str] = deque()  # whose dependents have yet to be looked at
        self._ended = threading.Event()
        self._forge = forges.connect(repo) if self.entries else None
        self._classify(self.entries)
        if self._having("queued"):
            opening.preflight(repo, self._options(task_budget()))

    def run(self, tell: Teller, watch: Callable[[str], Watcher]) -> None:
        """Returns when no Task can go further. `watch` gives a Task's watcher."""
        with records.running(self.repo) as id:
            self._roster = Roster(id=id, started=self.started)
            try:
                while entry := self._next():
                    self._start(entry, tell, watch(entry.task.id))
            except QQError as error:  # Ctrl-C, or the budget
                for entry in self._having("queued"):
                    entry.settle(error.outcome, f"Not started. {error}")
            finally:
                while self._having(Outcome.RUNNING):
                    self._pause()
            self._take_stock()
            self._check_together(tell)

    def _start(self, entry: Entry, tell: Teller, watch: Watcher) -> None:
        slot = Slot(self.jobs)
        stop = Stop(also=[self.stop.check, self._take_stock])
        slot.take(stop, partial(tell, entry.task.id, "waiting for a job slot"))
        if entry.state != "queued":  # it was canceled meanwhile
            slot.release()
            return
        thread = threading.Thread(target=self._deliver, args=(entry, slot, tell, watch))
        entry.state = Outcome.RUNNING
        entry.started = now()
        try:
            thread.start()
        except RuntimeError as error:  # the machine has no thread to spare
            slot.release()
            entry.settle(Outcome.FAILED, f"Not started: {error}")

    def _pause(self) -> None:
        """Sleeps briefly, or until a delivery ends."""
        self._take_stock()
        if self._ended.wait(0.25):
            self._ended.clear()

    @property
    def outcome(self) -> Outcome:
        return next((o for o in _WORST_FIRST if self._having(o)), Outcome.SUCCEEDED)

    @property
    def tally(self) -> str:
        """How many Tasks are in each state, and how many clash, in a sentence or two."""
        states = Counter(entry.state for entry in self.entries)
        counts = ", ".join(f"{number} {state}" for state, number in states.items())
        clashes = len(self.together.conflicts)
        ending = f" {count(clashes, 'conflict')} between Changes." if clashes else ""
        return f"{counts or 'No Task is ready'}.{ending}"

    @property
    def spent(self) -> Usage:
        return sum((entry.spent for entry in self.entries), Usage())

    def _check_together(self, tell: Teller) -> None:
        """Checks cost no money, so only Ctrl-C and the cap on time stop them."""
        stop = Stop(also=[budget.check_time for budget in self.options.budgets])
        try:
            self._complain(refresh.refresh(self.repo))
            self.together = together.check(self.repo, stop, partial(tell, "together"))
        except (QQError, OSError) as error:
            self.together = Together(problems=[f"Conflicts were not looked for. {error}"])

    def _take_stock(self) -> None:
        """Obeys requests to cancel, and lets other commands see the Tasks that are not started."""
        for entry in self._having("queued") + self._having("waiting"):
            if self.repo.state.change(entry.task.id).cancel_request.exists():
                entry.settle(Outcome.CANCELED, "Canceled by the operator.")
        unstarted = []
        for entry in self.entries:
            if not entry.status and entry.state is not Outcome.SUCCEEDED:
                state = "queued" if entry.state is Outcome.RUNNING else entry.state
                unstarted.append(Unstarted(entry.task.id, entry.task.title, state, entry.reason))
        if unstarted != self._roster.tasks:
            self._roster.tasks = unstarted
            with suppress(OSError):  # a full disk is each delivery's to report
                records.save(self.repo, self._roster)

    def _having(self, state: State) -> list[Entry]:
        return [entry for entry in self.entries if entry.state == state]

    def _options(self, task_budget: Budget) -> Options:
        return replace(self.options, budgets=(*self.options.budgets, task_budget))

    def _load(self) -> TaskList:
        self._looked = time.monotonic()
        self.repo.fetch()
        self._listed = tasks.source(self.repo).load()
        return self._listed

    def _classify(self, entries: list[Entry]) -> None:
        """Settles whether each can start, by the Tasks as they were last read."""
        needs = Dependencies(self.repo, self._listed, self._forge)
        for entry in entries:
            try:
                task = entry.task = self._listed.get(entry.task.id)
                done = task.done and not needs.has_unmerged_work(task.id)
                entry.waiting_on = [] if done else needs.in_the_way(task, self.stack)
                entry.dependencies = needs.ids(task)
            except QQError as error:
                entry.settle(error.outcome, str(error))
                continue
            if done:
                entry.settle(Outcome.SUCCEEDED, "It is done already.")
            elif entry.waiting_on:
                entry.settle("waiting", f"It {waits_for(entry.waiting_on, self.stack)}")
            else:
                entry.settle("queued")

    def _next(self) -> Entry | None:
        """Waits for a Task that can start, for as long as others are running."""
        while True:
            self.stop.check()
            running = self._running()
            self._wake_dependents()
            idle = not (running or self._having("queued"))
            if self._having("waiting") and (idle or time.monotonic() > self._looked + _LOOK_AGAIN):
                self._look_again()
            queued = self._having("queued")
            # A stack is delivered from its root up, so that each new commit flows down at once.
            ahead = running | {entry.task.id for entry in queued}
            for entry in queued:
                if not ahead.isdisjoint(entry.dependencies):
                    continue
                if not changes.is_locked(self.repo, entry.task.id):
                    return entry
                entry.settle("taken", str(changes.busy(entry.task.id)))
            if not (running or queued):
                return None
            self._pause()

    def _running(self) -> set[str]:
        return {entry.task.id for entry in self._having(Outcome.RUNNING)}

    def _wake_dependents(self) -> None:
        while self.stack and self._delivered:
            task = self._delivered.popleft()
            unstarted = self._having("waiting") + self._having("queued")
            self._classify([entry for entry in unstarted if task in entry.dependencies])

    def _look_again(self) -> None:
        try:
            self._load()
            self._classify(self._having("waiting"))
        except (QQError, OSError) as error:  # they go on waiting
            self._complain([f"The Tasks could not be read again. {error}"])

    def _complain(self, problems: list[str]) -> None:
        self.problems = list(dict.fromkeys(self.problems + problems))

    def _deliver(self, entry: Entry, slot: Slot, tell: Teller, watch: Watcher) -> None:
        entry.budget = self.task_budget()
        options = self._options(entry.budget)
        ending: tuple[State, str]
        try:
            task = entry.task.id
            with opening.begin(
                self.repo, task, options, tell=tell, slot=slot, stack=self.stack
            ) as work:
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
        try:
            tell(entry.task.id, f"{ending[0]}: {ending[1]}")
        finally:
            self._delivered.append(entry.task.id)
            entry.settle(*ending)
            self._ended.set()
