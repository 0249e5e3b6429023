"""Showing a Change: a delivery's progress as it goes, and where it stands."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from qq.cli import output
from qq.core.errors import Outcome
from qq.core.text import elapsed, one_line
from qq.delivery.status import Status

_KEYS = (
    "outcome",
    "reason",
    "attention",
    "task",
    "title",
    "stage",
    "branch",
    "worktree",
    "commit",
    "gate",
    "proof",
    "pull_request",
    "ci",
    "attempts",
    "runs",
    "usage",
    "trace_id",
    "next",
    "stacked_on",
)


def teller(as_json: bool, started: datetime) -> Callable[[str, str], None]:
    """Returns a function that prints a Task's progress, and with `as_json` its JSON line too."""

    def tell(task: str, text: str) -> None:
        line = one_line(text, 300)
        output.note(f"{elapsed(started):>7}  {task}: {line}")
        if as_json:
            output.json_line({"event": "stage", "task": task, "text": line})

    return tell


def result(found: Status) -> dict[str, Any]:
    return {key: getattr(found, key) for key in _KEYS}


def verdict(found: Status, as_json: bool, done: str = "") -> None:
    """Prints where a Change stands. `done`, what a command just did, replaces its outcome."""
    if done:
        found = replace(found, outcome=Outcome.SUCCEEDED, reason=done)
    if as_json:
        output.json_line(result(found))
        return
    output.headline(found.outcome, found.reason)
    rows = [
        ("attention", "\n".join(found.attention)),
        ("task", f"{found.task} {found.title} ({found.stage})"),
        ("pull request", found.pull_request.url if found.pull_request else ""),
        ("checks", found.gate if found.runs else ""),
        ("proof", found.proof.summary() if found.proof else ""),
        ("branch", found.branch),
        ("worktree", found.worktree if found.stage != "retired" else ""),
        ("runs", ", ".join(found.runs)),
        ("spent", str(found.usage) if found.runs else ""),
        ("next", found.next),
    ]
    output.fields(rows)
