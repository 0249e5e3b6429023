"""`qq home`"""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from qq.cli import output
from qq.cli.agents import FromKey, reporting
from qq.cockpit import home, terminals
from qq.cockpit.terminals.base import Terminal
from qq.core.errors import QQError
from qq.core.git import repository

app = output.new_app()


@app.command()
def main(
    folder: output.Folder = None,
    agent: Annotated[
        bool, typer.Option("--agent", help="Go to its accountable agent, or on to the next one.")
    ] = False,
    focused: Annotated[
        bool, typer.Option("--focused", help="Only print the focused pane's worktree, if any.")
    ] = False,
    from_key: FromKey = False,
    as_json: output.Json = False,
) -> None:
    """Open or focus a repository's project home, and start its Pi if it has none.

    Example: qq home ~/src/shop
    """
    if focused:
        if folder or agent:
            raise QQError("--focused takes no folder and no --agent.")
        _print_worktree(home.focused_worktree(), as_json)
        return
    terminal = terminals.connect()
    with reporting(terminal, from_key):
        repo = home.repository_here(terminal) if from_key else repository.locate(folder)[0]
        if agent and (found := home.jump(terminal, repo)):
            opened = home.Opened(found.pane.space_name, found.pane.space)
            report = f"Focused agent {found.name}, in '{opened.name}'."
        else:
            opened = home.open_home(terminal, repo)
            report = _describe(opened, terminal)
        attach = terminal.attach_command(opened.space)
        if as_json:
            output.json_line(opened)
        elif attach and sys.stdin.isatty() and sys.stdout.isatty():
            os.execv(attach[0], attach)
        elif not from_key:
            output.say(report)


def _describe(opened: home.Opened, terminal: Terminal) -> str:
    if opened.created:
        verb = "Opened"
    elif terminal.attach_command(opened.space):
        verb = "Found"
    else:
        verb = "Focused"
    sentence = f"{verb} the home '{opened.name}' in {terminal.name}"
    if opened.started:
        sentence += ", and started Pi in it"
    return f"{sentence}."


def _print_worktree(tree: Path | None, as_json: bool) -> None:
    if as_json:
        output.json_line({"worktree": tree})
    elif tree and sys.stdout.isatty():
        output.say(str(tree))
    elif tree:
        sys.stdout.buffer.write(os.fsencode(tree) + b"\n")  # `cd` needs the name's own bytes
