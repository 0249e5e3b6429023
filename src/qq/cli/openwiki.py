"""`qq openwiki`"""

from typing import Annotated

import typer

from qq.cli import output
from qq.core.errors import QQError
from qq.core.git import repository
from qq.core.text import count, one_line
from qq.upkeep.openwiki import runner
from qq.upkeep.openwiki.preconditions import Mode

app = output.new_app()


@app.command()
def main(
    init: Annotated[bool, typer.Option("--init", help="Write the first wiki.")] = False,
    update: Annotated[
        bool, typer.Option("--update", help="Refresh it, on openwiki/update.")
    ] = False,
    publish: Annotated[
        bool, typer.Option("--publish", help="Refresh it, and offer that as a pull request.")
    ] = False,
    extra: Annotated[
        list[str] | None, typer.Argument(metavar="[-- ARGUMENTS]", help="Passed to OpenWiki.")
    ] = None,
    as_json: output.Json = False,
) -> None:
    """Run OpenWiki, then put back AGENTS.md, CLAUDE.md and the workflows as they were.

    Any other change outside openwiki/ is reported. Only --publish commits.

    Example: qq openwiki --update
    """
    if [init, update, publish].count(True) != 1:
        raise QQError("Give either --init, for the first wiki, --update or --publish.")
    repo, checkout = repository.locate()
    if publish:
        from qq.upkeep.openwiki import publishing

        result = publishing.publish(repo, extra=extra or [], note=output.note)
    else:
        mode: Mode = "init" if init else "update"
        result = runner.run(repo, checkout, mode=mode, extra=extra or [], note=output.note)
    if as_json:
        output.json_line(result)
    else:
        output.headline(result.outcome, result.reason)
        others = "\n".join(one_line(path, 200) for path in result.other_changes)
        wiki = f"{count(len(result.changed), 'file')} changed"
        output.fields([("openwiki/", wiki), ("also changed", others)])
    output.finish(result.outcome)
