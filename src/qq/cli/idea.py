"""`qq idea`"""

import os
import sys
from typing import Annotated

import typer

from qq.cli import output
from qq.core import files
from qq.core.git import repository
from qq.tasks.backlog import ideas

app = output.new_app()


@app.command()
def idea(
    words: Annotated[
        list[str],
        typer.Argument(metavar="TEXT", help="The idea; - for stdin. Put -- before a leading dash."),
    ],
    as_json: output.Json = False,
) -> None:
    """Append an idea, verbatim and dated, to the backlog's Ideas document.

    Example: qq idea "Cache the price list per region"
    """
    repo, _ = repository.locate()
    text = " ".join(words)
    if words == ["-"]:
        text = os.fsdecode(sys.stdin.buffer.read(files.MB + 1))
    path = ideas.append(repo, text)
    if as_json:
        output.json_line({"path": path})
    else:
        output.say(f"Added to {os.path.relpath(path)}")
