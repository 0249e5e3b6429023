"""`qq dispatch`"""

import math
import os
import sys
from contextlib import AbstractContextManager, suppress
from typing import Annotated

import typer

from qq.cli import output, run_view
from qq.core import files, process, stop
from qq.core.text import parse_duration
from qq.dispatch import admission
from qq.dispatch.budget import Budget
from qq.dispatch.run import execute

app = output.new_app()


def dollars(text: str) -> float:
    """`float` alone takes "nan", and no cost would ever reach that cap."""
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise typer.BadParameter(f"'{text}' is not an amount of dollars, such as 5 or 0.50.")


def seconds(duration: str | None) -> float | None:
    return None if duration is None else parse_duration(duration)


Model = Annotated[
    str | None, typer.Option(metavar="PROVIDER/ID[:THINKING]", help="Instead of the role's model.")
]
Timeout = Annotated[str | None, typer.Option(metavar="45m", help="Instead of the role's timeout.")]
Dollars = Annotated[
    float | None, typer.Option("--budget", metavar="USD", parser=dollars, help="Stop at this cost.")
]
Tokens = Annotated[
    int | None, typer.Option("--max-tokens", metavar="N", min=0, help="Stop at this many tokens.")
]
Detach = Annotated[bool, typer.Option("--detach", help="Return at once; outlive the terminal.")]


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
    options = run_options(model, agent, timeout, budget, max_tokens)
    carry_out(admission.start_run(role, read_order(order), options), detach, as_json)


def run_options(
    model: str | None, agent: str | None, timeout: str | None, usd: float | None, tokens: int | None
) -> admission.Options:
    return admission.Options(model, agent, seconds(timeout), budgets=(Budget("run", usd, tokens),))


def read_order(order: str) -> str:
    limit = admission.LARGEST_ORDER
    content = sys.stdin.buffer.read(limit + 1) if order == "-" else os.fsencode(order)
    return files.decode_text(content, "The work order", limit)


def carry_out(admitted: AbstractContextManager[admission.Job], detach: bool, as_json: bool) -> None:
    with admitted as job, stop.deferred_signals():
        if not detach:
            execute(job, run_view.progress(as_json))
        elif process.detach(files.open_private(job.folder.detached_log, "ab")):
            execute(job)
    run_view.verdict(job.run, as_json)
    output.finish(job.run.progress.outcome)
