"""The hot loop of a summary: one pass over a span store, by several processes when it is large."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from qq.core.errors import Outcome, QQError
from qq.core.files import MB
from qq.observe import reading, teardown
from qq.observe.nesting import Family, Members, Siblings
from qq.observe.reading import Brief, Label
from qq.observe.times import Window

SMALLEST_PART = 8 * MB
MOST_PARTS = 4  # each costs a process's memory
T = TypeVar("T")


class Day(NamedTuple):
    """A local date, and when it begins and ends, if the calendar can say."""

    date: str
    start: datetime | None = None
    end: datetime | None = None


class UsageSums:
    """The running totals of some model calls."""

    __slots__ = ("cache_read", "cache_write", "cost", "input", "output", "priced", "unpriced")

    def __init__(self) -> None:
        self.input = 0  # cached tokens included
        self.output = 0
        self.cache_read = 0
        self.cache_write = 0
        self.cost = 0.0
        self.priced = 0  # calls
        self.unpriced = 0


class Tally:
    """What one part of a store adds up to."""

    def __init__(self, repo_id: str) -> None:
        self.repo_id = repo_id
        self.skipped = 0
        self.siblings = Siblings()
        self.recurrence: dict[tuple[str, str], list[Any]] = {}  # by name and actor: runs, ms
        # by role, model, Task and day
        self.usage: dict[tuple[Label, Label, Label, str], UsageSums] = defaultdict(UsageSums)
        # trace id, span id, name, stored status, true status, outcome
        self.not_ok: list[tuple[str, str, str, str, str, str | None]] = []
        self.revisions: list[Brief] = []  # not added: a later part may hold a later one
        self._day = Day("")

    def add(self, spans: list[Brief], latest: bool = False) -> None:
        """Adds the repository's own. Revisions are set aside, unless known to be the `latest`.

        Neighbours mostly share their trace, parent, phase and actor, so look-ups are reused.
        """
        groups: dict[Family, Members] = {}
        by_actor: dict[str, dict[str, list[float]]] = defaultdict(partial(defaultdict, list))
        repo_id = self.repo_id
        calls = []
        trace_id = parent_id = phase = actor = None
        for span in spans:
            facts = span.attributes
            if facts.repo != repo_id and facts.repo is not None:
                continue
            if facts.revision and not latest:
                self.revisions.append(span)
                continue
            if (
                span.trace_id != trace_id
                or span.parent_span_id != parent_id
                or span.phase is not phase
                or span.actor != actor
            ):
                trace_id = span.trace_id
                parent_id = span.parent_span_id
                phase = span.phase
                actor = span.actor
                ids, durations = groups.setdefault((trace_id, parent_id, phase), ([], []))
                by_name = by_actor[actor]
            ids.append(span.span_id)
            durations.append(span.duration_ms)
            by_name[span.name].append(span.duration_ms)
            if span.status != "ok":
                true = teardown.resolve(span.status, span.source, facts)
                self.not_ok.append((span.trace_id, span.span_id, span.name, span.status, *true))
            if facts.cost is not None or facts.input or facts.output or facts.cost_unknown:
                calls.append(span)
        self.siblings.add(groups)
        self._add_recurrence(by_actor)
        self._add_usage(calls)

    def _add_recurrence(self, by_actor: dict[str, dict[str, list[float]]]) -> None:
        for actor, by_name in by_actor.items():
            for name, durations in by_name.items():
                sums = self.recurrence.setdefault((name, actor), [0, 0.0])
                sums[0] += len(durations)
                sums[1] += sum(durations)

    def _add_usage(self, calls: list[Brief]) -> None:
        date, day_start, day_end = self._day
        previous_key = None
        for span in calls:
            facts = span.attributes
            if day_start is None or day_end is None or not day_start <= span.start_time < day_end:
                self._day = local_day(span.start_time)
                date, day_start, day_end = self._day
            key = (facts.role or span.actor, facts.model, facts.task, date)
            if key != previous_key:
                previous_key = key
                sums = self.usage[key]
            sums.input += facts.input
            sums.output += facts.output
            sums.cache_read += facts.cache_read
            sums.cache_write += facts.cache_write
            if facts.cost is None:
                sums.unpriced += 1
            else:
                sums.cost += facts.cost
                sums.priced += 1


_days: dict[int, Day] = {}


def local_day(moment: datetime) -> Day:
    """Returns the local day of `moment`, with its ends in the same zone, to compare quickly."""
    quarter = int(moment.timestamp() // 900)  # every zone's midnight is on a quarter of an hour
    try:
        if quarter not in _days:
            local = datetime.fromtimestamp(quarter * 900)
            midnight = local.replace(hour=0, minute=0)
            _days[quarter] = Day(
                date=local.date().isoformat(),
                start=midnight.astimezone(moment.tzinfo),
                end=(midnight + timedelta(days=1)).astimezone(moment.tzinfo),
            )
    except (OverflowError, ValueError):  # the first or last day of the calendar
        return Day(moment.date().isoformat())
    return _days[quarter]


def _part(path: Path, start: int, end: int, repo_id: str, window: Window) -> Tally:
    """Returns the tally of the lines that begin between two offsets."""
    tally = Tally(repo_id)
    decoder = reading.Decoder(Brief)
    limited = window != Window()
    for block in reading.blocks(path, start, end):
        spans = decoder.lines(block)
        if limited:
            spans = [span for span in spans if window.holds(span.start_time)]
        tally.add(spans)
        spans.clear()  # the next ones reuse their memory while it is in the cache
    tally.siblings.find(tally.siblings.sought)  # most are here, and the parts run side by side
    tally.skipped = decoder.skipped
    return tally


def _in_parallel(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """Runs the first job here and each other in a fork. Returns their results.

    No pool: its idle workers would outlive a killed parent. These end with their one job.
    """
    if len(jobs) == 1:
        return [jobs[0]()]
    import pickle

    with ExitStack() as workers:
        pipes = []
        for job in jobs[1:]:
            receiver, sender = os.pipe()
            worker = os.fork()
            if not worker:
                try:
                    os.close(receiver)
                    with open(sender, "wb") as pipe:
                        pickle.dump(job(), pipe)
                finally:
                    os._exit(0)
            os.close(sender)
            workers.callback(os.waitpid, worker, 0)
            pipes.append(workers.enter_context(open(receiver, "rb")))
        try:
            return [jobs[0](), *map(pickle.load, pipes)]
        except (EOFError, pickle.UnpicklingError):
            raise QQError("A process reading the spans died. Try again.", Outcome.FAILED) from None


def _count_parts(size: int) -> int:
    """Returns how many processes should share a store of `size` bytes."""
    if size < 2 * SMALLEST_PART:
        return 1
    import threading

    if threading.active_count() > 1:  # a fork would copy locks that other threads hold
        return 1
    return min(size // SMALLEST_PART, os.cpu_count() or 1, MOST_PARTS)


def scan(path: Path, repo_id: str, window: Window) -> list[Tally]:
    """Returns tallies that between them hold each of the repository's spans in the window once."""
    _days.clear()  # the local zone may have changed
    size = reading.size(path)
    parts = _count_parts(size)
    jobs = []
    for number in range(parts):
        start = size * number // parts
        end = size * (number + 1) // parts
        jobs.append(partial(_part, path, start, end, repo_id, window))
    tallies = _in_parallel(jobs)
    tallies[-1].add(latest_revisions(tallies), latest=True)
    return tallies


def latest_revisions(tallies: list[Tally]) -> list[Brief]:
    """Returns each span that `tallies` have set aside, in its highest revision."""
    revisions = []
    for tally in tallies:
        revisions += tally.revisions
    revisions.sort(key=lambda span: span.attributes.revision)
    return list({(span.trace_id, span.span_id): span for span in revisions}.values())
