"""Where a repository's time and money went, as typed values."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import chain, compress, count, pairwise
from typing import Any, get_args

from msgspec import Struct

from qq.core.git.repository import Repository
from qq.observe import reading, store
from qq.observe.spans import Phase
from qq.observe.tally import Tally, in_parallel, scan
from qq.observe.times import Window
from qq.observe.usage import Usage

_BITS: dict[Phase | None, int] = {p: 1 << n for n, p in enumerate([*get_args(Phase), None])}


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
    window = window or Window()
    tallies = scan(store.path(repo), repo.id, window)
    traces = len(set(chain.from_iterable(tally.traces for tally in tallies)))
    phases, recurrence = _phases(tallies), _recurrence(tallies)
    spans = sum(row.runs for row in recurrence)
    not_ok = [SpanStatus(*row) for tally in tallies for row in tally.not_ok]
    statuses = Counter(ok=spans - len(not_ok)) + Counter(row.status for row in not_ok)
    return Summary(
        window, spans, traces, sum(tally.skipped for tally in tallies), phases, recurrence,
        dict(statuses.most_common()), _spend(tallies), not_ok,
    )  # fmt: skip


def _find(wanted: set[int], tally: Tally) -> tuple[dict[int, int], dict[int, int]]:
    """Of each wanted span in the tally: the phases it holds the time of, and its parent if any."""
    phases, above = {}, {}
    for phase, timings in tally.phases.items():
        bits = _BITS[phase] | _BITS[None]
        for index in compress(count(), map(wanted.__contains__, timings.ids)):
            span = timings.ids[index]
            # A marker of no length holds none of its children's time.
            phases[span] = bits if timings.durations[index] else 0
            if parent := timings.parents[bisect_right(timings.starts, index) - 1]:
                above[span] = parent
    return phases, above


def _enclosing(tallies: list[Tally]) -> dict[int, int]:
    """For each span that has children, the phases its time counts in: its own and those above."""
    columns = (timings.parents for tally in tallies for timings in tally.phases.values())
    if not (parents := set(chain.from_iterable(columns)) - {0}):
        return {}
    (phases, above), *others = in_parallel([partial(_find, parents, tally) for tally in tallies])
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
            inherited = phases[span] = phases[span] | inherited
    return phases


def _phases(tallies: list[Tally]) -> list[PhaseTime]:
    enclosing, found = _enclosing(tallies).get, []
    for phase, bit in _BITS.items():
        times: list[float] = []
        for timings in (tally.phases[phase] for tally in tallies):
            stretches = pairwise([*timings.starts, len(timings.ids)])
            for parent, (start, end) in zip(timings.parents, stretches, strict=True):
                if not enclosing(parent, 0) & bit:
                    times += timings.durations[start:end]
        if phase is None:
            times = list(filter(None, times))  # without the markers
        if times:
            times.sort()
            total = sum(times)
            p50, p95 = (times[-(-len(times) * rank // 100) - 1] for rank in (50, 95))
            mean = round(total / len(times), 3)
            found.append(PhaseTime(phase, len(times), round(total, 3), mean, p50, p95))
    return sorted(found, key=lambda row: -row.total_ms)


def _add_up(rows: Iterable[tuple[Any, list[Any]]]) -> dict[Any, list[Any]]:
    grouped = defaultdict(list)
    for key, sums in rows:
        grouped[key].append(sums)
    return {key: list(map(sum, zip(*group, strict=True))) for key, group in grouped.items()}


def _recurrence(tallies: list[Tally]) -> list[Recurrence]:
    sums = _add_up(
        ((name, actor), sums)
        for tally in tallies
        for actor, names in tally.recurrence.items()
        for name, sums in names.items()
    )
    rows = [
        Recurrence(name, actor, runs, round(total, 3), round(total / runs, 3))
        for (name, actor), (runs, total) in sums.items()
    ]
    return sorted(rows, key=lambda row: (-row.runs, -row.total_ms, row.name, row.actor))


def _spend(tallies: list[Tally]) -> Spend:
    cells = [cell for tally in tallies for cell in tally.usage.items()]

    def shares(column: int) -> list[Share]:
        found = []
        named = ((str(key[column] or ""), sums) for key, sums in cells)
        for name, (fed, out, read, written, cost, priced, unpriced) in _add_up(named).items():
            known = round(cost, 9) if priced else None
            found.append(
                Share(name or None, reading.usage(fed, out, read, written, known, unpriced))
            )
        return sorted(
            found, key=lambda s: (-(s.usage.cost_usd or 0), -s.usage.tokens, s.name or "")
        )

    roles, models, tasks, days = map(shares, range(4))
    days.sort(key=lambda share: share.name or "")
    return Spend(sum((share.usage for share in roles), Usage()), roles, models, tasks, days)
