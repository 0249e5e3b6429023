"""One trace, drawn in the terminal."""

import shutil
from collections.abc import Sequence
from itertools import groupby, pairwise

from rich.cells import cell_len, set_cell_size

from qq.cli import output
from qq.core.text import format_milliseconds, listing, one_line
from qq.observe.waterfall import Row, Waterfall

FOLD_ABOVE = 60  # rows in a waterfall
KEPT_CALLS = 6  # of each folded stretch of calls


def show(found: Waterfall, everything: bool) -> None:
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


def _draw(lines: Sequence[Row | str], total_ms: float) -> None:
    """Prints each row with its bar, fitted to the terminal. Text stands for folded rows."""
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


def _indent(row: Row) -> str:
    return "  " * min(row.depth, 10)


def _label(row: Row) -> str:
    about = row.actor if row.name == "invoke_agent" else row.detail
    if about == row.name:
        return _indent(row) + one_line(row.name)
    return _indent(row) + one_line(f"{row.name} {about}")


def _note(row: Row) -> str:
    """Returns what a row cost, and how it ended if that is worth saying."""
    words = []
    if row.usage.tokens or row.usage.cost_usd:
        words.append(row.usage.cost)
    if row.outcome:
        words.append(row.outcome)
    elif row.status != "ok":
        words.append(row.status)
    return one_line(" ".join(words), 40)


def _bar(row: Row, total: float, width: int) -> str:
    scale = width / (total or 1)
    first = min(width - 1, int(row.offset_ms * scale))
    last = min(width, max(first + 1, round((row.offset_ms + row.duration_ms) * scale)))
    block = "█" if row.critical else "░"
    return (" " * first + block * (last - first)).ljust(width)


def _fold(rows: list[Row]) -> list[Row | str]:
    """Returns `rows`, keeping only the longest of each unbroken stretch of model and tool calls."""
    parents = {row.span_id for row, after in pairwise(rows) if after.depth > row.depth}

    def is_call(row: Row) -> bool:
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


def _folded(rows: list[Row]) -> str:
    """Returns the line that stands for calls that are not shown."""
    took = format_milliseconds(sum(row.duration_ms for row in rows))
    line = f"  {_indent(rows[0])}... {len(rows):,} shorter calls, {took}"
    if failed := sum(row.status != "ok" for row in rows):
        line += f", {failed} failed"
    return f"{line} (see --all)"
