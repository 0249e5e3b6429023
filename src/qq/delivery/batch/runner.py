"""Many deliveries at once: a thread for each, started in order as job slots come free."""

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from qq.core.errors import Outcome, QQError
from qq.core.stop import Stop
from qq.core.text import count
from qq.delivery import loop, notices, opening, refresh, status
from qq.delivery.batch import records, together
from qq.delivery.batch.lineup import Entry, Lineup, State
from qq.delivery.batch.records import Roster, Together
from qq.delivery.changes import Taken
from qq.delivery.context import Teller
from qq.delivery.slots import Slot
from qq.dispatch.admission import Options
from qq.dispatch.budget import Budget
from qq.dispatch.journal import Watcher
from qq.observe.spans import now
from qq.observe.usage import Usage

JOBS = 2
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
        lineup: Lineup,
        options: Options,
        *,
        task_budget: Callable[[], Budget],
        jobs: int = JOBS,
    ) -> None:
        self.lineup = lineup
        self.repo = lineup.repo
        self.options = options
        self.task_budget = task_budget
        self.jobs = jobs
        self.stop = Stop(also=[budget.check for budget in options.budgets])
        self.together = Together()
        self._ended = threading.Event()
        self._is_concluded = False
        self._stopped_by: Outcome | None = None
        self._last_notice = ""
        if lineup.having("queued") or lineup.is_endless:
            opening.preflight(self.repo, self._options(task_budget()))

    @property
    def outcome(self) -> Outcome:
        return next(filter(self.lineup.having, _WORST_FIRST), Outcome.SUCCEEDED)

    @property
    def tally(self) -> str:
        """How many Tasks are in each state, and how many clash, in a sentence or two."""
        states = Counter(entry.state for entry in self.lineup.entries)
        counts = ", ".join(f"{number} {state}" for state, number in states.items())
        clashes = len(self.together.conflicts)
        ending = f" {count(clashes, 'conflict')} between Changes." if clashes else ""
        return f"{counts or 'No Task is ready'}.{ending}"

    @property
    def spent(self) -> Usage:
        return sum((entry.spent for entry in self.lineup.entries), Usage())

    def run(self, tell: Teller, watch: Callable[[str], Watcher]) -> None:
        """Returns when no Task can go further, or it must stop. `watch` gives a Task's watcher."""
        self.lineup.tell = tell
        with records.running(self.repo) as id:
            self._roster = Roster(id=id, started=self.lineup.started)
            try:
                while entry := self._next(tell):
                    self._start(entry, tell, watch(entry.task.id))
            except QQError as error:  # Ctrl-C, or the budget
                self._stopped_by = error.outcome
                tell("batch", str(error))
                for entry in self.lineup.having("queued"):
                    entry.settle(error.outcome, f"Not started. {error}")
            finally:
                while self.lineup.having(Outcome.RUNNING):
                    self._pause()
            self._conclude(tell)
            if self.lineup.is_endless:
                self._notify(f"It has stopped watching. {self.tally}", tell)

    def _next(self, tell: Teller) -> Entry | None:
        """Waits for a Task that can start."""
        lineup = self.lineup
        while True:
            self.stop.check()
            was_working = lineup.having(Outcome.RUNNING)  # what ends meanwhile needs another look
            if entry := lineup.next():
                return entry
            if not (was_working or lineup.having("queued")):
                if not lineup.is_endless:
                    return None
                self._conclude(tell)
            self._pause()

    def _pause(self) -> None:
        """Sleeps briefly, or until a delivery ends."""
        self._take_stock()
        if self._ended.wait(0.5):
            self._ended.clear()

    def _take_stock(self) -> None:
        """Lets other commands see, and cancel, the Tasks that are not started."""
        self.lineup.obey_cancel_requests()
        unstarted = self.lineup.unstarted()
        if unstarted != self._roster.tasks:
            self._roster.tasks = unstarted
            with suppress(OSError):  # a full disk is each delivery's to report
                records.save(self.repo, self._roster)

    def _start(self, entry: Entry, tell: Teller, watch: Watcher) -> None:
        slot = Slot(self.jobs)
        stop = Stop(also=[self.stop.check, self._take_stock])
        slot.take(stop, partial(tell, entry.task.id, "waiting for a job slot"))
        if entry.state != "queued":  # it was canceled meanwhile
            slot.release()
            return
        self._is_concluded = False
        entry.state = Outcome.RUNNING
        entry.started = now()
        try:
            threading.Thread(target=self._deliver, args=(entry, slot, tell, watch)).start()
        except RuntimeError as error:  # the machine has no thread to spare
            slot.release()
            entry.settle(Outcome.FAILED, f"Not started: {error}")

    def _options(self, task_budget: Budget) -> Options:
        return replace(self.options, budgets=(*self.options.budgets, task_budget))

    def _deliver(self, entry: Entry, slot: Slot, tell: Teller, watch: Watcher) -> None:
        ending: tuple[State, str]
        failed_start = None
        try:
            found = self._carry_out(entry, slot, tell, watch)
            ending = (found.outcome, found.reason)
        except Taken as error:
            ending = ("taken", str(error))
        except QQError as error:
            failed_start = error.outcome
            ending = (failed_start, str(error))
        except Exception as error:  # not even a fault in qq may hold the other Tasks up
            failed_start = Outcome.FAILED
            ending = (failed_start, f"{type(error).__name__}: {error}")
        try:
            slot.release()
            say = partial(tell, entry.task.id)
            say(f"{ending[0]}: {ending[1]}")
            if failed_start and failed_start not in (Outcome.CANCELED, entry.failed_start):
                notices.of_failed_start(self.repo, entry.task, failed_start, say)
            entry.failed_start = failed_start
        finally:
            self.lineup.delivered.append(entry.task.id)
            entry.settle(*ending)
            self._ended.set()

    def _carry_out(self, entry: Entry, slot: Slot, tell: Teller, watch: Watcher) -> status.Status:
        entry.budget = entry.budget.with_time_reset() if entry.budget else self.task_budget()
        options = self._options(entry.budget)
        stack = self.lineup.stack
        opened = opening.begin(self.repo, entry.task.id, options, tell=tell, slot=slot, stack=stack)
        with opened as work:
            ended = work.change.ending
            if ended and ended.time > entry.since:
                entry.status = status.status(work.change, work.observe())
                raise Taken(f"Another qq has just delivered it: {ended.outcome}.")
            work.watch = watch
            entry.status = loop.deliver(work)
        return entry.status

    def _conclude(self, tell: Teller) -> None:
        """Checks the Changes together and sends word, once after each spell of work."""
        self._take_stock()
        if self._is_concluded:
            return
        self._is_concluded = True
        # Checks cost no money, so only Ctrl-C and the cap on time stop them.
        stop = Stop(also=[budget.check_time for budget in self.options.budgets])
        try:
            if self._stopped_by is not Outcome.CANCELED:  # else the forge could not be asked
                self.lineup.complain(refresh.refresh(self.repo, forge=self.lineup.forge))
            self.together = together.check(self.repo, stop, partial(tell, "together"))
        except (QQError, OSError) as error:
            self.together = Together(problems=[f"Conflicts were not looked for. {error}"])
        if self.lineup.is_endless:
            if self._stopped_by:
                return  # the notice that it has stopped says the same
            tell("watch", f"idle: {self.tally}")
        has_worked = any(entry.started for entry in self.lineup.entries)
        if has_worked or self.outcome is not Outcome.SUCCEEDED:
            self._notify(self.tally, tell)

    def _notify(self, text: str, tell: Teller) -> None:
        if text != self._last_notice:
            self._last_notice = text
            notices.send(
                f"{self.repo.name}: batch", f"{text}\nSee: qq status", partial(tell, "batch")
            )
