"""`qq deliver`"""

from dataclasses import replace
from functools import partial
from typing import Annotated

import msgspec
import typer

from qq import tasks
from qq.cli import change_view, inputs, output, run_view, task_filter
from qq.cli.run_options import Detach, Dollars, Timeout, Tokens, dollars, seconds
from qq.core import files, process, stop
from qq.core.errors import Outcome, QQError
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.core.text import one_line
from qq.delivery import loop, opening, survey
from qq.delivery.slots import Slot
from qq.delivery.status import Status
from qq.dispatch import admission
from qq.dispatch.budget import Budget
from qq.forges import transport
from qq.forges.base import Forge
from qq.observe.spans import now

app = output.new_app()
Tasks = Annotated[
    list[str] | None, typer.Argument(metavar="[TASK]...", help="See `qq task ready`.")
]
New = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Create the Task first; - for stdin.")
]
Model = Annotated[
    str | None,
    typer.Option(
        metavar="PROVIDER/ID[:THINKING]",
        help="For the implementer, and reviewers that you have not set apart from it.",
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, help="Tasks at work at once on this machine. A batch's default: 2."
    ),
]
MaxTime = Annotated[str | None, typer.Option(metavar="8h", help="Stop after this long.")]
TaskDollars = Annotated[
    float | None,
    typer.Option(metavar="USD", parser=dollars, help="Stop any one Task at this cost."),
]
TaskTokens = Annotated[
    int | None, typer.Option(metavar="N", min=0, help="Stop any one Task at this many tokens.")
]
TaskTime = Annotated[
    str | None, typer.Option(metavar="2h", help="Stop any one Task after this long.")
]


@app.command()
def main(
    task_ids: Tasks = None,
    new: New = None,
    ready: Annotated[bool, typer.Option("--ready", help="Every ready Task, by priority.")] = False,
    stack: Annotated[
        bool, typer.Option("--stack", help="Build on dependencies that are ready, but not merged.")
    ] = False,
    watch: Annotated[
        bool,
        typer.Option(
            "--watch", help="Go on with new Tasks, comments and merges, until a cap or Ctrl-C."
        ),
    ] = False,
    labels: task_filter.Labels = None,
    assignees: task_filter.Assignees = None,
    milestones: task_filter.Milestones = None,
    model: Model = None,
    jobs: Jobs = None,
    budget: Dollars = None,
    max_tokens: Tokens = None,
    max_time: MaxTime = None,
    task_budget: TaskDollars = None,
    task_max_tokens: TaskTokens = None,
    task_max_time: TaskTime = None,
    timeout: Timeout = None,
    detach: Detach = False,
    as_json: output.Json = False,
) -> None:
    """Take Tasks through implementer, checks and review to green pull requests.

    Run it again to continue from wherever it stopped. qq never merges.

    Example: qq deliver --ready --jobs 4 --budget 20
    """
    named = task_ids or []
    _require_one_source(named, new=new, ready=ready)
    wanted = task_filter.of(labels, assignees, milestones)
    if wanted and not ready:
        raise QQError("--label, --assignee and --milestone narrow --ready. Add that, or drop them.")
    if watch and new is not None:
        raise QQError("--watch goes with --ready, or with named Tasks.")
    many = ready or watch or len(named) > 1
    if detach and many:
        raise QQError("--detach takes one Task. Leave a batch running in tmux.")
    whole = Budget("batch" if many else "delivery", budget, max_tokens, seconds(max_time))
    each = partial(Budget, "Task", task_budget, task_max_tokens, seconds(task_max_time))
    options = admission.Options(model, timeout=seconds(timeout), budgets=(whole,))
    repo = repository.locate()[0]
    if many:
        from qq.cli import batch_view
        from qq.delivery.batch.lineup import Lineup
        from qq.delivery.batch.runner import JOBS, Batch
        from qq.delivery.batch.watching import WatchedLineup

        kind = WatchedLineup if watch else Lineup
        lineup = kind(repo, named or wanted, stack=stack)
        batch = Batch(lineup, options, task_budget=each, jobs=jobs or JOBS)
        progress = batch_view.Progress(batch, as_json)
        with stop.deferred_signals(), progress.shown():
            batch.run(progress.tell, progress.watcher)
        batch_view.summary(batch, as_json)
        output.finish(batch.outcome)
    options = replace(options, budgets=(whole, each()))
    task = named[0] if named else create(repo, inputs.read(new or "", "The Task"), options)
    found = carry_out(repo, task, options, as_json=as_json, jobs=jobs, stack=stack, detach=detach)
    change_view.verdict(found, as_json)
    output.finish(found.outcome)


def _require_one_source(named: list[str], *, new: str | None, ready: bool) -> None:
    if [bool(named), new is not None, ready].count(True) != 1:
        raise QQError('Name Tasks, describe one with --new "TEXT", or take all with --ready.')
    for name in named:
        if len(name.split()) > 1:
            raise QQError(f"'{one_line(name)}' is no Task's id. To create it, put --new first.")


def create(repo: Repository, text: str, options: admission.Options) -> str:
    """Creates a Task, unless its delivery would be refused, and returns its id."""
    transport.fetch(repo)  # or its id might be one that someone has just pushed
    opening.refuse_early(repo, options)
    task = tasks.source(repo).create(text).id
    output.note(f"Created {task}. To continue after a stop, run `qq deliver {task}`.")
    return task


def carry_out(
    repo: Repository,
    task: str,
    options: admission.Options,
    *,
    as_json: bool,
    forge: Forge | None = None,
    jobs: int | None = None,
    stack: bool = False,
    detach: bool = False,
) -> Status:
    """Delivers one Task, and shows its progress."""
    started = now()
    tell = change_view.teller(as_json, started)
    opened = opening.begin(
        repo, task, options, tell=tell, forge=forge, slot=Slot(jobs), stack=stack
    )
    with opened as work, stop.deferred_signals():
        log = repo.state.change(work.change.task).detached_log
        if detach and not process.detach(files.open_private(log, "wb")):
            waiting = survey.of(repo, work.change)
            look = f"qq change status {waiting.task}"
            return msgspec.structs.replace(waiting, outcome=Outcome.RUNNING, reason="", next=look)
        work.watch = run_view.progress(as_json, started, indent="  ")
        return loop.deliver(work)
