"""`qq install`"""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from qq.cli import output
from qq.cockpit import install
from qq.cockpit.install import Step, plan
from qq.core import config
from qq.core.errors import Outcome, QQError
from qq.core.text import count

app = output.new_app()
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Go ahead without asking.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the plan and change nothing.")]


@app.command()
def main(
    model: Annotated[
        str | None, typer.Option(metavar="PROVIDER/ID[:THINKING]", help="Pin the delegates' model.")
    ] = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: output.Json = False,
) -> None:
    """Install the pins, mount qq in Pi, link the cockpit and add one line to your shell's rc.

    Your own files are never replaced. It can be run again, and `qq uninstall` reverses it.

    Example: qq install --dry-run
    """
    unpinned = not any(role.model for role in config.operator_config().roles.values())
    if unpinned and sys.stdin.isatty() and not (model or yes or dry_run):
        output.note("Delegates use Pi's default model, and follow it when you switch.")
        model = answer("Pin them to one instead? PROVIDER/ID[:THINKING], or Enter for no: ")
    wants = plan.everything(model)
    steps = install.steps_for(wants)
    if agreed(steps, yes, dry_run, as_json):
        steps = install.apply(wants)
    report(steps, dry_run, as_json)
    if not (dry_run or as_json):
        output.say("Next: open a new shell, start `pi` and /login, then `qq link` in a repository.")
        if unpinned and not model:
            output.say("To pin the delegates' model: qq install --model PROVIDER/ID[:THINKING]")


def answer(question: str) -> str:
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip()


def short(text: str) -> str:
    return re.sub(f"^{re.escape(str(Path.home()))}/", "~/", text)


def agreed(steps: list[Step], yes: bool, dry_run: bool, as_json: bool) -> bool:
    """Shows the plan, and asks if it changes anything."""
    for step in steps:
        line = f"{step.action:<8}{short(step.path)}" + f": {step.detail}" * bool(step.detail)
        (output.note if as_json else output.say)(line)
    if dry_run:
        return False
    asks = not yes and any(step.changes for step in steps)
    if asks and answer("Go ahead? [y/N] ").lower() not in ("y", "yes"):
        raise QQError("Nothing was changed. Answer y, or pass --yes.")
    return True


def report(steps: list[Step], dry_run: bool, as_json: bool) -> None:
    changes = count(sum(step.changes for step in steps), "change")
    reason = f"{changes} planned, none made." if dry_run else f"{changes} made."
    if kept := sum(step.action == "keep" for step in steps):
        reason += f" Kept as yours: {count(kept, 'file')}."
    output.conclude(Outcome.SUCCEEDED, reason, as_json, steps=steps)
