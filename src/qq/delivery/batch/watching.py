"""`--watch`: a lineup that takes in whatever has happened, and so never runs out."""

import math
from collections import Counter

from qq.core.errors import Outcome
from qq.core.git.repository import Repository
from qq.core.text import digest_of
from qq.delivery import landing, orders, refresh, survey
from qq.delivery.batch.lineup import Entry, Lineup, Wanted
from qq.delivery.status import FINISHED, Status
from qq.observe.spans import now
from qq.tasks.base import Task

_ACTIVE = ("queued", "waiting", Outcome.RUNNING)
_FIRST_REST = 5  # in looks
_LONGEST_REST = 3600


class WatchedLineup(Lineup):
    is_endless = True

    def __init__(self, repo: Repository, wanted: Wanted, *, stack: bool) -> None:
        super().__init__(repo, wanted, stack=stack)
        self._tried: dict[str, str] = {}  # how each Task stood when it was last brought back
        self._retries: Counter[str] = Counter()  # of each Task's pauses in a row
        self._looked = -math.inf  # what was merged before the start is finished first

    def complain(self, problems: list[str]) -> None:
        for problem in problems:
            if problem not in self.problems:
                self.tell("watch", problem)
        super().complain(problems)

    def _is_due_a_look(self, idle: bool) -> bool:
        return self._interval_has_passed()

    def _look_again(self) -> None:
        self.complain(refresh.refresh(self.repo, forge=self.forge))
        self._finish_merged()
        self._load()
        self.complain(self._listed.problems)
        chosen = {task.id: task for task in self._choose()}
        standing = {change.task: found for change, found in survey.of_open(self.repo, [])}
        entries = []
        for entry in self.entries:
            task = chosen.pop(entry.task.id, None)
            if not task and entry.state in ("queued", "waiting"):  # it is no longer meant for qq
                if not entry.status:
                    continue
                entry.settle(entry.status.outcome, entry.status.reason)
            elif task and self._has_news(entry, task, standing):
                entry.since = now()
                entry.settle("waiting")
            entries.append(entry)
        self.entries = entries + [Entry(task, now(), "waiting") for task in chosen.values()]
        self._classify(self.having("waiting"))

    def _finish_merged(self) -> None:
        done = landing.finish_merged(self.repo, self.forge)
        self.complain(done.problems)
        for task in done.retired:
            self.tell("watch", f"{task} is landed and retired")
        for entry in self.entries:
            if entry.task.id in done.retired and entry.state is not Outcome.RUNNING:
                entry.settle(Outcome.SUCCEEDED, "It has been merged.")

    def _has_news(self, entry: Entry, task: Task, standing: dict[str, Status | None]) -> bool:
        """Whether a Task that has ended could now get further. A mere retry would only spend."""
        if entry.state in _ACTIVE:
            return False
        if entry.state is not Outcome.PAUSED:
            del self._retries[task.id]
        if orders.task_digest(task) != orders.task_digest(entry.task):
            return True
        if entry.state is Outcome.CANCELED:
            return False
        found = standing.get(task.id)
        if not found:
            if entry.status:  # the operator has retired it
                return False
            parents = filter(None, map(standing.get, entry.dependencies))
            commits = [(parent.commit, parent.stage) for parent in parents]
            return self._is_new(entry, (commits, self.repo.default_tip()))  # with its qq.yaml
        is_unblocked = found.outcome is Outcome.SUCCEEDED and entry.state is not found.outcome
        if found.stage in FINISHED or not (is_unblocked or found.outcome is Outcome.PAUSED):
            return False
        if entry.state is Outcome.PAUSED and found.reason == entry.reason:
            return self._has_rested(found)
        return self._is_new(entry, (found.since, found.reason))

    def _has_rested(self, paused: Status) -> bool:
        """Whether a pause, such as for a spent quota, is due another try. Each wait is doubled."""
        looks = _FIRST_REST * 2 ** min(self._retries[paused.task], 20)
        rest = min(looks * self._interval, _LONGEST_REST)
        if (now() - paused.since).total_seconds() < rest:
            return False
        self._retries[paused.task] += 1
        return True

    def _is_new(self, entry: Entry, news: object) -> bool:
        """Remembers `news`, and returns whether the Task is worth another try.

        A failure that left no trace on the Change, such as a lost network, is tried again.
        """
        earlier = self._tried.get(entry.task.id)
        self._tried[entry.task.id] = digest_of(news)
        return earlier != digest_of(news) or entry.state is Outcome.FAILED
