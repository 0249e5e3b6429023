"""`qq deliver`"""

from typing import Annotated

import typer

from qq.cli import change_view, output, run_view
from qq.cli.dispatch import Model, read_order
from qq.core import repository, stop
from qq.core.errors import QQError
from qq.core.repository import Repository
from qq.delivery import backlog_cli, deliver, delivery
from qq.delivery.changes import Change
from qq.delivery.forges.base import Forge
from qq.dispatch import admission
from qq.observe.spans import now

app = output.new_app()


@app.command()
def main(
    task: Annotated[
        str | None, typer.Argument(metavar="[TASK]", help="See `qq task ready`.")
    ] = None,
    new: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Create the Task first; - for stdin.")
    ] = None,
    model: Model = None,
    as_json: output.Json = False,
) -> None:
    """Take a Task through implementer, checks and review to a green pull request.

    Run it again to continue from wherever it stopped. qq never merges.

    Example: qq deliver --new "Make the parser accept CRLF"
    """
    if (task is None) == (new is None):
        raise QQError("Name a Task, or describe one with --new TEXT.")
    repo, options = repository.locate()[0], admission.Options(model)
    if task is None:
        delivery.preflight(repo, options)
        task = backlog_cli.create(repo, read_order(new or "")).id
        output.note(f"Created {task}. To continue after a stop, run `qq deliver {task}`.")
    change = carry_out(repo, task, options, as_json)
    change_view.verdict(change, as_json)
    output.finish(change.outcome)


def carry_out(
    repo: Repository,
    task: str,
    options: admission.Options,
    as_json: bool,
    forge: Forge | None = None,
) -> Change:
    tell = change_view.teller(as_json, started := now())
    with delivery.begin(repo, task, options, tell, forge) as work, stop.deferred_signals():
        work.watch = run_view.progress(as_json, started, indent="  ")
        deliver.deliver(work)
    return work.change
