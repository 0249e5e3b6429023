"""Where a repository's time and money went, as typed values."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress, count, pairwise, starmap
from typing import get_args

from msgspec import Struct

from qq.core.git.repository import Repository
from qq.observe import store
from qq.observe.spans import Phase
from qq.observe.tally import Tally, UsageSums, in_parallel, scan
from qq.observe.times import Window
from qq.observe.usage import Usage

# A set of phases is an int, with one bit for each.
_BITS: dict[Phase | None, int] = {phase: 1 << n for n, phase in enumerate([*get_args(Phase), None])}
_Found = tuple[dict[int, int], dict[int, int]]
RunAll = Callable[[Sequence[Callable[[], _Found]]], list[_Found]]  # returns the result of each job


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
    return add_up(scan(store.path(repo), repo.id, window), window, in_parallel)


def add_up(tallies: list[Tally], window: Window, run_all: RunAll) -> Summary:
    """Returns the summary of the spans that `tallies` hold between them."""
    traces: set[int] = set()
    not_ok: list[SpanStatus] = []
    for tally in tallies:
        traces.update(tally.traces)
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
        phases=_phases(tallies, run_all),
        recurrence=recurrence,
        statuses=dict(statuses.most_common()),
        usage=_spend(tallies),
        span_statuses=not_ok,
    )


def _look_up(wanted: set[int], tally: Tally) -> _Found:
    """Returns the phases whose time each wanted span holds, and its parent if it has one."""
    phases = {}
    above = {}
    for phase, timings in tally.phases.items():
        bits = _BITS[phase] | _BITS[None]
        for index in compress(count(), map(wanted.__contains__, timings.ids)):
            span = timings.ids[index]
            # A marker of no length holds none of its children's time.
            phases[span] = bits if timings.durations[index] else 0
            if parent := timings.parents[bisect_right(timings.starts, index) - 1]:
                above[span] = parent
    return phases, above


def _enclosing(tallies: list[Tally], run_all: RunAll) -> dict[int, int]:
    """Returns, for each span with children, its own phase and those of the spans above it."""
    parents: set[int] = set()
    for tally in tallies:
        for timings in tally.phases.values():
            parents.update(timings.parents)
    parents.discard(0)
    if not parents:
        return {}
    (phases, above), *others = run_all([partial(_look_up, parents, tally) for tally in tallies])
    for more_phases, more_above in others:
        phases |= more_phases
        above |= more_above
    while above:
        span, parent = above.popitem()
        line = [span]
        while parent in above:  # popping also ends a cycle
            line.append(parent)
            parent = above.pop(parent)
        inherited = phases.get(parent, 0)
        for span in reversed(line):
            inherited |= phases[span]
            phases[span] = inherited
    return phases


def _phases(tallies: list[Tally], run_all: RunAll) -> list[PhaseTime]:
    """Returns the time in each phase, leaving out spans whose time an enclosing span holds."""
    enclosing = _enclosing(tallies, run_all)
    found = []
    for phase, bit in _BITS.items():
        times: list[float] = []
        for tally in tallies:
            timings = tally.phases[phase]
            stretches = pairwise([*timings.starts, len(timings.ids)])
            for parent, (start, end) in zip(timings.parents, stretches, strict=True):
                if not enclosing.get(parent, 0) & bit:
                    times += timings.durations[start:end]
        if phase is None:
            times = list(filter(None, times))  # without the markers
        if times:
            found.append(_phase_time(phase, times))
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
        for actor, names in tally.recurrence.items():
            for name, (runs, total_ms) in names.items():
                if row := rows.get((name, actor)):
                    row.runs += runs
                    row.total_ms += total_ms
                else:
                    rows[name, actor] = Recurrence(
                        name, actor, runs=runs, total_ms=total_ms, mean_ms=0
                    )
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
