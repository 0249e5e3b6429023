"""Where a repository's time and money went, as typed values."""

import math
from collections import Counter, defaultdict
from itertools import starmap

from msgspec import Struct

from qq.core.git.repository import Repository
from qq.observe import nesting, store
from qq.observe.spans import Phase
from qq.observe.tally import Tally, UsageSums, scan
from qq.observe.times import Window
from qq.observe.usage import Usage


class PhaseTime(Struct):
    phase: Phase | None
    spans: int
    total_ms: float
    mean_ms: float
    p50_ms: float
    p95_ms: float


class Recurrence(Struct, gc=False):
    name: str
    actor: str
    runs: int
    total_ms: float
    mean_ms: float


class SpanStatus(Struct, gc=False):
    trace_id: str
    span_id: str
    name: str
    raw_status: str
    status: str
    outcome: str | None


class Share(Struct):
    name: str | None  # None for the calls that name no model, or no Task
    usage: Usage


class Spend(Struct):
    total: Usage
    by_role: list[Share]  # dearest first
    by_model: list[Share]
    by_task: list[Share]
    by_day: list[Share]  # local dates, oldest first


class Summary(Struct):
    window: Window
    spans: int
    traces: int
    skipped: int  # bad lines anywhere in the file
    phases: list[PhaseTime]  # longest first
    recurrence: list[Recurrence]  # most frequent first
    statuses: dict[str, int]
    usage: Spend
    span_statuses: list[SpanStatus]  # of the spans that were not stored as ok


def summarize(repo: Repository, window: Window | None = None) -> Summary:
    """Adds up the repository's spans that start in `window`."""
    window = window or Window()
    return add_up(scan(store.path(repo), repo.id, window), window)


def add_up(tallies: list[Tally], window: Window) -> Summary:
    """Returns the summary of the spans that `tallies` hold between them."""
    traces: set[int] = set()
    not_ok: list[SpanStatus] = []
    for tally in tallies:
        traces.update(tally.siblings.traces)
        not_ok += starmap(SpanStatus, tally.not_ok)
    trace_count = len(traces)
    traces.clear()  # its memory is better spent on the phases
    recurrence = _recurrence(tallies)
    spans = sum(row.runs for row in recurrence)
    statuses = Counter(ok=spans - len(not_ok)) + Counter(row.status for row in not_ok)
    return Summary(
        window=window,
        spans=spans,
        traces=trace_count,
        skipped=sum(tally.skipped for tally in tallies),
        phases=_phases(tallies),
        recurrence=recurrence,
        statuses=dict(statuses.most_common()),
        usage=_spend(tallies),
        span_statuses=not_ok,
    )


def _phases(tallies: list[Tally]) -> list[PhaseTime]:
    times = nesting.outermost([tally.siblings for tally in tallies])
    found = [_phase_time(phase, its_times) for phase, its_times in times.items() if its_times]
    return sorted(found, key=lambda row: -row.total_ms)


def _phase_time(phase: Phase | None, times: list[float]) -> PhaseTime:
    times.sort()
    total = sum(times)
    return PhaseTime(
        phase=phase,
        spans=len(times),
        total_ms=round(total, 3),
        mean_ms=round(total / len(times), 3),
        p50_ms=_percentile(times, 50),
        p95_ms=_percentile(times, 95),
    )


def _percentile(ordered: list[float], percent: int) -> float:
    """Returns the value at the nearest rank."""
    return ordered[math.ceil(len(ordered) * percent / 100) - 1]


def _recurrence(tallies: list[Tally]) -> list[Recurrence]:
    """Returns how often each actor did each thing, and for how long."""
    rows: dict[tuple[str, str], Recurrence] = {}
    for tally in tallies:
        for key, (runs, total_ms) in tally.recurrence.items():
            if row := rows.get(key):
                row.runs += runs
                row.total_ms += total_ms
            else:
                rows[key] = Recurrence(*key, runs=runs, total_ms=total_ms, mean_ms=0)
    for row in rows.values():
        row.mean_ms = round(row.total_ms / row.runs, 3)
        row.total_ms = round(row.total_ms, 3)
    return sorted(rows.values(), key=lambda row: (-row.runs, -row.total_ms, row.name, row.actor))


def _spend(tallies: list[Tally]) -> Spend:
    roles = _shares(tallies, column=0)
    days = _shares(tallies, column=3)
    return Spend(
        total=sum((share.usage for share in roles), Usage()),
        by_role=roles,
        by_model=_shares(tallies, column=1),
        by_task=_shares(tallies, column=2),
        by_day=sorted(days, key=lambda share: share.name or ""),
    )


def _shares(tallies: list[Tally], column: int) -> list[Share]:
    """Returns the usage by one part of the key of `Tally.usage`, dearest first."""
    groups = defaultdict(list)
    for tally in tallies:
        for key, sums in tally.usage.items():
            groups[str(key[column] or "")].append(sums)
    shares = [Share(name or None, _total(group)) for name, group in groups.items()]
    return sorted(shares, key=_dearest_first)


def _total(group: list[UsageSums]) -> Usage:
    total = UsageSums()
    for sums in group:
        total.input += sums.input
        total.output += sums.output
        total.cache_read += sums.cache_read
        total.cache_write += sums.cache_write
        total.cost += sums.cost
        total.priced += sums.priced
        total.unpriced += sums.unpriced
    return Usage.from_span_counts(
        all_input=total.input,
        output=total.output,
        cache_read=total.cache_read,
        cache_write=total.cache_write,
        cost_usd=round(total.cost, 9) if total.priced else None,
        unpriced_calls=total.unpriced,
    )


def _dearest_first(share: Share) -> tuple[float, int, str]:
    return -(share.usage.cost_usd or 0), -share.usage.tokens, share.name or ""
