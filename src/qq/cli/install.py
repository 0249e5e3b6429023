"""`qq install`"""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from qq.cli import output
from qq.cockpit.install import installer, plan
from qq.cockpit.install.installer import Step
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
        model = _ask("Pin them to one instead? PROVIDER/ID[:THINKING], or Enter for no: ")
    planned = plan.everything(model)
    steps = installer.steps_for(planned)
    if agreed(steps, yes=yes, dry_run=dry_run, as_json=as_json):
        steps = installer.apply(planned)
    report(steps, dry_run, as_json)
    if not (dry_run or as_json):
        output.say("Next: open a new shell, start `pi` and /login, then `qq link` in a repository.")
        if unpinned and not model:
            output.say("To pin the delegates' model: qq install --model PROVIDER/ID[:THINKING]")


def _ask(question: str) -> str:
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip()


def _with_tilde(text: str) -> str:
    return re.sub(f"^{re.escape(str(Path.home()))}/", "~/", text)


def agreed(steps: list[Step], *, yes: bool, dry_run: bool, as_json: bool) -> bool:
    """Shows the plan, and returns whether to go ahead. It asks if the plan changes anything."""
    for step in steps:
        line = f"{step.action:<8}{_with_tilde(step.path)}"
        if step.detail:
            line += f": {step.detail}"
        if as_json:
            output.note(line)
        else:
            output.say(line)
    if dry_run:
        return False
    asks = not yes and any(step.changes for step in steps)
    if asks and _ask("Go ahead? [y/N] ").lower() not in ("y", "yes"):
        raise QQError("Nothing was changed. Answer y, or pass --yes.")
    return True


def report(steps: list[Step], dry_run: bool, as_json: bool) -> None:
    """Prints how many changes were made or planned."""
    changes = count(sum(step.changes for step in steps), "change")
    reason = f"{changes} planned, none made." if dry_run else f"{changes} made."
    if kept := sum(step.action == "keep" for step in steps):
        reason += f" Kept as yours: {count(kept, 'file')}."
    output.conclude(Outcome.SUCCEEDED, reason, as_json, steps=steps)
