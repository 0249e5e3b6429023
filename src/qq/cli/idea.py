"""`qq idea`"""

import os
from typing import Annotated

import typer

from qq.cli import inputs, output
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
    path = ideas.append(repo, inputs.read(" ".join(words), "The idea"))
    if as_json:
        output.json_line({"path": path})
    else:
        output.say(f"Added to {os.path.relpath(path)}")
