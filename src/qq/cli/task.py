"""`qq task`"""

from typing import Annotated, Any

import msgspec
import typer

from qq import tasks
from qq.cli import output, task_filter
from qq.core.git import repository
from qq.core.text import listing, one_line
from qq.delivery.batch import selection
from qq.delivery.dependencies import Dependencies
from qq.tasks.base import Criterion, Task

app = output.new_app("List or show Tasks, or find those that are ready.\n\nExample: qq task ready")


def _load(labels: list[str] | None = None) -> Dependencies:
    repo, _ = repository.locate()
    return Dependencies(repo, tasks.source(repo).load(labels or []))


def _record(backlog: Dependencies, task: Task) -> dict[str, Any]:
    return msgspec.structs.asdict(task) | {"waiting_on": backlog.waiting_on(task)}


def _report(
    backlog: Dependencies, found: list[Task], *, if_none: str, as_json: bool, **more: Any
) -> None:
    if as_json:
        records = [_record(backlog, task) for task in found]
        output.json_line({"tasks": records, "problems": backlog.listed.problems, **more})
    elif found:
        rows = [("TASK", "STATUS", "PRIORITY", "WAITS ON", "TITLE")]
        for task in found:
            waits_on = "" if task.done else listing(backlog.waiting_on(task), 3)
            rows.append((task.id, task.status, task.priority, waits_on, task.title))
        output.table(rows)
    elif backlog.listed.tasks:
        output.say(if_none)
    else:
        output.say('No Tasks yet. Try `qq deliver --new "TEXT"`.')
    for problem in backlog.listed.problems:
        output.note(f"qq: {problem}")


def _checklist(boxes: list[Criterion]) -> str:
    lines = []
    for criterion in boxes:
        box = "[x]" if criterion.done else "[ ]"
        lines.append(f"{box} {criterion.text}")
    return "\n".join(lines)


@app.command("list")
def list_tasks(
    status: Annotated[str | None, typer.Option(help="Only Tasks with this status.")] = None,
    as_json: output.Json = False,
) -> None:
    """List Tasks by id. Broken files, duplicate ids and cycles are named on stderr.

    Example: qq task list --status "To Do"
    """
    backlog = _load()
    found = backlog.listed.tasks
    if status:
        found = [task for task in found if task.status.lower() == status.lower()]
    _report(backlog, found, if_none=f"No Task has the status '{status}'.", as_json=as_json)


@app.command()
def ready(
    labels: task_filter.Labels = None,
    assignees: task_filter.Assignees = None,
    milestones: task_filter.Milestones = None,
    as_json: output.Json = False,
) -> None:
    """List the Tasks that `qq deliver --ready` would start, most urgent first.

    Example: qq task ready
    """
    backlog = _load(labels)
    wanted = task_filter.of(labels, assignees, milestones)
    chosen = selection.select(backlog.repo, backlog.listed, wanted)
    found = [task for task in chosen.tasks if not backlog.waiting_on(task)]
    _report(backlog, found, if_none="No Task is ready.", as_json=as_json, left_out=chosen.left_out)
    if not as_json:
        for left in chosen.left_out:
            output.note(one_line(f"{left.task} is left out. {left.reason}", 300))


@app.command()
def show(
    id: output.TaskId,
    as_json: output.Json = False,
) -> None:
    """Show one Task in full.

    Example: qq task show T-12
    """
    backlog = _load()
    task = backlog.listed.get(id)
    if as_json:
        output.json_line(_record(backlog, task))
        return
    output.say(f"{task.id}: {task.title}")
    output.fields(
        [
            ("status", task.status),
            ("priority", task.priority),
            ("labels", ", ".join(task.labels)),
            ("assignees", ", ".join(task.assignees)),
            ("milestone", task.milestone),
            ("part of", task.parent),
            ("depends on", ", ".join(task.dependencies)),
            ("waits on", ", ".join(backlog.waiting_on(task))),
            ("file", task.path),
            ("description", task.description),
            ("criteria", _checklist(task.criteria)),
            ("done when", _checklist(task.definition_of_done)),
            ("plan", task.plan),
            ("notes", task.notes),
            ("comments", task.comments),
            ("references", "\n".join([*task.references, *task.documents])),
            ("summary", task.summary),
        ]
    )
