"""Backlog.md as a source of Tasks. What writes is imported on use, since a status only reads."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from typing import TYPE_CHECKING

from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.tasks.backlog import copies, milestones, tasks
from qq.tasks.backlog.layout import Layout, nearest_layout
from qq.tasks.base import Task, TaskList
from qq.tasks.plan import Goal, Plan

if TYPE_CHECKING:
    from qq.tasks.backlog.branch import TaskFile

_GOAL_SUMMARY = "Delivered by its subtasks."


@dataclass
class BacklogSource:
    repo: Repository

    @cached_property
    def _layout(self) -> Layout:
        return nearest_layout(self.repo)

    def load(self) -> TaskList:
        return tasks.load(self.repo)

    def find(self, ids: Iterable[str]) -> dict[str, Task]:
        if wanted := list(ids):
            with suppress(QQError, OSError):  # with a broken config, no Task can be read
                return tasks.find(self.repo, wanted)
        return {}

    def milestone_names(self, names: list[str]) -> list[str]:
        return milestones.with_other_names(names, self.repo.primary, self._layout)

    def create(self, text: str) -> Task:
        from qq.tasks.backlog import writing

        return writing.create(self.repo, text)

    def create_subtasks(self, goal: Goal, plan: Plan) -> list[Task]:
        from qq.tasks.backlog import subtasks

        return subtasks.create(self.repo, goal, plan)

    def is_task_record(self, path: str) -> bool:
        return self._layout.is_task_record(path)

    def is_bookkeeping(self, path: str) -> bool:
        return self._layout.is_bookkeeping(path)

    def without_bookkeeping(self, paths: Iterable[str]) -> list[str]:
        return list(filterfalse(self.is_bookkeeping, paths))

    def carry(self, checkout: Git, task: Task, edited: bool = False) -> None:
        self._file(task).carry(checkout, edited)
        if edited and (goal := self.goal_finished_by(task)):  # its text is a part of the Task's
            self._file(goal).carry(checkout, edited)

    def close(self, checkout: Git, task: Task, summary: str) -> None:
        if goal := self.goal_finished_by(task):
            self._file(goal).carry(checkout)
            self._file(goal).close(checkout, _GOAL_SUMMARY)
        self._file(task).close(checkout, summary)

    def uncommitted(self) -> list[str]:
        if self.repo.primary == self.repo.common:  # a bare repository
            return []
        changed = copies.uncommitted(self.repo.checkout_at(self.repo.primary), self._layout)
        return sorted(filter(self.is_bookkeeping, changed))

    def making_way_for(self, incoming: str) -> AbstractContextManager[None]:
        return copies.set_aside(self.repo, incoming)

    def landed(self, task: Task, summary: str) -> None:
        self._file(task).close_in_place(summary)
        if goal := self.goal_finished_by(task):
            self._file(goal).close_in_place(_GOAL_SUMMARY)

    def goal_finished_by(self, task: Task) -> Task | None:
        """Returns the planned goal that is reached once `task` is merged."""
        return tasks.load(self.repo).goal_finished_by(task) if task.parent else None

    def tidy(self) -> None:
        copies.forget_carried(self.repo)

    def _file(self, task: Task) -> "TaskFile":
        from qq.tasks.backlog.branch import TaskFile

        return TaskFile(self.repo, task)
