"""The options of every command that starts a delegate."""

import math
from contextlib import suppress
from typing import Annotated

import typer

from qq.core.text import parse_duration
from qq.dispatch.admission import Options
from qq.dispatch.budget import Budget


def dollars(text: str) -> float:
    """Parses an amount. `float` alone takes "nan", and no cost would ever reach that cap."""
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


def for_one_run(
    *,
    model: str | None,
    agent: str | None = None,
    timeout: str | None = None,
    usd: float | None,
    tokens: int | None = None,
) -> Options:
    return Options(model, agent, seconds(timeout), budgets=(Budget("run", usd, tokens),))
