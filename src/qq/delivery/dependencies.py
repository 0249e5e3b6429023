"""What a Task waits for. A dependency whose file says that it is done may still be unmerged."""

from contextlib import suppress

from qq import tasks
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.delivery import changes, merge_state, target
from qq.delivery.facts import Parent
from qq.delivery.observer import Observer
from qq.forges.base import Forge
from qq.tasks.base import Task, TaskList


class Dependencies:
    """One look at a repository's Tasks and Changes. With no `forge`, it goes by local state."""

    def __init__(self, repo: Repository, listed: TaskList, forge: Forge | None = None) -> None:
        self.repo = repo
        self.listed = listed
        self.forge = forge
        self._observer = Observer(repo)

    def waiting_on(self, task: Task) -> list[str]:
        undone = self.listed.waiting_on(task)
        if task.done:
            return undone
        return [
            other
            for other in task.dependencies
            if other in undone or self.has_unmerged_work(self.listed.get(other).id)
        ]

    def in_the_way(self, task: Task, stack: bool) -> list[str]:
        """Returns the dependencies that keep a Task from starting, or from going on."""
        change = changes.find(self.repo, task.id)
        if change and change.stack and self._observer.head(change):
            return []
        return [other for other in self.waiting_on(task) if not (stack and self.parent(other))]

    def has_unmerged_work(self, task_id: str) -> bool:
        """Whether the Task has a Change with work that a new Change would start without."""
        change = changes.find(self.repo, task_id)
        head = self._observer.head(change) if change else None
        if not (change and head):
            return False
        from_remote = self.forge is not None or self._observer.has_forge(change)
        if self._observer.merge(change, pushed=from_remote):
            return False
        if change.pull_request:
            asked = merge_state.ask_forge(change, self.forge)
            return not self._observer.merge(asked, pushed=from_remote)
        start = self._observer.default_target(from_remote).tip
        changed = target.changed_since_fork(self.repo.git, start, head)
        return not all(map(tasks.source(self.repo).is_task_record, changed))

    def parent(self, dependency: str) -> Parent | None:
        """Returns a dependency's reviewed and unmerged work, which a stack can start on."""
        id = self._listed_id(dependency)
        found = self._observer.parent(id, self.forge is not None) if id else None
        return found if found and not found.merged else None

    def parents(self, task: Task) -> tuple[Parent, ...]:
        """Returns what a Task would be stacked on, less what those build on themselves."""
        unmerged = list(filter(None, map(self.parent, self.waiting_on(task))))
        if not unmerged:
            return ()
        implied = set()
        for parent in unmerged:
            implied.update(self.ids(self.listed.get(parent.task)))
        found = {id: Parent(id, merged=True) for id in self.ids(task)}
        found |= {parent.task: parent for parent in unmerged}
        return tuple(parent for id, parent in found.items() if id not in implied)

    def ids(self, task: Task) -> list[str]:
        """Returns a Task's dependencies as their own Tasks spell them, less the unknown."""
        return list(filter(None, map(self._listed_id, task.dependencies)))

    def _listed_id(self, id: str) -> str | None:
        with suppress(QQError):
            return self.listed.get(id).id
        return None


def waits_for(dependencies: list[str], stack: bool) -> str:
    """Returns the end of a sentence about a Task."""
    return f"waits for {', '.join(dependencies)} to be {'ready' if stack else 'merged'}."
