"""`qq link`"""

from typing import Annotated

import typer

from qq.cli import output
from qq.cockpit.link.prepare import prepare
from qq.core.errors import Outcome
from qq.core.git import repository

app = output.new_app()


@app.command()
def main(
    folder: output.Folder = None,
    actions: Annotated[
        bool, typer.Option("--actions", help="Also add qq's GitHub Actions workflow.")
    ] = False,
    as_json: output.Json = False,
) -> None:
    """Give a repository qq's AGENTS.md, a backlog and a proposed qq.yaml. Nothing is committed.

    Example: qq link
    """
    repo, _ = repository.locate(folder)
    prepared = prepare(repo, with_actions=actions)
    items = prepared.items
    commands = prepared.next_commands
    reason = f"Read qq.yaml. It counts once it is committed on {repo.default_branch}."
    if as_json:
        output.conclude(Outcome.SUCCEEDED, reason, as_json, files=items, next=commands)
        return
    for item in items:
        output.say(f"{item.action:<9}{item.path}")
        for line in item.detail.splitlines():
            output.say(f"{'':<11}{line}")
    output.say(f"\n{reason} Next:")
    for command in commands:
        output.say(f"  {command}")
