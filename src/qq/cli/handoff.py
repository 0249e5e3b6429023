"""`qq handoff`"""

from typing import Annotated

import typer

from qq.cli import output
from qq.cockpit.handoff import transfer
from qq.cockpit.handoff.rails import Rail
from qq.core import stop
from qq.core.errors import Outcome
from qq.core.git import repository

app = output.new_app()


@app.command()
def main(
    task: output.TaskId,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show its conditions.")] = False,
    as_json: output.Json = False,
) -> None:
    """Move accountability for a Task to a fresh Pi, in a new tab of the project home.

    Example: qq handoff T-12 --dry-run
    """
    with stop.deferred_signals():
        result = transfer.hand_off(repository.locate()[0], task, dry_run)
    if as_json:
        output.json_line(result)
        output.finish(result.outcome)
    output.headline(result.outcome, result.reason)
    if dry_run or result.outcome is Outcome.REFUSED:
        output.fields(list(map(_rail_row, result.rails)))
    elif result.agent:
        rows = [
            ("checkout", str(result.worktree)),
            ("brief", str(result.brief)),
            ("trace", result.trace_id or ""),
            ("go there", "qq home --agent"),
        ]
        output.fields(rows)
    output.finish(result.outcome)


def _rail_row(rail: Rail) -> tuple[str, str]:
    mark = "ok" if rail.ok else "NO"
    return f"{mark}  {rail.rail}", rail.detail
