"""One pass over a span store, split between processes when it is large.

This is the hot loop of a summary. It keeps two numbers a span, in arrays, and stands for ids by
their 64-bit hashes, which agree between processes because those are forked.
"""

import os
import struct
from array import array
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from qq.core.errors import Outcome, QQError
from qq.core.files import MB
from qq.observe import reading, teardown
from qq.observe.reading import Brief, Label
from qq.observe.spans import Phase
from qq.observe.times import Window

SMALLEST_PART = 8 * MB
MOST_PARTS = 4  # each costs a process's memory


class Timings:
    """The spans of one phase, in columns."""

    def __init__(self) -> None:
        self.ids, self.durations = array("q"), array("d")
        # Of each stretch of siblings: the index it starts at, and their parent, or 0 for none.
        self.starts, self.parents = array("q", [0]), array("q", [0])


class Tally:
    def __init__(self) -> None:
        self.skipped = 0
        self.traces = array("q")  # with repeats
        self.phases: dict[Phase | None, Timings] = defaultdict(Timings)
        # actor, then name: runs, milliseconds
        self.recurrence: dict[str, dict[str, list[Any]]] = defaultdict(dict)
        # (role, model, Task, day): four kinds of tokens, dollars, priced and unpriced calls
        self.usage: dict[tuple[Label, Label, Label, str], list[Any]] = {}
        # trace id, span id, name, stored status, true status, outcome
        self.not_ok: list[tuple[str, str, str, str, str, str | None]] = []
        self.revisions: list[Brief] = []  # not added: a later part may hold a later one

    def add(self, spans: list[Brief]) -> None:
        """Neighbours mostly share their trace, parent, actor and model, so look-ups are reused."""
        self._add_timings(spans)
        actor, names = None, {}
        for span in spans:
            if span.actor != actor:
                actor, names = span.actor, self.recurrence[span.actor]
            try:
                sums = names[span.name]
                sums[0] += 1
                sums[1] += span.duration_ms
            except KeyError:
                names[span.name] = [1, span.duration_ms]
            if span.status != "ok":
                true = teardown.resolve(span.status, span.source, span.attributes)
                self.not_ok.append((span.trace_id, span.span_id, span.name, span.status, *true))
        self._add_usage(spans)

    def _add_timings(self, spans: list[Brief]) -> None:
        columns: dict[Phase | None, tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))
        traces, trace_id, parent_id, phase, trace = [], None, None, None, 0
        for span in spans:
            if span.trace_id != trace_id or span.parent_span_id != parent_id or span.phase != phase:
                trace_id, parent_id, phase = span.trace_id, span.parent_span_id, span.phase
                traces.append(trace := hash(trace_id))
                timings, parent = self.phases[phase], trace ^ hash(parent_id) if parent_id else 0
                ids, durations = columns[phase]
                if parent != timings.parents[-1]:
                    timings.starts.append(len(timings.ids) + len(ids))
                    timings.parents.append(parent)
            ids.append(trace ^ hash(span.span_id))
            durations.append(span.duration_ms)
        _extend(self.traces, traces)
        for phase, (ids, durations) in columns.items():
            _extend(self.phases[phase].ids, ids)
            _extend(self.phases[phase].durations, durations)

    def _add_usage(self, spans: list[Brief]) -> None:
        previous, sums, day, dawn, dusk = None, [], "", None, None
        for span in spans:
            facts = span.attributes
            if facts.cost is None and not (facts.input or facts.output or facts.cost_unknown):
                continue
            if dawn is None or dusk is None or not dawn <= span.start_time < dusk:
                day, dawn, dusk = _local_day(span.start_time)
            key = facts.role or span.actor, facts.model, facts.task, day
            if key != previous:
                previous, sums = key, self.usage.setdefault(key, [0, 0, 0, 0, 0.0, 0, 0])
            sums[0] += facts.input
            sums[1] += facts.output
            sums[2] += facts.cache_read
            sums[3] += facts.cache_write
            if facts.cost is None:
                sums[6] += 1
            else:
                sums[4] += facts.cost
                sums[5] += 1


def _extend(column: "array[Any]", values: list[Any]) -> None:
    """Several times as fast as `array.extend`."""
    column.frombytes(struct.pack(f"{len(values)}{column.typecode}", *values))


_days: dict[int, tuple[str, datetime, datetime]] = {}


def _local_day(moment: datetime) -> tuple[str, datetime | None, datetime | None]:
    """The local date, and when it begins and ends in the zone of `moment`, to compare quickly."""
    quarter = int(moment.timestamp() // 900)  # every zone's midnight is on a quarter of an hour
    try:
        if quarter not in _days:
            local = datetime.fromtimestamp(quarter * 900)
            midnight = local.replace(hour=0, minute=0)
            dawn, dusk = ((midnight + timedelta(n)).astimezone(moment.tzinfo) for n in (0, 1))
            _days[quarter] = local.date().isoformat(), dawn, dusk
    except (OverflowError, ValueError):  # the first or last day of the calendar
        return moment.date().isoformat(), None, None
    return _days[quarter]


def _part(path: Path, start: int, end: int, repo_id: str, window: Window) -> Tally:
    tally, decoder, everything = Tally(), reading.Decoder(Brief), window == Window()
    owners = (repo_id, None)
    for block in reading.blocks(path, start, end):
        found = decoder.lines(block)
        if not everything:
            found = [span for span in found if window.holds(span.start_time)]
        spans = [s for s in found if s.attributes.repo in owners and not s.attributes.revision]
        if len(spans) < len(found):
            own = (span for span in found if span.attributes.repo in owners)
            tally.revisions += (span for span in own if span.attributes.revision)
        tally.add(spans)
    tally.skipped = decoder.skipped
    return tally


def _in_parallel(jobs: list[Callable[[], Tally]]) -> list[Tally]:
    """No pool: its idle workers would outlive a killed parent. These end with their one job."""
    import pickle

    with ExitStack() as workers:
        pipes = []
        for job in jobs[1:]:
            receiver, sender = os.pipe()
            if not (worker := os.fork()):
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
    if size < 2 * SMALLEST_PART:
        return 1
    import threading

    if threading.active_count() > 1:  # a fork would copy locks that other threads hold
        return 1
    return min(size // SMALLEST_PART, os.cpu_count() or 1, MOST_PARTS)


def scan(path: Path, repo_id: str, window: Window) -> list[Tally]:
    """Tallies that between them hold each of the repository's spans in the window once."""
    _days.clear()  # the local zone may have changed
    size = reading.size(path)
    parts = _count_parts(size)
    edges = pairwise(size * n // parts for n in range(parts + 1))
    jobs: list[Callable[[], Tally]] = [partial(_part, path, *e, repo_id, window) for e in edges]
    tallies = _in_parallel(jobs) if parts > 1 else [jobs[0]()]
    revisions = [span for tally in tallies for span in tally.revisions]
    revisions.sort(key=lambda span: span.attributes.revision)
    tallies[-1].add(list({(span.trace_id, span.span_id): span for span in revisions}.values()))
    return tallies
