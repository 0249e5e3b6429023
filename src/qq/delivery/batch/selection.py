"""Which open Tasks are meant for qq, when none is named."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from qq import tasks
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.core.text import id_key, listing
from qq.delivery import changes
from qq.delivery.observer import Observer
from qq.tasks import plan
from qq.tasks.base import Task, TaskList, is_hold


class Filter(Struct, frozen=True):
    """A Task must have every label, and one of the assignees and of the milestones."""

    labels: list[str] = []
    assignees: list[str] = []
    milestones: list[str] = []

    def __bool__(self) -> bool:
        return bool(self.labels or self.assignees or self.milestones)

    def admits(self, task: Task) -> bool:
        if self.assignees and _names(self.assignees).isdisjoint(_names(task.assignees)):
            return False
        if self.milestones and _names(self.milestones).isdisjoint(_names([task.milestone])):
            return False
        return _names(self.labels) <= _names(task.labels)


class LeftOut(Struct, frozen=True):
    task: str
    title: str
    reason: str


class Selection(Struct):
    tasks: list[Task] = []  # most urgent first
    left_out: list[LeftOut] = []  # of those that the filter admits


def select(repo: Repository, listed: TaskList, wanted: Filter) -> Selection:
    if wanted.milestones:
        wanted = replace(wanted, milestones=tasks.source(repo).milestone_names(wanted.milestones))
    look = Observer(repo)
    subtasks = defaultdict(list)
    for task in listed.tasks:
        subtasks[_parent_key(task)].append(task)
    by_key = {id_key(task.id): task for task in listed.tasks}
    own_names = _names(wanted.assignees) | _operators_names(repo)
    found = Selection()
    for task in filter(wanted.admits, listed.open()):
        held = _why_held(task) or _why_a_parent_holds(task, by_key)
        reason = held or _why_only_a_heading(subtasks[id_key(task.id)])
        claimed = _why_unanswered(task) or _why_someone_elses(task, own_names)
        if claimed and not (reason or _has_change_here(repo, look, task)):
            reason = claimed
        if reason:
            found.left_out.append(LeftOut(task.id, task.title, reason))
        else:
            found.tasks.append(task)
    return found


def _names(written: Iterable[str]) -> set[str]:
    return {name.strip().removeprefix("@").casefold() for name in written}


def _operators_names(repo: Repository) -> set[str]:
    """Returns what the operator may be called in a Task, as far as git knows."""
    known = [repo.git.config.get(key, "") for key in ("user.name", "user.email", "github.user")]
    mailbox = known[1].partition("@")[0].rpartition("+")[2]
    return _names([*known, mailbox, "qq"])


def _has_change_here(repo: Repository, look: Observer, task: Task) -> bool:
    """True unless it has no Change, or a retired one: someone else may have taken it since."""
    try:
        change = changes.find(repo, task.id)
    except (QQError, OSError):  # a damaged record is its delivery's to report
        return True
    return change is not None and not look.is_retired(change)


def _why_held(task: Task) -> str | None:
    if is_hold(task.status):
        return f"Its status is {task.status}."
    if held := _names(filter(is_hold, task.labels)):
        return f"It is labelled {min(held)}."
    return None


def _parent_key(task: Task) -> str:
    return id_key(task.parent or plan.origin(task.references))


def _why_a_parent_holds(task: Task, by_key: dict[str, Task]) -> str | None:
    seen = {task.id}  # parents may form a cycle
    while (parent := by_key.get(_parent_key(task))) and parent.id not in seen:
        if not parent.done and _why_held(parent):
            return f"It is a part of {parent.id}, which is on hold."
        seen.add(parent.id)
        task = parent
    return None


def _why_only_a_heading(subtasks: list[Task]) -> str | None:
    if undone := [task.id for task in subtasks if not task.done]:
        return f"Its work is in its open subtasks: {listing(undone, 3)}."
    if subtasks:
        return "Its subtasks are done. Close it, or name it to have the rest delivered."
    return None


def _why_unanswered(task: Task) -> str | None:
    # With no Change here to remember the question, a delegate would be paid to ask it again.
    return "qq's question on it has no answer yet." if task.awaits_answer else None


def _why_someone_elses(task: Task, own_names: set[str]) -> str | None:
    if task.underway:
        return f"Its status is {task.status}, and qq did not begin it."
    if task.assignees and own_names.isdisjoint(_names(task.assignees)):
        return f"It is assigned to {listing(task.assignees, 3)}. --assignee takes it."
    return None
