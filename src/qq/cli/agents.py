"""`qq agents`"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from qq.cli import inputs, output
from qq.cockpit import terminals
from qq.cockpit.terminals import agents
from qq.cockpit.terminals.base import Terminal
from qq.core.errors import Outcome, QQError
from qq.core.text import one_line

app = output.new_app(
    "List, message or attend to the agents in your terminal.\n\nExample: qq agents list"
)
FromKey = Annotated[
    bool, typer.Option("--from-key", help="For a key binding: report in the terminal's own bar.")
]


@contextmanager
def reporting(terminal: Terminal, from_key: bool) -> Iterator[None]:
    """Shows an error in the terminal's bar if `from_key`: nobody reads what a binding prints."""
    try:
        yield
    except QQError as error:
        if not from_key:
            raise
        terminal.notify(one_line(f"qq: {error}", 200))


def _described(agent: agents.Agent) -> dict[str, str]:
    return {
        "name": agent.name,
        "kind": agent.kind,
        "status": agent.status,
        "home": agent.pane.space_name,
        "pane": agent.pane.id,
        "folder": agent.pane.folder,
    }


@app.command("list")
def list_agents(as_json: output.Json = False) -> None:
    """List the agents in the terminal's panes. For delegates, see `qq runs list`.

    Example: qq agents list
    """
    found = [_described(agent) for agent in agents.among(terminals.connect().panes())]
    if as_json:
        output.json_line({"agents": found})
    elif found:
        rows = [list(agent.values()) for agent in found]
        output.table([list(map(str.upper, found[0])), *rows])
    else:
        output.say("No agents are running in a pane. `qq home` starts one.")


@app.command()
def message(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As `qq agents list` shows it.")],
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The message; - for stdin.")],
    as_json: output.Json = False,
) -> None:
    """Send an agent a message, signed with the sender's name.

    Example: qq agents message t-12 "The schema change has landed."
    """
    if text == "-":
        text = inputs.read(text, "The message")
    agent = agents.message(terminals.connect(), name, text)
    reason = f"Sent to {agent.name}."
    if as_json:
        output.conclude(Outcome.SUCCEEDED, reason, as_json, agent=_described(agent))
    else:
        output.say(reason)


@app.command()
def attend(from_key: FromKey = False, as_json: output.Json = False) -> None:
    """Pull in the agent that needs you: one with a question first, then one that is done.

    Example: qq agents attend
    """
    terminal = terminals.connect()
    with reporting(terminal, from_key):
        agent = agents.attend(terminal)
        report = f"{agent.name} is {agent.status}." if agent else "No agent needs you."
        if as_json:
            output.json_line({"agent": agent and _described(agent)})
        elif from_key:
            terminal.notify(report)
        else:
            output.say(report)
