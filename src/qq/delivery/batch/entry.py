"""One Task's place in a batch."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from qq.core.errors import Outcome
from qq.delivery.status import Status
from qq.dispatch.budget import Budget
from qq.observe.usage import Usage
from qq.tasks.base import Task

# `waiting` for a dependency and `taken` by another qq are no failures.
State = Outcome | Literal["queued", "waiting", "taken"]


@dataclass
class Entry:
    task: Task
    state: State = "queued"
    reason: str = ""
    waiting_on: list[str] = field(default_factory=list)
    dependencies: list[str] = field(default_factory=list)  # as their own Tasks spell them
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
