"""`qq pins`"""

from typing import Annotated

import typer

from qq.cli import output
from qq.core import pins
from qq.core.errors import Outcome, QQError, suggestion
from qq.core.text import listing
from qq.models import pi_install

app = output.new_app("Install or verify the pinned tools.\n\nExample: qq pins verify")


Names = Annotated[
    list[str] | None,
    typer.Argument(metavar="[NAME]...", help="By default, the essential ones and any installed."),
]


def _chosen(names: list[str] | None) -> list[str]:
    """Returns the pins that were named, or else the essential ones and any installed."""
    if not names:
        return [name for name in pins.PROGRAMS if name in pins.ESSENTIAL or pins.installed(name)]
    wanted = [name.lower() for name in names]
    for name in wanted:
        if name not in pins.PROGRAMS:
            raise QQError(f"Unknown pin '{name}'. {suggestion(name, pins.PROGRAMS)}")
    return wanted


@app.command()
def install(names: Names = None, as_json: output.Json = False) -> None:
    """Install pinned tools now rather than on first use, and repair any that changed.

    Example: qq pins install codex
    """
    chosen = _chosen(names)
    for name in chosen:
        pins.repair(name)
    if "pi" in chosen:
        pi_install.warmed()
    verify(names, as_json)


@app.command()
def verify(names: Names = None, as_json: output.Json = False) -> None:
    """Compare every installed file with the pins.

    Example: qq pins verify
    """
    verdicts = [pins.verify(name) for name in _chosen(names)]
    broken = " ".join(verdict.name for verdict in verdicts if verdict.problems)
    if broken:
        outcome = Outcome.FAILED
        reason = f"Run `qq pins install {broken}` to put this right."
    else:
        outcome = Outcome.SUCCEEDED
        reason = "Every pin holds."
    if not as_json:
        rows = [(each.name, each.version, listing(each.problems, 3) or "ok") for each in verdicts]
        output.table(rows)
    output.conclude(outcome, reason, as_json, pins=verdicts)
    output.finish(outcome)
