"""`qq dispatch`"""

from contextlib import AbstractContextManager
from typing import Annotated

import typer

from qq.cli import inputs, output, run_view
from qq.cli.run_options import Detach, Dollars, Model, Timeout, Tokens, for_one_run
from qq.core import files, process, stop
from qq.dispatch import admission
from qq.dispatch.run import execute

app = output.new_app()


@app.command()
def main(
    role: Annotated[str, typer.Argument(metavar="ROLE", help="See `qq roles list`.")],
    order: Annotated[str, typer.Argument(metavar="ORDER", help="The work order, or - for stdin.")],
    model: Model = None,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="pi, codex, claude, or one from your config.")
    ] = None,
    timeout: Timeout = None,
    budget: Dollars = None,
    max_tokens: Tokens = None,
    detach: Detach = False,
    as_json: output.Json = False,
) -> None:
    """Hand a work order to a confined delegate, then check what it claims.

    Example: qq dispatch implementer "Make the parser accept CRLF"
    """
    options = for_one_run(model=model, agent=agent, timeout=timeout, usd=budget, tokens=max_tokens)
    text = inputs.read(order, "The work order", admission.LARGEST_ORDER)
    carry_out(admission.start_run(role, text, options), detach, as_json)


def carry_out(admitted: AbstractContextManager[admission.Job], detach: bool, as_json: bool) -> None:
    """Runs a job, here or detached, prints its verdict, and ends the command."""
    with admitted as job, stop.deferred_signals():
        if not detach:
            execute(job, run_view.progress(as_json))
        elif process.detach(files.open_private(job.folder.detached_log, "ab")):
            execute(job)
    run_view.verdict(job.run, as_json)
    output.finish(job.run.progress.outcome)
