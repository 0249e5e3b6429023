"""`qq studio`"""

from typing import Annotated

import typer

from qq.cli import output
from qq.core.git import repository
from qq.studio import server

app = output.new_app()


@app.command()
def main(
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the link.")] = False,
    as_json: output.Json = False,
) -> None:
    """See every repository's Changes, runs, traces and costs in a browser, until Ctrl-C.

    It listens on loopback only, and answers only to the link that it prints.

    Example: qq studio --no-open
    """
    with server.Studio(repository.here()) as studio:
        if as_json:
            output.json_line({"url": studio.url})
        else:
            output.say(studio.url)
        output.note("Anyone on this machine with that link can read and resume runs. Ctrl-C stops.")
        if not no_open:
            studio.open_browser()
        studio.serve()
