"""`qq status`"""

import gc
from typing import Annotated

import typer

from qq.cli import output, status_view
from qq.core.git import repository
from qq.studio import overview, records

app = output.new_app()


@app.command()
def main(
    everywhere: Annotated[bool, typer.Option("--all", help="Of every repository.")] = False,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="First ask the forge about merges and CI.")
    ] = False,
    as_json: output.Json = False,
) -> None:
    """See what waits for you, what is running, and the week's spend.

    Reads local state only. Outside a repository, it covers every repository.

    Example: qq status --all
    """
    gc.disable()  # thousands of records are read, and none is garbage before the end
    here = repository.here()
    problems: list[str] = []
    repos = [here] if here and not everywhere else repository.known()
    if refresh:
        from qq.delivery import refresh as remote

        for repo in repos:
            if not records.is_demo(repo):
                problems += remote.refresh(repo)
    found = overview.gather(repos)
    found.problems += problems
    for problem in found.problems:
        output.note(f"qq: {problem}")
    if as_json:
        keys = ("waiting", "running", "unstarted", "merging", "week", "problems")
        output.json_line({key: getattr(found, key) for key in keys})
    else:
        output.say(status_view.screen(found, named=everywhere or not here))
