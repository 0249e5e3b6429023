"""`qq change`"""

from typing import Annotated

import typer

from qq import forges, tasks
from qq.cli import change_view, output
from qq.core.errors import Outcome, QQError
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.core.text import listing, one_line
from qq.delivery import branch_names, canceling, changes, landing, refresh, starting, survey
from qq.delivery.change import Change
from qq.forges import transport

app = output.new_app("Start, inspect, stop or land a Task's branch.\n\nExample: qq change status")


def change_named(repo: Repository, task: str) -> Change:
    """Returns a Task's Change: by its exact id first, since it can outlive the Task's file."""
    return changes.find(repo, task) or changes.get(repo, tasks.source(repo).load().get(task).id)


@app.command()
def start(task: output.TaskId, as_json: output.Json = False) -> None:
    """Make the Task's branch and worktree from the freshly fetched default branch.

    Example: qq change start T-12
    """
    repo, _ = repository.locate()
    transport.fetch(repo, *branch_names.to_fetch(repo, task))
    listed = tasks.source(repo).load()
    found = listed.get(task)
    with changes.lock(repo, found.id):
        change, _ = starting.start(repo, found, listed=listed, forge=forges.connect(repo))
    _show(repo, change.task, as_json, f"{change.task} has its branch and worktree.")


@app.command()
def adopt(task: output.TaskId, as_json: output.Json = False) -> None:
    """Take over a pull request that qq opened elsewhere, if a request on it has no reply.

    Example: qq change adopt T-12 && qq deliver T-12
    """
    from qq.delivery import adopting  # on use, since it brings in what starts agents

    repo, _ = repository.locate()
    found = tasks.source(repo).load().get(task)
    transport.fetch(repo, *branch_names.to_fetch(repo, found.id))
    forge = forges.connect(repo)
    with changes.lock(repo, found.id):
        if not (forge and adopting.adopt(repo, found, forge)):
            raise QQError(f"{found.id} has no open pull request with a request to answer.")
    _show(repo, found.id, as_json, f"{found.id} has its branch and worktree.")


def _show(repo: Repository, task_id: str, as_json: bool, done: str) -> None:
    change_view.verdict(survey.of(repo, changes.get(repo, task_id)), as_json, done)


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
        change_view.verdict(survey.of(repo, change_named(repo, task)), as_json)
        return
    problems: list[str] = []
    found = [standing for _, standing in survey.of_open(repo, problems) if standing]
    for problem in problems:
        output.note(f"qq: {problem}")
    if as_json:
        output.json_line({"changes": list(map(change_view.result, found))})
    elif not found:
        output.say("No Changes. Start one with `qq deliver`.")
    else:
        rows = [("TASK", "STAGE", "OUTCOME", "CHECKS", "COST", "WHERE", "TITLE")]
        for one in found:
            title = one_line(one.title, 40)
            rows.append(
                (one.task, one.stage, one.outcome, one.gate, one.usage.cost, one.where, title)
            )
        output.table(rows)


@app.command()
def cancel(task: output.TaskId, as_json: output.Json = False) -> None:
    """Stop a Task's delivery at any step, or take it out of a batch's queue. Its work is kept.

    Example: qq change cancel T-12
    """
    repo, _ = repository.locate()
    change = changes.find(repo, task)
    task_id = change.task if change else tasks.source(repo).load().get(task).id
    if canceling.cancel(repo, task_id):
        said = f"{task_id} has stopped. `qq deliver {task_id}` continues it."
    else:
        said = f"Nothing is at work on {task_id}."
    output.conclude(Outcome.SUCCEEDED, said, as_json, task=task_id)


@app.command()
def finish(as_json: output.Json = False) -> None:
    """Land and retire every Change that you have merged.

    Example: qq change finish
    """
    repo, _ = repository.locate()
    problems = refresh.refresh(repo)
    done = landing.finish_merged(repo, forges.connect(repo))
    problems += done.problems
    outcome = Outcome.BLOCKED if problems else Outcome.SUCCEEDED
    said = "No Change was ready to retire."
    if done.retired:
        said = f"Landed and retired {listing(done.retired)}."
    output.conclude(outcome, said, as_json, retired=done.retired, problems=problems)
    if not as_json:
        undo = [f"{task}: qq reap undo {id}" for task, id in done.retired.items() if id]
        output.fields([("to restore", "\n".join(undo)), ("problems", "\n".join(problems))])
    output.finish(outcome)


@app.command()
def land(task: output.TaskId, as_json: output.Json = False) -> None:
    """After you have merged, fast-forward the primary checkout.

    Example: qq change land T-12
    """
    repo, _ = repository.locate()
    transport.fetch(repo)
    found = tasks.source(repo).load().get(task)
    with changes.lock(repo, found.id):
        change = changes.get(repo, found.id)
        tip = landing.land(repo, change, found, forge=forges.connect(repo))
        kept = landing.drop_stashed_copies(repo, change)
    said = [f"{repo.default_branch} is at {tip[:12]}."]
    said += [f"Your own edits stay stashed: `git stash show -p -u {stash}`." for stash in kept]
    _show(repo, change.task, as_json, " ".join(said))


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
        transport.fetch(repo)
    task_id = change_named(repo, task).task
    with changes.lock(repo, task_id):
        forge = None if unmerged else forges.connect(repo)
        undo = landing.retire(repo, changes.get(repo, task_id), forge=forge, unmerged=unmerged)
    restore = f"Restore it with `qq reap undo {undo}`." if undo else "Nothing was left to remove."
    _show(repo, task_id, as_json, f"Retired. {restore}")
