"""What still holds of the latest batches' records, for `qq status`."""

from datetime import datetime
from typing import NamedTuple

from qq import tasks
from qq.core.errors import Outcome
from qq.core.git.repository import Repository
from qq.delivery.batch import records
from qq.delivery.batch.conflicts import Conflict
from qq.delivery.batch.records import Green, Together, Unstarted
from qq.delivery.observer import Observer
from qq.delivery.status import FINISHED, Status


class Merging(NamedTuple):
    order: list[str]  # empty once something has changed that it rested on
    green: Green
    conflicts: list[Conflict]


def unstarted(
    repo: Repository, standing: dict[str, Status], since: datetime
) -> list[tuple[Unstarted, datetime]]:
    """Returns the Tasks that a batch has not started, each with when that batch began."""
    found = {}
    for roster in records.rosters(repo):
        is_running = records.is_running(repo, roster)
        for one in roster.tasks if is_running or roster.started > since else []:
            change = standing.get(one.task)
            if change and (change.outcome is Outcome.RUNNING or not is_running):
                continue  # its Change says more
            if one.state == "queued" and not is_running:
                one.state = Outcome.FAILED
                one.reason = "Not started. Its batch was killed."
            found[one.task] = (one, roster.started)
    known = tasks.source(repo).find(found)
    return [found[id] for id, task in known.items() if not task.done]


def merging(repo: Repository, standing: dict[str, Status]) -> Merging | None:
    """Returns the merge order and the clashes, if there is more than one Change to merge."""
    last = records.together(repo)
    unmerged = {task: one for task, one in standing.items() if one.stage not in FINISHED}
    if not unmerged.keys() & last.heads.keys():
        return None
    tips = repo.git.refs("refs/heads")
    unchanged = set()
    for task, head in last.heads.items():
        if task in unmerged and tips.get(f"refs/heads/{unmerged[task].branch}") == head:
            unchanged.add(task)
    conflicts = [conflict for conflict in last.conflicts if unchanged.issuperset(conflict.tasks)]
    order = [member.task for member in last.order if member.task in unmerged]
    if len(order) < 2 and not conflicts:
        return None
    ready = all(unmerged[task].is_ready_but_for_target for task in order)
    holds = ready and unchanged.issuperset(order) and _is_on_course(repo, last, len(order))
    return Merging(order if holds else [], last.green, conflicts)


def _is_on_course(repo: Repository, last: Together, left: int) -> bool:
    """Whether the default branch has only taken the order's own Changes, with `left` to go."""
    look = Observer(repo)
    tree = repo.git.resolve(f"{look.default_target(last.has_forge).tip}^{{tree}}")
    return look.gate_digest == last.gate_digest and last.trees[-left - 1 :][:1] == [tree]
