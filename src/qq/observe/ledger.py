"""A repository's spans, tallied by day, for a server that is asked about them again and again."""

import threading
from datetime import date, datetime, time
from itertools import groupby
from pathlib import Path

from qq.core.git.repository import Repository
from qq.observe import reading, store
from qq.observe.reading import Brief
from qq.observe.summary import Summary, add_up
from qq.observe.tally import Tally, latest_revisions, local_day
from qq.observe.times import Window

_TAIL = 1000  # bytes, which hold a span's ids


class Ledger:
    """Reads each line of the store once. Any thread may ask."""

    def __init__(self, repo: Repository) -> None:
        self._repo = repo
        self._lock = threading.Lock()
        self._start_over()

    def summary(self, first: date | None) -> Summary:
        """Adds up the local days from `first` on, or all of them."""
        since = datetime.combine(first, time()).astimezone() if first else None
        with self._lock:
            self._catch_up(store.path(self._repo))
            tallies = [tally for day, tally in self._days.items() if day >= str(first or "")]
            revised = Tally(self._repo.id)
            revised.add(latest_revisions(tallies), latest=True)
            revised.skipped = self._decoder.skipped
            return add_up([*tallies, revised], Window(since))

    def _start_over(self) -> None:
        self._days: dict[str, Tally] = {}
        self._decoder = reading.Decoder(Brief)
        self._read_to = 0
        self._tail = b""

    def _catch_up(self, path: Path) -> None:
        size = reading.size(path)
        if size < self._read_to or self._tail_in(path) != self._tail:  # someone has replaced it
            self._start_over()
        for block in reading.blocks(path, self._read_to, size):
            for day, spans in groupby(self._decoder.lines(block), key=_day_of):
                if day not in self._days:
                    self._days[day] = Tally(self._repo.id)
                self._days[day].add(list(spans))
        self._read_to = size
        self._tail = self._tail_in(path)

    def _tail_in(self, path: Path) -> bytes:
        """Returns what the file now has in the place that was read last."""
        if not self._read_to:
            return b""
        with path.open("rb") as file:
            start = file.seek(max(0, self._read_to - _TAIL))
            return file.read(self._read_to - start)


def _day_of(span: Brief) -> str:
    return local_day(span.start_time).date
