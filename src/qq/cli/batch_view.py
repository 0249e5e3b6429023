"""Showing a batch: a live table while it runs, then a summary."""

import os
import sys
import threading
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from qq.cli import change_view, output, run_view
from qq.core.errors import Outcome
from qq.core.text import elapsed, listing, one_line
from qq.delivery.batch.lineup import Entry
from qq.delivery.batch.runner import Batch
from qq.dispatch.events import Event
from qq.dispatch.journal import Watcher
from qq.dispatch.record import Run
from qq.studio import merge_view

OF_THE_BATCH = ("batch", "together", "watch")  # what progress says in place of a Task


class Progress:
    """Shows a batch at work: a live table on a terminal, and elsewhere a line for each step."""

    def __init__(self, batch: Batch, as_json: bool) -> None:
        self.batch = batch
        self._live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not as_json
        self._print = change_view.teller(as_json, batch.lineup.started)
        self._doing: dict[str, str] = {}
        self._news = ""
        self._lock = threading.Lock()

    def tell(self, task: str, text: str) -> None:
        self._doing[task] = text
        if task in OF_THE_BATCH:
            self._news = one_line(f"{task}: {text}", 200)
        if not self._live:
            with self._lock, suppress(OSError):  # a reader that has gone must not end the work
                self._print(task, text)

    def watcher(self, task: str) -> Watcher:
        def watch(_run: Run, event: Event) -> None:
            line = run_view.describe(event)
            if line and (self._live or event.kind != "tool_start"):
                self.tell(task, line.strip())

        return watch

    def shown(self) -> AbstractContextManager[object]:
        """Returns the context in which the table is on the screen."""
        if not self._live:
            return nullcontext()
        from qq.cli import live_table

        header = ("TASK", "STATE", "TIME", "COST", "NOW")
        return live_table.shown(header, self._rows, self._totals)

    def _rows(self, room: int) -> list[tuple[str, ...]]:
        """Returns at most `room` rows. If some must be left out, the running Tasks stay."""
        entries = self.batch.lineup.entries
        if len(entries) > room:
            entries = sorted(entries, key=lambda entry: entry.state is not Outcome.RUNNING)
        return [self._row(entry) for entry in entries[:room]]

    def _row(self, entry: Entry) -> tuple[str, ...]:
        doing = entry.reason
        took = ""
        if entry.state is Outcome.RUNNING:
            doing = self._doing.get(entry.task.id, "starting")
            if entry.started:
                took = elapsed(entry.started)
        cost = entry.spent.cost if entry.spent.tokens else ""
        return output.fit(entry.task.id, 20), entry.state, took, cost, doing or entry.task.title

    def _totals(self) -> str:
        batch = self.batch
        return f"{batch.tally} {elapsed(batch.lineup.started)}, {batch.spent}  {self._news}"


def summary(batch: Batch, as_json: bool) -> None:
    """Prints how a batch ended."""
    together = batch.together
    order = [member.task for member in together.order]
    problems = batch.lineup.problems + together.problems
    if as_json:
        result = {
            "outcome": batch.outcome,
            "reason": batch.tally,
            "usage": batch.spent,
            "tasks": list(map(_result, batch.lineup.entries)),
            "left_out": batch.lineup.left_out,
            "merge_order": order,
            "conflicts": together.conflicts,
            "problems": problems,
        }
        output.json_line(result)
        return
    output.headline(batch.outcome, batch.tally)
    if batch.lineup.entries:
        header = ("TASK", "OUTCOME", "CHECKS", "COST", "WHERE", "TITLE")
        output.table([header, *map(_summary_row, batch.lineup.entries)])
        output.say()
    conflict_lines = []
    for conflict in together.conflicts:
        what, *places = merge_view.conflict(conflict)
        details = [*places, *conflict.output.splitlines()]
        conflict_lines += [what, *(f"  {line}" for line in details)]
    rows = _unfinished_rows(batch)
    left_out = [one_line(f"{left.task}: {left.reason}", 300) for left in batch.lineup.left_out]
    rows.append(("left out", "\n".join(left_out)))
    if len(together.heads) > 1 and order:
        rows.append(("merge order", merge_view.order(order, together.green)))
    rows.append(("conflicts", "\n".join(conflict_lines)))
    rows.append(("problems", "\n".join(problems)))
    if batch.lineup.entries:
        rows.append(("spent", f"{batch.spent}, in {elapsed(batch.lineup.started)}"))
    output.fields(rows)


def _unfinished_rows(batch: Batch) -> list[tuple[str, str]]:
    """Returns each reason that Tasks did not succeed, labelled with their ids."""
    ids_by_reason: dict[str, list[str]] = {}
    for entry in batch.lineup.entries:
        if entry.state is not Outcome.SUCCEEDED:
            ids_by_reason.setdefault(entry.reason, []).append(entry.task.id)
    return [(one_line(listing(ids, 3)), reason) for reason, ids in ids_by_reason.items()]


def _summary_row(entry: Entry) -> tuple[str, ...]:
    title = output.fit(entry.task.title, 40)
    status = entry.status
    if not (status and status.runs):
        return entry.task.id, entry.state, "", "", "", title
    return entry.task.id, entry.state, status.gate, status.usage.cost, status.where, title


def _result(entry: Entry) -> dict[str, Any]:
    known = change_view.result(entry.status) if entry.status else {"pull_request": None}
    return known | {
        "task": entry.task.id,
        "title": entry.task.title,
        "waiting_on": entry.waiting_on,
        "outcome": entry.state,
        "reason": entry.reason,
    }
