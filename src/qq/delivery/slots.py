"""`--jobs`, across all of the operator's qq processes: one queue of tickets, served in order.

A ticket is a locked file named after its place in the queue and its holder's limit. A killed qq
leaves no ticket held, and a large batch cannot starve another.
"""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from qq.core import files, layout
from qq.core.stop import Stop

_NO_LIMIT = 10**6


class Slot:
    def __init__(self, jobs: int | None = None) -> None:
        """With no limit of its own, it still counts, and still obeys those of others."""
        self._jobs = jobs or _NO_LIMIT
        self._folder = layout.job_tickets()
        self._held = ExitStack()
        self._ticket: Path | None = None

    def take(self, stop: Stop, on_wait: Callable[[], None] = lambda: None) -> None:
        if self._ticket:
            return
        with files.lock(self._folder / "lock"):
            place = max((place for place, _ in self._queue()), default=0) + 1
            self._ticket = self._folder / f"{place}-{self._jobs}"
            self._held.enter_context(files.lock(self._ticket))
        try:
            if not self._is_served(place):
                on_wait()
            while not self._is_served(place):
                stop.sleep(0.05)
            stop.check()  # what freed the slot may be what should stop this work too
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        self._held.close()
        self._ticket = None

    def _is_served(self, own: int) -> bool:
        with files.lock(self._folder / "lock"):
            limits = [jobs for place, jobs in self._queue() if place <= own]
        return len(limits) <= min(limits, default=self._jobs)

    def _queue(self) -> list[tuple[int, int]]:
        """Each held ticket's place and limit. The rest are thrown away."""
        held = []
        for ticket in self._folder.glob("*-*"):
            if files.is_locked(ticket):
                place, _, jobs = ticket.name.partition("-")
                held.append((int(place), int(jobs)))
            else:
                ticket.unlink()
        return held
