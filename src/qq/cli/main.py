"""The `qq` entry point. It imports only the command that was asked for."""

import gc
import os
import sys
from importlib import import_module

from qq.core.errors import Outcome, QQError, suggestion

COMMANDS = {
    "demo": "See qq work in a scratch repository; needs no key",
    "status": "See what needs you, what is running, and the week's spend",
    "studio": "See the same, and every run and trace, in a browser",
    "deliver": "Take a Task to a green pull request",
    "task": "List or show Tasks, or find those that are ready",
    "idea": "Append an idea to the Ideas document",
    "change": "Start, inspect, land or retire a Task's branch",
    "pr": "Watch a pull request until it merges or closes",
    "dispatch": "Hand a work order to a confined delegate",
    "runs": "List, show, follow, cancel or resume runs",
    "roles": "List roles, or explain what one may do",
    "check": "Run a repository's setup and checks, confined, with no model",
    "observe": "See where the time and money went",
    "reap": "Clean up finished work, with a veto and an undo",
    "openwiki": "Run OpenWiki without letting it touch anything else",
    "home": "Open or focus a repository's project home",
    "agents": "List, message or attend to the agents in your terminal",
    "handoff": "Move a Task's accountability to a fresh Pi",
    "stage": "Put a command in a pane for the operator, without running it",
    "ask": "Ask a confined, read-only delegate from the shell",
    "mcp": "Serve qq's tools to another agent over MCP",
    "install": "Set up pins, Pi, the cockpit and your shell",
    "uninstall": "Reverse `qq install`",
    "link": "Prepare a repository for qq",
    "doctor": "Check the installation, and say how to fix it",
    "pins": "Install or verify the pinned tools",
}


def usage() -> str:
    rows = "\n".join(f"  {name:<11}{summary}" for name, summary in COMMANDS.items())
    return (
        "Usage: qq COMMAND [ARGUMENTS]\n\n"
        "Hand a task to a confined coding agent, and get back work that qq has checked.\n\n"
        f"{rows}\n\nExample: qq demo\nEvery command has --help."
    )


def run(arguments: list[str]) -> None:
    name = arguments[0] if arguments else "--help"
    if name in ("--help", "-h", "help"):
        print(usage())
    elif name == "--version":
        print("qq", import_module("importlib.metadata").version("qq"))
    elif name in COMMANDS:
        # Imports make many objects and no garbage, so collecting during them is wasted time.
        gc.disable()
        command = import_module(f"qq.cli.{name}")
        gc.freeze()
        gc.enable()
        command.app(arguments[1:], prog_name=f"qq {name}")
    else:
        raise QQError(f"Unknown command '{name}'. {suggestion(name, COMMANDS)}")


def main() -> None:
    alias = os.path.basename(sys.argv[0]).partition("qq-")[2]
    arguments = [alias, *sys.argv[1:]] if alias else sys.argv[1:]
    try:
        run(arguments)
    except (QQError, OSError) as error:
        from qq.cli import output

        outcome = error.outcome if isinstance(error, QQError) else Outcome.FAILED
        output.note(f"qq: {error}")
        if "--json" in arguments:
            output.json_line({"outcome": outcome, "reason": str(error)})
        sys.exit(outcome.exit_code)
    except KeyboardInterrupt:
        sys.exit(Outcome.CANCELED.exit_code)
