"""`qq change`"""

from typing import Annotated

import typer

from qq import forges
from qq.cli import change_view, output
from qq.core.errors import QQError
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.core.text import one_line
from qq.delivery import changes, lifecycle
from qq.delivery.changes import Change
from qq.tasks.backlog import tasks

app = output.new_app("Start, inspect, land or retire a Task's branch.\n\nExample: qq change status")


def _named(repo: Repository, task: str) -> Change:
    """By its exact id first, since a Change can outlive its Task's file."""
    return changes.find(repo, task) or changes.get(repo, tasks.load(repo).get(task).id)


@app.command()
def start(task: output.TaskId, as_json: output.Json = False) -> None:
    """Make the Task's branch and worktree from the freshly fetched default branch.

    Example: qq change start T-12
    """
    repo, _ = repository.locate()
    repo.fetch(lifecycle.branch_prefix(task))
    backlog = tasks.load(repo)
    found = backlog.get(task)
    with changes.lock(repo, found.id):
        change, _ = lifecycle.start(repo, backlog, found, forges.connect(repo))
    change_view.verdict(change, as_json, f"{change.task} has its branch and worktree.")


@app.command()
def status(
    task: Annotated[str | None, typer.Argument(metavar="[TASK]", help="By default, all.")] = None,
    as_json: output.Json = False,
) -> None:
    """Show one Change, or list those not yet retired. Reads local state only.

    Example: qq change status T-12
    """
    repo, _ = repository.locate()
    if task:
        changes.notice_new_commits(repo, [change := _named(repo, task)])
        change_view.verdict(change, as_json)
        return
    found = []
    for task_id in changes.task_ids(repo):
        try:
            found.append(changes.get(repo, task_id))
        except QQError as error:
            output.note(f"qq: {error}")
    found = sorted((c for c in found if c.stage != "retired"), key=lambda change: change.started)
    changes.notice_new_commits(repo, found)
    if as_json:
        output.json_line({"changes": list(map(change_view.result, found))})
    elif not found:
        output.say("No Changes. Start one with `qq deliver`.")
    else:
        rows = [
            (c.task, c.stage, c.outcome, c.gate, c.usage.cost, c.where, one_line(c.title, 40))
            for c in found
        ]
        output.table([("TASK", "STAGE", "OUTCOME", "CHECKS", "COST", "WHERE", "TITLE"), *rows])


@app.command()
def land(task: output.TaskId, as_json: output.Json = False) -> None:
    """After you have merged, fast-forward the primary checkout.

    Example: qq change land T-12
    """
    repo, _ = repository.locate()
    repo.fetch()
    found = tasks.load(repo).get(task)
    with changes.lock(repo, found.id):
        change = changes.get(repo, found.id)
        tip = lifecycle.land(repo, change, found, forges.connect(repo))
        kept = lifecycle.drop_stashed_copies(repo, change)
    edits = "".join(f" Your own edits stay stashed: `git stash show -p -u {s}`." for s in kept)
    change_view.verdict(change, as_json, f"{repo.default_branch} is at {tip[:12]}.{edits}")


@app.command()
def retire(
    task: output.TaskId,
    unmerged: Annotated[bool, typer.Option("--unmerged", help="Give the work up.")] = False,
    as_json: output.Json = False,
) -> None:
    """Move a merged Change's branch and worktree to the trash, from where they can be restored.

    Example: qq change retire T-12
    """
    repo, _ = repository.locate()
    if not unmerged:
        repo.fetch()
    with changes.lock(repo, task := _named(repo, task).task):
        change = changes.get(repo, task)
        undo = lifecycle.retire(repo, change, None if unmerged else forges.connect(repo), unmerged)
    restore = f"Restore it with `qq reap undo {undo}`." if undo else "Nothing was left to remove."
    change_view.verdict(change, as_json, f"Retired. {restore}")
