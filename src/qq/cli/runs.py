"""`qq runs`"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import itemgetter
from typing import Annotated

import typer

from qq.cli import inputs, output, run_view
from qq.cli.dispatch import carry_out
from qq.cli.run_options import Detach, Dollars, Model, Timeout, Tokens, for_one_run
from qq.core import stop
from qq.core.errors import Outcome, QQError
from qq.core.git import repository
from qq.core.git.repository import Repository
from qq.core.text import elapsed, one_line
from qq.delivery import changes, refresh, survey
from qq.dispatch import admission, recovery, runs, steering
from qq.dispatch.admission import Job
from qq.dispatch.events import Event
from qq.dispatch.record import Run

app = output.new_app("List, show, follow, steer, cancel or resume runs.\n\nExample: qq runs log -f")
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the end of it.")]
RunOrLatest = Annotated[str | None, typer.Argument(metavar="[RUN]", help="By default, the latest.")]


def _find(reference: str | None) -> tuple[Repository, str]:
    if reference:
        repository.here()  # it may have moved here
        repo, run_id = runs.find(reference)
        if not repo.state.run(run_id).root.exists():
            gone = f"The repository of run {run_id} is no longer at {repo.common}."
            raise QQError(f"{gone} Run qq where it is now.")
        return repo, run_id
    repo, _ = repository.locate()
    if not (known := runs.ids(repo)):
        raise QQError("This repository has no runs yet. Start one with `qq dispatch`.")
    return repo, known[-1]


def _read_message(text: str) -> str:
    return inputs.read(text, "The message", admission.LARGEST_ORDER)


@app.command("list")
def list_runs(
    everywhere: Annotated[bool, typer.Option("--all", help="Of every repository.")] = False,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="Show only the newest N.")] = 30,
    as_json: output.Json = False,
) -> None:
    """List runs, newest first. Outside a repository, those of every repository.

    Example: qq runs list --all
    """
    here = repository.here()
    repos = [here] if here and not everywhere else repository.known()
    known = []
    for repo in repos:
        known += [(run_id, repo) for run_id in runs.ids(repo)]
    known.sort(key=itemgetter(0), reverse=True)
    found = []
    for run_id, repo in known[:limit]:
        try:
            found.append(recovery.current(repo, run_id))
        except QQError as error:
            output.note(f"qq: {error}")
    if as_json:
        output.json_line({"runs": [run_view.result(run) for run in found]})
    elif not found:
        output.say("No runs yet. Start one with `qq dispatch`.")
    else:
        header = ("RUN", "ROLE", "OUTCOME", "CHECKS", "TIME", "COST", "TITLE")
        output.table([header, *map(_row, found)])


def _row(run: Run) -> tuple[str, ...]:
    return (
        run.run_id,
        run.asked.role,
        run.progress.outcome,
        run.measured.gate,
        elapsed(run.progress.started, run.progress.ended),
        run.progress.usage.cost,
        one_line(run.asked.title, 50),
    )


@app.command()
def show(run: RunOrLatest = None, as_json: output.Json = False) -> None:
    """Show a run's verdict and what qq measured.

    Example: qq runs show 3f9c
    """
    run_view.verdict(recovery.current(*_find(run)), as_json)


@app.command()
def log(
    run: RunOrLatest = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Until the run ends.")] = False,
    as_json: output.Json = False,
) -> None:
    """Print what a run did: the model's words, each tool call, and qq's own steps.

    Example: qq runs log -f 3f9c
    """
    repo, run_id = _find(run)
    started = runs.load(repo, run_id).progress.started
    offset = 0
    while True:
        more = follow and runs.is_alive(repo, run_id)
        for event, after in runs.events(repo, run_id, offset):
            offset = after
            if as_json:
                output.json_line(event)
            elif line := _transcribe(event):
                indented = line.replace("\n", "\n" + " " * 13)
                output.say(f"{elapsed(started, event.time):>7}  {indented}")
        if not more:
            break
        time.sleep(0.1)
    run_view.verdict(recovery.current(repo, run_id), as_json)


def _transcribe(event: Event) -> str | None:
    text = event.text.strip()
    if event.kind == "model" and text:
        return f"  says: {text}"
    if event.kind == "tool_end" and text:
        return f"    {text}"
    if event.kind == "tool_start":
        return f"  {event.name} {event.text}"
    return run_view.describe(event)


@app.command()
def steer(
    run: RunId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The message; - for stdin.")],
    as_json: output.Json = False,
) -> None:
    """Give a running delegate a message. Returns once it has it, after its current command.

    Example: qq runs steer 3f9c "Leave the migrations alone"
    """
    repo, run_id = _find(run)
    message = _read_message(text)
    if sys.stderr.isatty():
        output.note("qq: waiting for its current step to end. Ctrl-C takes the message back.")
    with stop.deferred_signals():
        steering.send(repo, run_id, message)
    output.conclude(Outcome.SUCCEEDED, "The delegate has the message.", as_json, run_id=run_id)


@app.command()
def cancel(run: RunId, as_json: output.Json = False) -> None:
    """Stop a run. Its commits and edits are kept, and it can be resumed.

    Example: qq runs cancel 3f9c
    """
    ended = recovery.cancel(*_find(run))
    if ended.progress.outcome is not Outcome.CANCELED:
        output.note("qq: the run had already ended.")
    run_view.verdict(ended, as_json)


@app.command()
def resume(
    run: RunId,
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="An answer or more work; - for stdin.")
    ] = None,
    model: Model = None,
    timeout: Timeout = None,
    budget: Dollars = None,
    max_tokens: Tokens = None,
    deliver: Annotated[
        bool, typer.Option("--deliver", help="Then continue its delivery, with its model and caps.")
    ] = False,
    detach: Detach = False,
    as_json: output.Json = False,
) -> None:
    """Continue a run in its own session and worktree.

    Example: qq runs resume 3f9c "Use the v2 endpoint"
    """
    options = for_one_run(model=model, timeout=timeout, usd=budget, tokens=max_tokens)
    message = _read_message(text) if text else None
    repo, run_id = _find(run)
    stored = recovery.current(repo, run_id)
    if stored.progress.outcome is Outcome.SUCCEEDED and not message:
        raise QQError(f"Run {run_id} has succeeded. Give a message to ask for more.")
    if stored.asked.task and stored.asked.writes:  # its Change may have been merged on the forge
        refresh.refresh(repo, only=stored.asked.task)
    if why := survey.why_not_resume(repo, stored):
        raise QQError(why)
    if deliver:
        admitted = _then_deliver(repo, stored, message=message, options=options, as_json=as_json)
    else:
        admitted = admission.resume_run(repo, run_id, message, options)
    carry_out(admitted, detach, as_json)


@contextmanager
def _then_deliver(
    repo: Repository, run: Run, *, message: str | None, options: admission.Options, as_json: bool
) -> Iterator[Job]:
    """Resumes a run and then its delivery. Detached, only the copy that did the work goes on."""
    from qq.cli import change_view, deliver
    from qq.delivery import opening

    change = changes.find(repo, run.asked.task) if run.asked.task else None
    whole = opening.repeating(change, options) if change else options
    if change and run.run_id in survey.of(repo, change).relies_on:
        opening.refuse_early(repo, whole)  # before the answer is paid for
    # Unless it is given another, the run stays on its own model.
    own = replace(whole, model=options.model)
    with admission.resume_run(repo, run.run_id, message, own) as job:
        yield job
    if not change or job.run.progress.outcome is not Outcome.SUCCEEDED:
        return
    change = changes.get(repo, change.task)  # it may have been merged meanwhile
    if run.run_id in survey.of(repo, change).relies_on:
        found = deliver.carry_out(repo, change.task, whole, as_json=as_json)
        change_view.verdict(found, as_json)
        output.finish(found.outcome)
