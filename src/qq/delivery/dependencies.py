"""What a Task waits for. A dependency whose file says that it is done may still be unmerged."""

from qq import tasks
from qq.core.git.repository import Repository
from qq.delivery import changes, merge_state, target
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
        start = self._observer.target(change, None, from_remote).tip
        changed = target.changed_since_fork(self.repo.git, start, head)
        return not all(map(tasks.source(self.repo).is_task_record, changed))
