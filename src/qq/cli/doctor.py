"""`qq doctor`"""

from datetime import datetime
from typing import Annotated

import typer

from qq.cli import output
from qq.cockpit import doctor
from qq.core import stop
from qq.core.errors import Outcome
from qq.core.git.repository import Repository
from qq.core.text import listing
from qq.upkeep.reap import latest

app = output.new_app()


def last_reap(repo: Repository) -> datetime | None:
    if summary := latest.summary(repo):
        return summary.time
    return None


@app.command()
def main(
    live: Annotated[
        bool, typer.Option("--live", help="Also make one small call to each role's model.")
    ] = False,
    as_json: output.Json = False,
) -> None:
    """Check the installation and this repository, and say what is stored and what is sent.

    Example: qq doctor
    """
    findings = doctor.examine(last_reap)
    if live:
        from qq.cockpit import live_check  # slow to import

        with stop.deferred_signals():
            findings += live_check.examine()
    failed = dict.fromkeys(finding.name for finding in findings if finding.state == "failed")
    if failed:
        outcome = Outcome.FAILED
        reason = f"To fix: {listing(failed)}."
    else:
        outcome = Outcome.SUCCEEDED
        reason = "Nothing needs fixing."
    if as_json:
        privacy = {"stored": doctor.stored(), "leaves": doctor.LEAVES}
        output.json_line({"outcome": outcome, "reason": reason, "checks": findings, **privacy})
        output.finish(outcome)
    for finding in findings:
        output.say(f"{finding.state:<8}{finding.name:<15}{finding.detail}")
        if finding.fix:
            output.say(f"{'':<23}fix: {finding.fix}")
    output.say("\nStored on this machine")
    output.fields(list(doctor.stored().items()))
    output.say("\nWhat leaves it, and for where")
    output.fields(list(doctor.LEAVES.items()))
    output.say()
    output.headline(outcome, reason)
    output.finish(outcome)
