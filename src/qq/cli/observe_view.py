"""Summaries and waterfalls in the terminal."""

import shutil
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

from qq.cli import output
from qq.core.text import count, format_milliseconds, listing, one_line
from qq.observe.usage import Usage

if TYPE_CHECKING:  # each subcommand needs only some
    from qq.delivery.setups import Setup
    from qq.observe.summary import Share, Summary
    from qq.observe.waterfall import Row, Waterfall

MOST_ROWS = 12  # of a summary's table
FOLD_ABOVE = 60  # rows in a waterfall
KEPT_CALLS = 6  # of each folded stretch of calls


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]], total: int | None = None) -> None:
    """Prints the first rows under `heading`, and how many more of `total` there are."""
    if not rows:
        return
    output.say()
    output.table([heading, *rows[:MOST_ROWS]])
    more = (total or len(rows)) - MOST_ROWS
    if more > 0:
        output.say(f"... and {more:,} more, which --json lists")


def summary(found: "Summary") -> None:
    _headline(found)
    _phases(found)
    _recurrence(found)
    _failures(found)
    spend = found.usage
    _shares("ROLE", spend.by_role)
    _shares("MODEL", spend.by_model)
    if any(share.name for share in spend.by_task):
        _shares("TASK", spend.by_task)
    _shares("DAY", spend.by_day[::-1])


def _headline(found: "Summary") -> None:
    window = ""
    if found.window.since:
        window += f" since {found.window.since.astimezone():%Y-%m-%d %H:%M}"
    if found.window.until:
        window += f" until {found.window.until.astimezone():%Y-%m-%d %H:%M}"
    if found.spans:
        traces = count(found.traces, "trace")
        output.say(f"{count(found.spans, 'span')} in {traces}{window}: {found.usage.total}")
    elif window:
        output.say(f"No spans{window}.")
    else:
        output.say("No spans yet. Start a run with `qq dispatch`.")
    if found.skipped:
        output.say(f"Left out {count(found.skipped, 'unreadable line')}.")


def _phases(found: "Summary") -> None:
    rows = []
    for row in found.phases:
        times = map(format_milliseconds, (row.total_ms, row.mean_ms, row.p50_ms, row.p95_ms))
        rows.append((row.phase or "(none)", f"{row.spans:,}", *times))
    _table(("PHASE", "SPANS", "TOTAL", "MEAN", "P50", "P95"), rows)


def _recurrence(found: "Summary") -> None:
    rows = []
    for row in found.recurrence[:MOST_ROWS]:
        times = map(format_milliseconds, (row.total_ms, row.mean_ms))
        rows.append((one_line(row.name, 40), row.actor, f"{row.runs:,}", *times))
    _table(("RECURRING", "ACTOR", "RUNS", "TOTAL", "MEAN"), rows, len(found.recurrence))


def _failures(found: "Summary") -> None:
    failures: Counter[tuple[str, str]] = Counter()
    last_trace = {}
    for span in found.span_statuses:
        if span.status != "ok":
            kind = (span.name, span.outcome or span.status)
            failures[kind] += 1
            last_trace[kind] = span.trace_id
    rows = []
    for (name, outcome), times in failures.most_common():
        rows.append((one_line(name, 40), outcome, f"{times:,}", last_trace[name, outcome]))
    _table(("FAILED", "AS", "TIMES", "LAST IN TRACE"), rows)
    if teardowns := len(found.span_statuses) - failures.total():
        output.say(f"\nNot failures: {count(teardowns, 'teardown signal')} after a complete run.")


def _shares(heading: str, shares: list["Share"]) -> None:
    rows = []
    for share in shares[:MOST_ROWS]:
        used = share.usage
        cached = used.cache_read + used.cache_write
        cost = "unknown" if used.cost_unknown else used.cost
        rows.append(
            (share.name or "(none)", f"{used.input:,}", f"{cached:,}", f"{used.output:,}", cost)
        )
    _table((heading, "INPUT", "CACHED", "OUTPUT", "COST"), rows, len(shares))


def setups(found: list["Setup"]) -> None:
    """Prints each rate with the counts behind it."""
    rows = []
    for setup in found:
        changes = setup.merged + setup.abandoned + setup.open
        rows.append(
            (
                setup.role,
                setup.model,
                _rate(setup.merged, setup.merged + setup.abandoned),
                f"{setup.abandoned:,}",
                _rate(setup.proven, setup.with_proof),
                f"{setup.attempts / changes:.1f} ({setup.attempts:,}/{changes:,})",
                _rate(setup.false_claims, setup.attempts),
                _cost_per_merged(setup),
            )
        )
    counted = ("MERGED", "ABANDONED", "PROVEN", "ATTEMPTS", "FALSE CLAIMS", "PER MERGE")
    _table(("ROLE", "MODEL", *counted), rows)


def _rate(part: int, whole: int) -> str:
    return f"{part / whole:.0%} ({part:,}/{whole:,})" if whole else "-"


def _cost_per_merged(setup: "Setup") -> str:
    if setup.cost_per_merged_usd is not None:
        return Usage(cost_usd=setup.cost_per_merged_usd).cost
    return "unknown" if setup.merged else "-"


def waterfall(found: "Waterfall", everything: bool) -> None:
    """Prints a trace. A long one has its shorter calls folded away, unless `everything`."""
    total = found.duration_ms
    began = found.start_time.astimezone()
    output.say(f"Trace {one_line(found.trace_id)}")
    output.say(f"{began:%Y-%m-%d %H:%M:%S}, {format_milliseconds(total)}, {found.usage}\n")
    if len(found.rows) > FOLD_ABOVE and not everything:
        _draw(_fold(found.rows), total)
    else:
        _draw(found.rows, total)
    parts = []
    for kind, spent in found.split_ms.items():
        parts.append(f"{kind} {format_milliseconds(spent)} ({spent / (total or 1):.0%})")
    output.say(f"\n* Critical path: {', '.join(parts)}")
    if found.other_traces:
        output.say(f"Earlier traces: {listing(found.other_traces, 3)}")


def _draw(lines: Sequence["Row | str"], total_ms: float) -> None:
    """Prints each row with its bar, fitted to the terminal. Text stands for folded rows."""
    from rich.cells import cell_len, set_cell_size

    rows = [line for line in lines if not isinstance(line, str)]
    columns = shutil.get_terminal_size((110, 24)).columns
    widest_label = max(map(cell_len, map(_label, rows)))
    label_width = min(widest_label, max(20, columns * 2 // 5))
    note_width = max(map(cell_len, map(_note, rows)))
    bar_width = max(10, min(60, columns - label_width - note_width - 15))
    for line in lines:
        if isinstance(line, str):
            output.say(line)
            continue
        label = _label(line)
        if cell_len(label) > label_width:
            label = set_cell_size(label, label_width - 1) + "…"
        label = set_cell_size(label, label_width)
        mark = "*" if line.critical else " "
        bar = _bar(line, total_ms, bar_width)
        took = format_milliseconds(line.duration_ms)
        output.say(f"{mark} {label} |{bar}| {took:>6}  {_note(line)}".rstrip())


def _indent(row: "Row") -> str:
    return "  " * min(row.depth, 10)


def _label(row: "Row") -> str:
    about = row.actor if row.name == "invoke_agent" else row.detail
    if about == row.name:
        return _indent(row) + one_line(row.name)
    return _indent(row) + one_line(f"{row.name} {about}")


def _note(row: "Row") -> str:
    """Returns what a row cost, and how it ended if that is worth saying."""
    words = []
    if row.usage.tokens or row.usage.cost_usd:
        words.append(row.usage.cost)
    if row.outcome:
        words.append(row.outcome)
    elif row.status != "ok":
        words.append(row.status)
    return one_line(" ".join(words), 40)


def _bar(row: "Row", total: float, width: int) -> str:
    scale = width / (total or 1)
    first = min(width - 1, int(row.offset_ms * scale))
    last = min(width, max(first + 1, round((row.offset_ms + row.duration_ms) * scale)))
    block = "█" if row.critical else "░"
    return (" " * first + block * (last - first)).ljust(width)


def _fold(rows: list["Row"]) -> list["Row | str"]:
    """Returns `rows`, keeping only the longest of each unbroken stretch of model and tool calls."""
    parents = {row.span_id for row, after in pairwise(rows) if after.depth > row.depth}

    def is_call(row: "Row") -> bool:
        return row.kind in ("model", "tools") and row.span_id not in parents

    lines: list[Row | str] = []
    for (foldable, _), group in groupby(rows, lambda row: (is_call(row), row.depth)):
        stretch = list(group)
        if not foldable or len(stretch) <= KEPT_CALLS + 1:
            lines += stretch
            continue
        stretch.sort(key=lambda row: -row.duration_ms)
        lines += sorted(stretch[:KEPT_CALLS], key=lambda row: row.offset_ms)
        lines.append(_folded(stretch[KEPT_CALLS:]))
    return lines


def _folded(rows: list["Row"]) -> str:
    """Returns the line that stands for calls that are not shown."""
    took = format_milliseconds(sum(row.duration_ms for row in rows))
    line = f"  {_indent(rows[0])}... {len(rows):,} shorter calls, {took}"
    if failed := sum(row.status != "ok" for row in rows):
        line += f", {failed} failed"
    return f"{line} (see --all)"
