"""`qq pr`"""

from typing import Annotated

import typer

from qq.cli import output
from qq.core.text import parse_duration
from qq.forges import watch

app = output.new_app("Watch a pull request until it merges or closes.\n\nExample: qq pr watch 12")


@app.callback()
def group() -> None:
    """Keeps `watch` a subcommand. Typer would make an only one the command itself."""


@app.command("watch")
def watch_pull_request(
    pr: Annotated[str, typer.Argument(metavar="PR", help="Its number, or its page's address.")],
    interval: Annotated[
        str, typer.Option(metavar="DURATION", help="The time between two looks.")
    ] = f"{watch.INTERVAL:.0f}s",
    as_json: output.Json = False,
) -> None:
    """Wait for a pull request to end. Exits 0 if it merged, 1 if closed, 2 if qq can't tell.

    Example: qq pr watch 12 && qq change land T-12
    """
    ending = watch.watch(pr, parse_duration(interval), output.note)
    if as_json:
        output.json_line(ending)
    else:
        output.headline(ending.outcome, ending.reason)
    output.finish(ending.outcome)
