"""`qq stage`"""

import shlex
from typing import Annotated, Literal

import typer

from qq.cli import output
from qq.cockpit.stage import staging
from qq.core.errors import QQError

app = output.new_app()
_ENDINGS = {
    "staged": "It waits for the operator.",
    "running": "It is still running.",
    "abandoned": "The operator did not run it.",
    "finished": "Its pane was closed while it ran, so its exit code is unknown.",
}


@app.command()
def main(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[COMMAND]", help="One line of shell, or a program and its arguments."
        ),
    ] = None,
    danger: Annotated[
        Literal["low", "high"], typer.Option(metavar="low|high", help="High asks once more.")
    ] = "low",
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why it is needed.")] = "",
    read: Annotated[
        str | None, typer.Option(metavar="PANE", help="Report what became of a staged command.")
    ] = None,
    as_json: output.Json = False,
) -> None:
    """Put a command in a pane on the right for the operator, without running it.

    Example: qq stage --note "Needs root" -- 'sudo apt-get install jq'
    """
    if read is not None and words:
        raise QQError("Give a command or --read, not both.")
    if read is not None:
        _report(read, as_json)
        return
    command = _command_line(words or [])
    pane = staging.stage(command, danger, note)
    if as_json:
        output.json_line({"pane": pane, "state": "staged", "command": command, "danger": danger})
    else:
        output.say(f"Staged in pane {pane}, on the right. It has not run.")
        output.say(f"See what happened: qq stage --read {shlex.quote(pane)}")


def _command_line(words: list[str]) -> str:
    """Returns a line of shell. A single word is one already."""
    if len(words) == 1:
        return words[0]
    return shlex.join(words)


def _report(pane: str, as_json: bool) -> None:
    staged = staging.read(pane)
    if as_json:
        result = {
            "pane": pane,
            "state": staged.state,
            "exit_code": staged.exit_code,
            "output": staged.output,
            "command": staged.command,
            "danger": staged.danger,
        }
        output.json_line(result)
        return
    output.say(f"{staged.state}: {staged.command}")
    if staged.exit_code is None:
        output.say(_ENDINGS[staged.state])
    else:
        output.say(f"Exit {staged.exit_code}.")
    if staged.output:
        output.say(f"\n{staged.output}")
