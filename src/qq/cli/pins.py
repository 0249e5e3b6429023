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
    wanted = [name.lower() for name in names or []]
    if unknown := [name for name in wanted if name not in pins.PROGRAMS]:
        raise QQError(f"Unknown pin '{unknown[0]}'. {suggestion(unknown[0], pins.PROGRAMS)}")
    return wanted or [
        name for name in pins.PROGRAMS if name in pins.ESSENTIAL or pins.installed(name)
    ]


@app.command()
def install(names: Names = None, as_json: output.Json = False) -> None:
    """Install pinned tools now rather than on first use, and repair any that changed.

    Example: qq pins install codex
    """
    for name in (chosen := _chosen(names)):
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
    broken = " ".join(v.name for v in verdicts if v.problems)
    outcome = Outcome.FAILED if broken else Outcome.SUCCEEDED
    reason = f"Run `qq pins install {broken}` to put this right." if broken else "Every pin holds."
    if not as_json:
        output.table([(v.name, v.version, listing(v.problems, 3) or "ok") for v in verdicts])
    output.conclude(outcome, reason, as_json, pins=verdicts)
    output.finish(outcome)
