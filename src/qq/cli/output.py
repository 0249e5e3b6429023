"""What every command shares: its options, and printing that is safe for a terminal."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NoReturn

import msgspec
import typer

from qq.cli.manual import App
from qq.core.errors import Outcome, QQError, outcome_of
from qq.core.text import one_line, printable

Json = Annotated[bool, typer.Option("--json", help="Print JSON lines; the last is the result.")]
TaskId = Annotated[str, typer.Argument(metavar="TASK", help="A Task's id, or just its number.")]
Folder = Annotated[
    Path | None,
    typer.Argument(metavar="[FOLDER]", exists=True, file_okay=False, help="By default, here."),
]
_COLOURS = {Outcome.SUCCEEDED: "green", Outcome.FAILED: "red", Outcome.RUNNING: "cyan"}


def new_app(help: str | None = None) -> App:
    return App(help)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    """Progress, on stderr. A terminal that has gone must not end the work."""
    with suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)


def headline(outcome: Outcome, text: str) -> None:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    word = typer.style(outcome.value, fg=_COLOURS.get(outcome, "yellow"), bold=True)
    said = f": {printable(text)}" if text else ""
    print(f"{word if coloured else outcome.value}{said}", flush=True)


def json_line(value: Any) -> None:
    import json

    # ASCII, so that no control character or undecodable file name reaches a terminal raw.
    print(json.dumps(msgspec.to_builtins(value, enc_hook=os.fspath)), flush=True)


def conclude(outcome: Outcome, reason: str, as_json: bool, **more: Any) -> None:
    """A result that is one line for a person."""
    if as_json:
        json_line({"outcome": outcome, "reason": reason, **more})
    else:
        headline(outcome, reason)


def error_result(error: QQError | OSError) -> dict[str, Any]:
    return {"outcome": outcome_of(error), "reason": str(error)}


def table(rows: Sequence[Sequence[str]]) -> None:
    cells = [[one_line(cell, 200) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def fields(rows: Sequence[tuple[str, str]]) -> None:
    """Labelled values. Empty ones are left out, and further lines are indented."""
    width = max(len(label) for label, _ in rows) + 2
    for label, value in rows:
        if value:
            say(f"  {label:<{width}}" + printable(value).replace("\n", "\n" + " " * (width + 2)))


def finish(outcome: Outcome) -> NoReturn:
    raise typer.Exit(outcome.exit_code)
