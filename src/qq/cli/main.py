"""The `qq` entry point. It imports only the command that was asked for."""

import gc
import io
import os
import sys
from importlib import import_module
from itertools import chain

from qq.core.errors import Outcome, QQError, nearest

GROUPS = {
    "Start": {
        "demo": "See qq work in a scratch repository; needs no key",
        "install": "Set up pins, Pi, the cockpit and your shell",
        "link": "Prepare a repository for qq",
        "check": "Run a repository's setup and checks, confined, with no model",
        "shell": "Open a shell in the delegate's sandbox",
        "doctor": "Check the installation, and say how to fix it",
    },
    "Deliver": {
        "plan": "Split a goal into Tasks, with a read-only planner",
        "deliver": "Take Tasks to green pull requests",
        "task": "List or show Tasks, or find those that are ready",
        "idea": "Append an idea to the Ideas document",
        "change": "Start, inspect, cancel or finish a Task's Change",
        "pr": "Watch a pull request until it merges or closes",
    },
    "Delegate": {
        "dispatch": "Hand a work order to a confined delegate",
        "runs": "List, show, follow, steer, cancel or resume runs",
        "roles": "List roles, or explain what one may do",
        "ask": "Ask a confined, read-only delegate from the shell",
    },
    "Look": {
        "status": "See what needs you, what is running, and the week's spend",
        "studio": "See the same, and every run and trace, in a browser",
        "search": "Search runs, Tasks, decisions, solutions and findings",
        "observe": "See where the time and money went",
    },
    "In your terminal": {
        "home": "Open or focus a repository's project home",
        "agents": "List, message or attend to the agents in your terminal",
        "handoff": "Move a Task's accountability to a fresh Pi",
        "stage": "Put a command in a pane for the operator, without running it",
        "mcp": "Serve qq's tools to any MCP client",
    },
    "Upkeep": {
        "reap": "Clean up finished work, with a veto and an undo",
        "learn": "Propose a lesson from what reviews have taught",
        "openwiki": "Run OpenWiki without letting it touch anything else",
        "pins": "Install or verify the pinned tools",
        "uninstall": "Reverse `qq install`",
    },
}
COMMANDS = list(chain.from_iterable(GROUPS.values()))
_SEE_HELP = "`qq --help` lists them."


def usage() -> str:
    lines = [
        "Usage: qq COMMAND [ARGUMENTS]",
        "",
        "Confined coding agents do the work, qq checks it, and you merge.",
    ]
    for title, group in GROUPS.items():
        lines += ["", f"{title}:"]
        for name, summary in group.items():
            lines.append(f"  {name:<11}{summary}")
    return "\n".join([*lines, "", "Every command has --help.", "Example: qq demo"])


def run(arguments: list[str]) -> None:
    name = arguments[0] if arguments else "--help"
    if name == "help" and arguments[1:]:
        run([*arguments[1:], "--help"])
    elif name in ("--help", "-h", "help"):
        print(usage())
    elif name == "--version":
        print("qq", import_module("importlib.metadata").version("qq"))
    elif name in COMMANDS:
        # Imports make many objects and no garbage, so collecting during them is wasted time.
        gc.disable()
        command = import_module(f"qq.cli.{name}")
        gc.freeze()
        gc.enable()
        sys.exit(command.app.run(f"qq {name}", arguments[1:]))
    else:
        raise QQError(f"Unknown command '{name}'. {nearest(name, COMMANDS) or _SEE_HELP}")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may not be UTF-8
    arguments = sys.argv[1:]
    if alias := os.path.basename(sys.argv[0]).partition("qq-")[2]:
        arguments.insert(0, alias)  # `qq-reap` is `qq reap`
    try:
        run(arguments)
    except (QQError, OSError) as error:
        from qq.cli import output

        result = output.error_result(error)
        output.note(f"qq: {error}")
        if "--json" in arguments:
            output.json_line(result)
        sys.exit(result["outcome"].exit_code)
    except KeyboardInterrupt:
        sys.exit(Outcome.CANCELED.exit_code)
