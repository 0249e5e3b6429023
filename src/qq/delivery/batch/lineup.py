"""The Tasks of a batch, and which of them can start next."""

import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from qq import forges, tasks
from qq.core import config
from qq.core.errors import Outcome, QQError, outcome_of
from qq.core.git.repository import Repository
from qq.core.text import parse_duration
from qq.delivery import changes
from qq.delivery.batch import selection
from qq.delivery.batch.records import Unstarted
from qq.delivery.context import Teller
from qq.delivery.dependencies import Dependencies, waits_for
from qq.delivery.status import Status
from qq.dispatch.budget import Budget
from qq.forges import transport
from qq.observe.spans import now
from qq.observe.usage import Usage
from qq.tasks.base import Task

# `waiting` for a dependency and `taken` by another qq are no failures.
State = Outcome | Literal["queued", "waiting", "taken"]
Wanted = list[str] | selection.Filter  # named Tasks in that order, or those meant for qq


@dataclass
class Entry:
    task: Task
    since: datetime  # when it joined the batch, or last came back to it
    state: State = "queued"
    reason: str = ""
    waiting_on: list[str] = field(default_factory=list)
    dependencies: list[str] = field(default_factory=list)  # as their own Tasks spell them
    started: datetime | None = None
    status: Status | None = None
    budget: Budget | None = None
    failed_start: Outcome | None = None  # how its last try ended, if no delivery could say

    def settle(self, state: State, reason: str = "") -> None:
        self.reason = reason
        self.state = state

    @property
    def spent(self) -> Usage:
        """In this batch. A Change's own `usage` includes earlier ones."""
        return self.budget.spent if self.budget else Usage()


class Lineup:
    is_endless = False

    def __init__(self, repo: Repository, wanted: Wanted, *, stack: bool) -> None:
        self.repo = repo
        self.wanted = wanted
        self.stack = stack
        self.started = now()
        self.delivered: deque[str] = deque()  # whose dependents have yet to be looked at
        self.tell: Teller = lambda _task, _text: None
        self._interval = parse_duration(config.operator_config().delivery.look_every)
        self._load()
        chosen = self._choose()
        self.entries = [Entry(task, self.started) for task in chosen]
        self.problems = self._listed.problems
        self.forge = forges.connect(repo) if self.entries or self.is_endless else None
        self._classify(self.entries)

    def having(self, *states: State) -> list[Entry]:
        return [entry for entry in self.entries if entry.state in states]

    def next(self) -> Entry | None:
        """Returns a Task that can start now, if there is one."""
        running = self.having(Outcome.RUNNING)
        self._wake_dependents()
        if self._is_due_a_look(idle=not (running or self.having("queued"))):
            self._looked = time.monotonic()
            try:
                self._look_again()
            except (QQError, OSError) as error:  # all stay as they are until the next look
                self.complain([f"The Tasks could not be read again. {error}"])
        queued = self.having("queued")
        # A stack is delivered from its root up, so that each new commit flows down at once.
        ahead = {entry.task.id for entry in running + queued}
        for entry in queued:
            if not ahead.isdisjoint(entry.dependencies):
                continue
            if not changes.is_locked(self.repo, entry.task.id):
                return entry
            entry.settle("taken", str(changes.busy(entry.task.id)))
        return None

    def obey_cancel_requests(self) -> None:
        for entry in self.having("queued", "waiting"):
            request = self.repo.state.change(entry.task.id).cancel_request
            with suppress(OSError):  # there is none
                # A live command keeps renewing its request. An older one was left by a killed one.
                if request.stat().st_mtime >= entry.since.timestamp():
                    entry.settle(Outcome.CANCELED, "Canceled by the operator.")

    def unstarted(self) -> list[Unstarted]:
        found = []
        for entry in self.entries:
            if not entry.status and entry.state is not Outcome.SUCCEEDED:
                state = "queued" if entry.state is Outcome.RUNNING else entry.state
                found.append(Unstarted(entry.task.id, entry.task.title, state, entry.reason))
        return found

    def complain(self, problems: list[str]) -> None:
        self.problems = list(dict.fromkeys(self.problems + problems))

    def _is_due_a_look(self, idle: bool) -> bool:
        """True if it is time to see whether a dependency was merged, as it is before ending."""
        return bool(self.having("waiting")) and (idle or self._interval_has_passed())

    def _interval_has_passed(self) -> bool:
        return time.monotonic() > self._looked + self._interval

    def _look_again(self) -> None:
        self._load()
        self._classify(self.having("waiting"))

    def _load(self) -> None:
        transport.fetch(self.repo)
        labels = self.wanted.labels if isinstance(self.wanted, selection.Filter) else []
        self._listed = tasks.source(self.repo).load(labels)
        self._looked = time.monotonic()

    def _choose(self) -> list[Task]:
        if isinstance(self.wanted, selection.Filter):
            chosen = selection.select(self.repo, self._listed, self.wanted)
        else:
            chosen = selection.Selection(list(map(self._listed.get, self.wanted)))
        self.left_out = chosen.left_out
        return list({task.id: task for task in chosen.tasks}.values())

    def _wake_dependents(self) -> None:
        while self.delivered:
            task = self.delivered.popleft()
            unstarted = self.having("waiting", "queued") if self.stack else []
            self._classify([entry for entry in unstarted if task in entry.dependencies])

    def _classify(self, entries: list[Entry]) -> None:
        """Settles whether each can start, by the Tasks as they were last read."""
        needs = Dependencies(self.repo, self._listed, self.forge)
        for entry in entries:
            try:
                task = entry.task = self._listed.get(entry.task.id)
                done = task.done and not needs.has_unmerged_work(task.id)
                entry.waiting_on = [] if done else needs.in_the_way(task, self.stack)
                entry.dependencies = needs.ids(task)
            except (QQError, OSError) as error:
                entry.settle(outcome_of(error), str(error))
                continue
            if done:
                entry.settle(Outcome.SUCCEEDED, "It is done already.")
            elif entry.waiting_on:
                entry.settle("waiting", f"It {waits_for(entry.waiting_on, self.stack)}")
            else:
                entry.settle("queued")
