"""What qq needs from a place that keeps Tasks."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Protocol

from msgspec import Struct

from qq.core.git import Git
from qq.tasks.plan import Goal, Plan


class Criterion(Struct):
    text: str
    done: bool = False


class Task(Struct):
    id: str
    title: str
    status: str = ""
    priority: str = ""
    dependencies: list[str] = []
    description: str = ""
    plan: str = ""
    notes: str = ""
    criteria: list[Criterion] = []
    path: str = ""  # relative to the repository's root; empty for an issue
    done: bool = False
    summary: str = ""
    underway: bool = False  # its status is past those of work that waits to be taken
    labels: list[str] = []
    assignees: list[str] = []
    milestone: str = ""
    parent: str = ""  # the id of the Task that this one is a part of
    parent_text: str = ""  # that one's title and description
    definition_of_done: list[Criterion] = []
    comments: str = ""
    references: list[str] = []
    documents: list[str] = []
    awaits_answer: bool = False  # the last word on its issue is a question of qq's


def is_hold(name: str) -> bool:
    """Whether a status or a label says that a Task is not to be worked on for now."""
    return name.strip().casefold() in ("blocked", "on hold", "waiting")


class TaskList(Protocol):
    """A source's Tasks at one moment."""

    tasks: list[Task]
    problems: list[str]  # Tasks that cannot be read, or that can never start

    def get(self, id: str) -> Task:
        """Returns the Task with that id, however it is spelled, or refuses."""
        ...

    def open(self) -> list[Task]:
        """Returns the Tasks that are not done, most urgent first."""
        ...

    def waiting_on(self, task: Task) -> list[str]:
        """Returns the dependencies that the source does not show as done."""
        ...


class TaskSource(Protocol):
    """One repository's Tasks, and their way along a Change's branch."""

    def load(self, labels: Iterable[str] = ()) -> TaskList:
        """Returns the backlog, and the issues that have all of `labels` if any is given."""
        ...

    def refresh(self, ids: Iterable[str]) -> None:
        """Brings up to date what `find`, which uses no network, knows of these Tasks."""
        ...

    def find(self, ids: Iterable[str]) -> dict[str, Task]:
        """Returns those of the named Tasks that can be read, each by the id given."""
        ...

    def milestone_names(self, names: list[str]) -> list[str]:
        """Returns every name by which a Task may refer to one of these milestones."""
        ...

    def create(self, text: str) -> Task:
        """Adds a Task. The first line is its title."""
        ...

    def create_subtasks(self, goal: Goal, plan: Plan) -> list[Task]:
        """Adds a plan's Tasks. Returns the goal's Task, made if need be, and then those."""
        ...

    def is_task_record(self, path: str) -> bool:
        """Whether a file holds a Task or the source's settings, and so is no work on a Task."""
        ...

    def is_bookkeeping(self, path: str) -> bool:
        """Whether a file is the source's own, and so no reason to check anything."""
        ...

    def without_bookkeeping(self, paths: Iterable[str]) -> list[str]: ...

    def carry(self, checkout: Git, task: Task, edited: bool = False) -> None:
        """Commits what the branch lacks of the Task. If `edited`, its own version gives way."""
        ...

    def close(self, checkout: Git, task: Task, summary: str) -> None:
        """Has a merge of the branch close the Task. Does nothing if it would already."""
        ...

    def goal_finished_by(self, task: Task) -> Task | None:
        """Returns the planned goal that closing the Task closes too, if it is the last part."""
        ...

    def closing_words(self, task: Task) -> str:
        """Returns what a pull request must say for its merge to close the Task, if anything."""
        ...

    def ask(self, task: Task, question: str) -> bool:
        """Posts a question where the Task is discussed. False if it has no such place."""
        ...

    def uncommitted(self) -> list[str]:
        """Returns the source's files that the primary checkout has not committed."""
        ...

    def making_way_for(self, incoming: str) -> AbstractContextManager[None]:
        """Clears the primary checkout's copies of what `incoming` brings, during its merge."""
        ...

    def landed(self, task: Task, summary: str) -> None:
        """Closes a Task that its merge could not."""
        ...

    def tidy(self) -> None:
        """Forgets what it kept for Changes that are over."""
        ...
