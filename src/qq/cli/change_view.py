"""Showing a Change: a delivery's progress as it goes, and where it stands."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from qq.cli import output
from qq.core.errors import Outcome
from qq.core.text import elapsed, one_line
from qq.delivery import changes
from qq.delivery.changes import Change


def teller(as_json: bool, started: datetime) -> Callable[[str, str], None]:
    def tell(task: str, text: str) -> None:
        line = one_line(text, 300)
        output.note(f"{elapsed(started):>7}  {task}: {line}")
        if as_json:
            output.json_line({"event": "stage", "task": task, "text": line})

    return tell


def result(change: Change) -> dict[str, Any]:
    shown = (
        "outcome", "reason", "task", "title", "stage", "branch", "worktree", "pull_request", "gate",
        "ci", "attempts", "runs", "usage",
    )  # fmt: skip
    trace_id = change.trace.trace_id if change.trace else None
    more = {"trace_id": trace_id, "commit": change.checked, "next": changes.next_command(change)}
    return {key: getattr(change, key) for key in shown} | more


def verdict(change: Change, as_json: bool, done: str = "") -> None:
    """`done` is what a command has just done to it, and replaces the last delivery's ending."""
    outcome, reason = (Outcome.SUCCEEDED, done) if done else (change.outcome, change.reason)
    if as_json:
        output.json_line(result(change) | {"outcome": outcome, "reason": reason})
        return
    output.headline(outcome, reason)
    output.fields([
        ("task", f"{change.task} {change.title} ({change.stage})"),
        ("pull request", change.pull_request.url if change.pull_request else ""),
        ("checks", change.gate if change.runs else ""),
        ("branch", change.branch),
        ("worktree", change.worktree if change.stage != "retired" else ""),
        ("runs", ", ".join(change.runs)),
        ("spent", str(change.usage) if change.runs else ""),
        ("next", changes.next_command(change)),
    ])  # fmt: skip
