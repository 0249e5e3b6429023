"""A backlog's Tasks, with the forge's issues beside them. HTTP is imported only for an issue."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from qq.core.errors import Outcome, QQError
from qq.core.git import Git
from qq.forges import address, remote
from qq.tasks import plan
from qq.tasks.backlog.source import BacklogSource
from qq.tasks.base import Task, TaskList
from qq.tasks.issues import copies, ids

if TYPE_CHECKING:
    from qq.tasks.issues.reading import Reader


class BacklogAndIssues(BacklogSource):
    """An issue has no file, so there is nothing to carry on a branch or to close there."""

    def load(self, labels: Iterable[str] = ()) -> TaskList:
        return _Listing(self, super().load(), list(labels))

    def find(self, ids: Iterable[str]) -> dict[str, Task]:
        numbers = {id: self.issue_number(id) for id in ids}
        found = super().find(id for id, number in numbers.items() if not number)
        for id, number in numbers.items():
            with suppress(QQError):  # a damaged copy is a Task that cannot be read
                if number and (copy := copies.load(self.repo, number)):
                    found[id] = copy.task
        return found

    def refresh(self, ids: Iterable[str]) -> None:
        numbers = list(filter(None, map(self.issue_number, ids)))
        reader = self.reader() if numbers else None
        for number in numbers:
            try:
                _needed(reader).get(number)
            except QQError as error:
                if error.outcome is not Outcome.BLOCKED:  # else the approved copy stands
                    raise

    def carry(self, checkout: Git, task: Task, edited: bool = False) -> None:
        if task.path:
            super().carry(checkout, task, edited)

    def close(self, checkout: Git, task: Task, summary: str) -> None:
        if task.path:
            super().close(checkout, task, summary)

    def landed(self, task: Task, summary: str) -> None:
        if task.path:
            super().landed(task, summary)

    def closing_words(self, task: Task) -> str:
        closed = task.id
        if task.path:
            goal = self.goal_finished_by(task)
            closed = plan.origin(goal.references) if goal else ""
        number = self.issue_number(closed)
        return f"Closes #{number}" if number else ""

    def ask(self, task: Task, question: str) -> bool:
        number = self.issue_number(task.id)
        if number:
            _needed(self.reader()).issues.post(number, question)
        return bool(number)

    def issue_number(self, id: str) -> int | None:
        """Returns the number of the issue that `id` or an address names, if it names one."""
        number = ids.number(id)
        if page := address.issue(id.strip()):
            home = remote.locate(self.repo)
            if not (home and home.is_same_repository(page[0])):
                raise QQError("That issue is in another repository. Run qq in a clone of that one.")
            number = page[1]
        if number and self._layout.prefix.lower() == ids.PREFIX:
            if id.strip().lower().startswith(ids.PREFIX):
                return None
            raise QQError(f"The backlog's task_prefix is {ids.PREFIX}, so issues can have no ids.")
        return number

    def reader(self) -> "Reader | None":
        from qq.forges import issues
        from qq.tasks.issues.reading import Reader

        found = issues.of(self.repo)
        return Reader(self.repo, found) if found else None


class _Listing:
    """It lists only the issues that have the labels asked for, and gets any on request."""

    def __init__(self, source: BacklogAndIssues, backlog: TaskList, labels: list[str]) -> None:
        self._source = source
        self._backlog = backlog
        self.problems = list(backlog.problems)
        self._labelled = self._read_labelled(labels) if labels else []
        self.tasks = backlog.tasks + self._labelled

    def get(self, id: str) -> Task:
        if number := self._source.issue_number(id):
            return _needed(self._reader).get(number)
        return self._backlog.get(id)

    def open(self) -> list[Task]:
        return self._backlog.open() + self._labelled

    def waiting_on(self, task: Task) -> list[str]:
        if task.path:
            return self._backlog.waiting_on(task)
        return [id for id in task.dependencies if not _needed(self._reader).is_closed(id)]

    @cached_property
    def _reader(self) -> "Reader | None":
        return self._source.reader()

    def _read_labelled(self, labels: list[str]) -> list[Task]:
        try:
            return self._reader.labelled(labels, self.problems) if self._reader else []
        except QQError as error:
            if not self._backlog.tasks or error.outcome is Outcome.CANCELED:
                raise
            self.problems.append(f"Issues were not read. {error}")
            return []


def _needed(reader: "Reader | None") -> "Reader":
    if not reader:
        raise QQError(
            "This repository has no issues: its remote is not on GitHub, Gitea or Forgejo."
        )
    return reader
