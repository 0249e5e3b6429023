"""Summaries and waterfalls in the terminal."""

import shutil
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

from qq.cli import output
from qq.core.text import count, format_milliseconds, listing, one_line

if TYPE_CHECKING:  # each subcommand needs only one of the two
    from qq.observe.summary import Share, Summary
    from qq.observe.waterfall import Row, Waterfall

MOST_ROWS = 12  # of a summary's table
FOLD_ABOVE = 60  # rows in a waterfall
KEPT_CALLS = 6  # of each folded stretch of calls


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]], total: int | None = None) -> None:
    if rows:
        output.say()
        output.table([heading, *rows[:MOST_ROWS]])
        if (more := (total or len(rows)) - MOST_ROWS) > 0:
            output.say(f"... and {more:,} more, which --json lists")


def summary(found: "Summary") -> None:
    edges = (("since", found.window.since), ("until", found.window.until))
    window = "".join(f" {word} {at.astimezone():%Y-%m-%d %H:%M}" for word, at in edges if at)
    if found.spans:
        traces = count(found.traces, "trace")
        output.say(f"{count(found.spans, 'span')} in {traces}{window}: {found.usage.total}")
    else:
        output.say(f"No spans{window or ' yet. Start a run with `qq dispatch`'}.")
    if found.skipped:
        output.say(f"Left out {count(found.skipped, 'unreadable line')}.")
    phases = [
        (
            p.phase or "(none)",
            f"{p.spans:,}",
            *map(format_milliseconds, (p.total_ms, p.mean_ms, p.p50_ms, p.p95_ms)),
        )
        for p in found.phases
    ]
    _table(("PHASE", "SPANS", "TOTAL", "MEAN", "P50", "P95"), phases)
    recurring = [
        (
            one_line(r.name, 40),
            r.actor,
            f"{r.runs:,}",
            format_milliseconds(r.total_ms),
            format_milliseconds(r.mean_ms),
        )
        for r in found.recurrence[:MOST_ROWS]
    ]
    _table(("RECURRING", "ACTOR", "RUNS", "TOTAL", "MEAN"), recurring, len(found.recurrence))
    _failures(found)
    spend = found.usage
    for heading, shares in (
        ("ROLE", spend.by_role),
        ("MODEL", spend.by_model),
        ("TASK", spend.by_task if any(share.name for share in spend.by_task) else []),
        ("DAY", spend.by_day[::-1]),
    ):
        rows = [_share(share) for share in shares[:MOST_ROWS]]
        _table((heading, "INPUT", "CACHED", "OUTPUT", "COST"), rows, len(shares))


def _failures(found: "Summary") -> None:
    failed = [row for row in found.span_statuses if row.status != "ok"]
    kinds = Counter((row.name, row.outcome or row.status) for row in failed)
    last = {(row.name, row.outcome or row.status): row.trace_id for row in failed}
    rows = [
        (one_line(kind[0], 40), kind[1], f"{n:,}", last[kind]) for kind, n in kinds.most_common()
    ]
    _table(("FAILED", "AS", "TIMES", "LAST IN TRACE"), rows)
    if teardowns := len(found.span_statuses) - len(failed):
        output.say(f"\nNot failures: {count(teardowns, 'teardown signal')} after a complete run.")


def _share(share: "Share") -> tuple[str, ...]:
    used = share.usage
    tokens = (used.input, used.cache_read + used.cache_write, used.output)
    return (share.name or "(none)", *(f"{n:,}" for n in tokens), used.cost.removeprefix("cost "))


def waterfall(found: "Waterfall", everything: bool) -> None:
    total, began = found.duration_ms, found.start_time.astimezone()
    output.say(f"Trace {one_line(found.trace_id)}")
    output.say(f"{began:%Y-%m-%d %H:%M:%S}, {format_milliseconds(total)}, {found.usage}\n")
    lines = _fold(found.rows) if len(found.rows) > FOLD_ABOVE and not everything else found.rows
    rows = [line for line in lines if not isinstance(line, str)]
    columns = shutil.get_terminal_size((110, 24)).columns
    labels = min(max(len(_label(row)) for row in rows), max(20, columns * 2 // 5))
    notes = max(len(_note(row)) for row in rows)
    width = max(10, min(60, columns - labels - notes - 15))
    for line in lines:
        if isinstance(line, str):
            output.say(line)
            continue
        label = _label(line) if len(_label(line)) <= labels else _label(line)[: labels - 1] + "…"
        bar, took = _bar(line, total, width), format_milliseconds(line.duration_ms)
        mark = "*" if line.critical else " "
        output.say(f"{mark} {label:<{labels}} |{bar}| {took:>6}  {_note(line)}".rstrip())
    parts = [
        f"{kind} {format_milliseconds(ms)} ({ms / (total or 1):.0%})"
        for kind, ms in found.split_ms.items()
    ]
    output.say(f"\n* Critical path: {', '.join(parts)}")
    if found.other_traces:
        output.say(f"Earlier traces: {listing(found.other_traces, 3)}")


def _indent(row: "Row") -> str:
    return "  " * min(row.depth, 10)


def _label(row: "Row") -> str:
    about = row.actor if row.name == "invoke_agent" else row.detail
    return _indent(row) + one_line(row.name if about == row.name else f"{row.name} {about}")


def _note(row: "Row") -> str:
    verdict = row.outcome or (row.status if row.status != "ok" else "")
    spent = row.usage.tokens or row.usage.cost_usd
    return one_line(f"{row.usage.cost if spent else ''} {verdict}", 40)


def _bar(row: "Row", total: float, width: int) -> str:
    scale = width / (total or 1)
    first = min(width - 1, int(row.offset_ms * scale))
    last = min(width, max(first + 1, round((row.offset_ms + row.duration_ms) * scale)))
    return (" " * first + ("█" if row.critical else "░") * (last - first)).ljust(width)


def _fold(rows: list["Row"]) -> list["Row | str"]:
    """Of each unbroken stretch of model and tool calls, only the longest."""
    parents = {a.span_id for a, b in pairwise(rows) if b.depth > a.depth}
    lines: list[Row | str] = []
    for (foldable, _), group in groupby(
        rows, lambda row: (row.kind in ("model", "tools") and row.span_id not in parents, row.depth)
    ):
        stretch = list(group)
        if not foldable or len(stretch) <= KEPT_CALLS + 1:
            lines += stretch
            continue
        stretch.sort(key=lambda row: -row.duration_ms)
        lines += sorted(stretch[:KEPT_CALLS], key=lambda row: row.offset_ms)
        rest = stretch[KEPT_CALLS:]
        failed = sum(row.status != "ok" for row in rest)
        took = format_milliseconds(sum(row.duration_ms for row in rest)) + (
            f", {failed} failed" if failed else ""
        )
        lines.append(f"  {_indent(rest[0])}... {len(rest):,} shorter calls, {took} (see --all)")
    return lines
