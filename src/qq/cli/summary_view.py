"""The tables of `qq observe summarize`."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from qq.cli import output
from qq.core.text import count, format_milliseconds, one_line
from qq.observe.summary import Share, Summary
from qq.observe.usage import Usage

if TYPE_CHECKING:  # delivery is loaded only for a repository that has Changes
    from qq.delivery.setups import Setup

MOST_ROWS = 12  # of a summary's table


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]], total: int | None = None) -> None:
    """Prints the first rows under `heading`, and how many more of `total` there are."""
    if not rows:
        return
    output.say()
    output.table([heading, *rows[:MOST_ROWS]])
    more = (total or len(rows)) - MOST_ROWS
    if more > 0:
        output.say(f"... and {more:,} more, which --json lists")


def summary(found: Summary) -> None:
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


def _headline(found: Summary) -> None:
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


def _phases(found: Summary) -> None:
    rows = []
    for row in found.phases:
        times = map(format_milliseconds, (row.total_ms, row.mean_ms, row.p50_ms, row.p95_ms))
        rows.append((row.phase or "(none)", f"{row.spans:,}", *times))
    _table(("PHASE", "SPANS", "TOTAL", "MEAN", "P50", "P95"), rows)


def _recurrence(found: Summary) -> None:
    rows = []
    for row in found.recurrence[:MOST_ROWS]:
        times = map(format_milliseconds, (row.total_ms, row.mean_ms))
        rows.append((one_line(row.name, 40), row.actor, f"{row.runs:,}", *times))
    _table(("RECURRING", "ACTOR", "RUNS", "TOTAL", "MEAN"), rows, len(found.recurrence))


def _failures(found: Summary) -> None:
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


def _shares(heading: str, shares: list[Share]) -> None:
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
