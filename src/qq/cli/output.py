"""What every command shares: its options, and printing that is safe for a terminal."""

import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NoReturn

import msgspec
import typer

from qq.cli.parsing import App
from qq.core.errors import Outcome, QQError, outcome_of
from qq.core.text import printable

Json = Annotated[bool, typer.Option("--json", help="Print JSON lines; the last is the result.")]
TaskId = Annotated[str, typer.Argument(metavar="TASK", help="A Task's id, or just its number.")]
Folder = Annotated[
    Path | None,
    typer.Argument(metavar="[FOLDER]", exists=True, file_okay=False, help="By default, here."),
]
_COLOURS = {Outcome.SUCCEEDED: "green", Outcome.FAILED: "red", Outcome.RUNNING: "cyan"}
_GAP = "  "
_WIDEST_COLUMN = 200  # every other row is padded to match it
_NARROWEST_LAST_COLUMN = 20


def new_app(help: str | None = None) -> App:
    return App(help)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    """Prints progress on stderr. A terminal that has gone must not end the work."""
    with suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)


def headline(outcome: Outcome, text: str) -> None:
    """Prints an outcome, in colour on a terminal, and its reason."""
    line = outcome.value
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        line = typer.style(line, fg=_COLOURS.get(outcome, "yellow"), bold=True)
    if text:
        line += f": {printable(text)}"
    print(line, flush=True)


def json_line(value: Any) -> None:
    import json

    # ASCII, so that no control character or undecodable file name reaches a terminal raw.
    print(json.dumps(msgspec.to_builtins(value, enc_hook=os.fspath)), flush=True)


def conclude(outcome: Outcome, reason: str, as_json: bool, **more: Any) -> None:
    """Prints a result that is one line for a person."""
    if as_json:
        json_line({"outcome": outcome, "reason": reason, **more})
    else:
        headline(outcome, reason)


def error_result(error: QQError | OSError) -> dict[str, Any]:
    return {"outcome": outcome_of(error), "reason": str(error)}


def width(text: str) -> int:
    """Returns how many cells of a terminal one line of printable text takes."""
    if text.isascii():  # the usual case, and rich is slow to import
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def fit(text: str, cells: int) -> str:
    """Returns `text` as one printable line, cut with an ellipsis if it is wider than `cells`."""
    line = _flatten(text)
    if width(line) <= cells:
        return line
    if cells < 1:
        return ""
    from rich.cells import set_cell_size

    return set_cell_size(line, cells - 1).rstrip() + "…"


def pad(text: str, cells: int) -> str:
    """Returns `text` with spaces after it, to fill at least `cells`."""
    return text + " " * (cells - width(text))


def _flatten(text: str) -> str:
    return " ".join(printable(text).split())


def table(rows: Sequence[Sequence[str]]) -> None:
    """Prints aligned rows, one to a line. A terminal gets the last column cut to its width.

    rich's own Table is not used: it takes most of a second for a thousand rows.
    """
    if not rows:
        return
    *columns, last_column = zip(*rows, strict=True)
    starts = [""] * len(rows)
    for column in columns:
        cells = [fit(cell, _WIDEST_COLUMN) for cell in column]
        widest = max(map(width, cells))
        for number, cell in enumerate(cells):
            starts[number] += pad(cell, widest) + _GAP

    if sys.stdout.isatty():
        room = shutil.get_terminal_size().columns - width(starts[0])
        ends = [fit(cell, max(room, _NARROWEST_LAST_COLUMN)) for cell in last_column]
    else:
        ends = list(map(_flatten, last_column))
    say("\n".join((start + end).rstrip() for start, end in zip(starts, ends, strict=True)))


def fields(rows: Sequence[tuple[str, str]]) -> None:
    """Prints labelled values. Empty ones are left out, and further lines are indented."""
    widest = max(width(printable(label)) for label, _ in rows)
    for label, value in rows:
        if value:
            start = _GAP + pad(printable(label), widest) + _GAP
            indent = " " * width(start)
            say(start + printable(value).replace("\n", f"\n{indent}"))


def finish(outcome: Outcome) -> NoReturn:
    raise typer.Exit(outcome.exit_code)
