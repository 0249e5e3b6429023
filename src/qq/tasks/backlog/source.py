"""Backlog.md as a source of Tasks."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property

from qq.core.errors import QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.tasks.backlog import backlog_cli, task_branch, tasks
from qq.tasks.backlog.backlog_layout import Layout
from qq.tasks.base import Task, TaskList


@dataclass
class BacklogSource:
    repo: Repository

    @cached_property
    def _layout(self) -> Layout:
        return tasks.layout_of(self.repo, tasks.default_tip(self.repo))

    def load(self) -> TaskList:
        return tasks.load(self.repo)

    def find(self, ids: Iterable[str]) -> dict[str, Task]:
        backlog = self.load()
        found = {}
        for id in ids:
            with suppress(QQError):
                found[id] = backlog.get(id)
        return found

    def create(self, text: str) -> Task:
        return backlog_cli.create(self.repo, text)

    def is_task_record(self, path: str) -> bool:
        layout = self._layout
        folders = ("tasks", "completed", "drafts", "archive")
        inside = path.startswith(tuple(f"{layout.folder}/{name}/" for name in folders))
        return path == layout.config or (inside and self.is_bookkeeping(path))

    def is_bookkeeping(self, path: str) -> bool:
        layout = self._layout
        inside = path.startswith(f"{layout.folder}/")
        return path == layout.config or (inside and path.lower().endswith(".md"))

    def without_bookkeeping(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if not self.is_bookkeeping(path)]

    def carry(self, checkout: Git, task: Task, edited: bool = False) -> None:
        task_branch.carry(self.repo, checkout, task, edited)

    def close(self, checkout: Git, task: Task, summary: str) -> None:
        task_branch.close(self.repo, checkout, task, summary)

    def uncommitted(self) -> list[str]:
        return list(filter(self.is_bookkeeping, task_branch.uncommitted(self.repo, self._layout)))

    def making_way_for(self, incoming: str) -> AbstractContextManager[None]:
        return task_branch.set_aside_copies(self.repo, incoming)

    def landed(self, task: Task, summary: str) -> None:
        task_branch.close_outside(self.repo, task, summary)

    def tidy(self) -> None:
        task_branch.forget_carried(self.repo)
