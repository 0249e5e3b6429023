"""Showing a batch: a live table while it runs, then a summary."""

import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from qq.cli import change_view, output, run_view
from qq.core.errors import Outcome
from qq.core.text import elapsed, listing, one_line
from qq.delivery.batch import Batch, Entry
from qq.dispatch.events import Event
from qq.dispatch.journal import Watcher
from qq.dispatch.record import Run


class Progress:
    """A table that is redrawn on a terminal. Anywhere else, a line for each step."""

    def __init__(self, batch: Batch, as_json: bool) -> None:
        self.batch = batch
        self._live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not as_json
        self._print = change_view.teller(as_json, batch.started)
        self._doing: dict[str, str] = {}
        self._lock = threading.Lock()
        self._drawn = 0

    def tell(self, task: str, text: str) -> None:
        self._doing[task] = text
        if not self._live:
            with self._lock, suppress(OSError):  # a reader that has gone must not end the work
                self._print(task, text)

    def watcher(self, task: str) -> Watcher:
        def watch(_run: Run, event: Event) -> None:
            if (line := run_view.describe(event)) and (self._live or event.kind != "tool_start"):
                self.tell(task, line.strip())

        return watch

    @contextmanager
    def shown(self) -> Iterator[None]:
        done = threading.Event()

        def redraw() -> None:
            while self._live and not done.wait(0.2):
                self._draw()

        (painter := threading.Thread(target=redraw)).start()
        try:
            yield
        finally:
            done.set()
            painter.join()
            if self._live:
                self._write([])

    def _draw(self) -> None:
        with suppress(OSError):
            columns, height = os.get_terminal_size(sys.stderr.fileno())
            entries, room = self.batch.entries, max((height or 24) - 4, 1)
            if len(entries) > room:
                entries = sorted(entries, key=lambda e: e.state is not Outcome.RUNNING)[:room]
            rows = [("TASK", "STATE", "TIME", "COST", "NOW"), *map(self._row, entries)]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
            took = elapsed(self.batch.started)
            lines.append(f"{tally(self.batch)} {took}, {self.batch.spent}")
            self._write([line[: (columns or 80) - 1] for line in lines])

    def _row(self, entry: Entry) -> tuple[str, ...]:
        running = entry.state is Outcome.RUNNING
        doing = self._doing.get(entry.task.id, "starting") if running else entry.reason
        return (
            one_line(entry.task.id, 20),
            entry.state,
            elapsed(entry.started) if running and entry.started else "",
            entry.spent.cost if entry.spent.tokens else "",
            one_line(doing or entry.task.title, 200),
        )

    def _write(self, lines: list[str]) -> None:
        # Wrapping is off meanwhile, so that wide characters cannot upset the count of lines.
        back = f"\x1b[{self._drawn}F" if self._drawn else ""
        table = "".join(f"{line}\x1b[K\n" for line in lines)
        with suppress(OSError):
            print(f"\x1b[?7l{back}{table}\x1b[J\x1b[?7h", end="", file=sys.stderr, flush=True)
        self._drawn = len(lines)


def tally(batch: Batch) -> str:
    states = Counter(entry.state for entry in batch.entries)
    return ", ".join(f"{number} {state}" for state, number in states.items()) + "."


def summary(batch: Batch, as_json: bool) -> None:
    conflicts, reason = batch.conflicts(), tally(batch) if batch.entries else "No Task is ready."
    if as_json:
        found = {"tasks": list(map(_result, batch.entries)), "conflicts": conflicts}
        totals = {"outcome": batch.outcome, "reason": reason, "usage": batch.spent}
        output.json_line(totals | found | {"problems": batch.problems})
        return
    output.headline(batch.outcome, reason)
    if batch.entries:
        header = ("TASK", "OUTCOME", "CHECKS", "COST", "WHERE", "TITLE")
        output.table([header, *map(_summary_row, batch.entries)])
        output.say()
    unfinished = [entry for entry in batch.entries if entry.state is not Outcome.SUCCEEDED]
    reasons: dict[str, list[str]] = {}
    for entry in unfinished:
        reasons.setdefault(entry.reason, []).append(entry.task.id)
    clashes = [
        f"{' and '.join(c.tasks)}, in {listing(c.files, 3)}\n  {'  '.join(c.where)}"
        for c in conflicts
    ]
    took = elapsed(batch.started)
    output.fields([
        *((one_line(listing(ids, 3)), why) for why, ids in reasons.items()),
        ("conflicts", "\n".join(clashes)),
        ("problems", "\n".join(batch.problems)),
        ("spent", f"{batch.spent}, in {took}" if batch.entries else ""),
    ])  # fmt: skip


def _summary_row(entry: Entry) -> tuple[str, ...]:
    change = entry.change if entry.change and entry.change.runs else None
    details = (change.gate, change.usage.cost, change.where) if change else ("", "", "")
    return entry.task.id, entry.state, *details, one_line(entry.task.title, 40)


def _result(entry: Entry) -> dict[str, Any]:
    known = change_view.result(entry.change) if entry.change else {"pull_request": None}
    own = {"task": entry.task.id, "title": entry.task.title, "waiting_on": entry.waiting_on}
    return known | own | {"outcome": entry.state, "reason": entry.reason}
