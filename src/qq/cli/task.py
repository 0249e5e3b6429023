"""`qq task`"""

from typing import Annotated, Any

import msgspec
import typer

from qq.cli import output
from qq.core.git import repository
from qq.core.text import listing
from qq.tasks.backlog import tasks
from qq.tasks.backlog.tasks import Backlog
from qq.tasks.base import Task

app = output.new_app("List or show Tasks, or find those that are ready.\n\nExample: qq task ready")


def _load() -> Backlog:
    return tasks.load(repository.locate()[0])


def _record(backlog: Backlog, task: Task) -> dict[str, Any]:
    return msgspec.structs.asdict(task) | {"waiting_on": backlog.waiting_on(task)}


def _report(backlog: Backlog, found: list[Task], none: str, as_json: bool) -> None:
    if as_json:
        records = [_record(backlog, task) for task in found]
        output.json_line({"tasks": records, "problems": backlog.problems})
    elif found:
        rows = [
            (t.id, t.status, t.priority, "" if t.done else _waits(backlog, t), t.title)
            for t in found
        ]
        output.table([("TASK", "STATUS", "PRIORITY", "WAITS ON", "TITLE"), *rows])
    else:
        output.say(none if backlog.tasks else 'No Tasks yet. Try `qq deliver --new "TEXT"`.')
    for problem in backlog.problems:
        output.note(f"qq: {problem}")


def _waits(backlog: Backlog, task: Task) -> str:
    return listing(backlog.waiting_on(task), 3)


@app.command("list")
def list_tasks(
    status: Annotated[str | None, typer.Option(help="Only Tasks with this status.")] = None,
    as_json: output.Json = False,
) -> None:
    """List Tasks by id. Broken files, duplicate ids and cycles are named on stderr.

    Example: qq task list --status "To Do"
    """
    backlog = _load()
    found = [t for t in backlog.tasks if not status or t.status.lower() == status.lower()]
    _report(backlog, found, f"No Task has the status '{status}'.", as_json)


@app.command()
def ready(as_json: output.Json = False) -> None:
    """List the open Tasks whose dependencies are done, most urgent first.

    Example: qq task ready
    """
    backlog = _load()
    _report(backlog, backlog.ready(), "No Task is ready.", as_json)


@app.command()
def show(
    id: output.TaskId,
    as_json: output.Json = False,
) -> None:
    """Show one Task in full.

    Example: qq task show T-12
    """
    backlog = _load()
    task = backlog.get(id)
    if as_json:
        output.json_line(_record(backlog, task))
        return
    output.say(f"{task.id}: {task.title}")
    output.fields(
        [
            ("status", task.status),
            ("priority", task.priority),
            ("depends on", ", ".join(task.dependencies)),
            ("waits on", ", ".join(backlog.waiting_on(task))),
            ("file", task.path),
            ("description", task.description),
            ("criteria", "\n".join(f"[{'x' if c.done else ' '}] {c.text}" for c in task.criteria)),
            ("plan", task.plan),
            ("notes", task.notes),
            ("summary", task.summary),
        ]
    )
