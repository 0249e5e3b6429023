"""Stopping long work at a safe point: on a signal, a cancel request or a deadline."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from qq.core.errors import Outcome, QQError
from qq.core.text import format_duration

_signalled = threading.Event()


@contextmanager
def deferred_signals() -> Iterator[None]:
    """Turns Ctrl-C, TERM and a hang-up into a request that every `Stop` sees.

    An exception at an arbitrary line could strand commits halfway through their import.
    """
    kinds = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        kinds.append(signal.SIGHUP)
    before = [signal.signal(kind, lambda *_: _signalled.set()) for kind in kinds]
    try:
        yield
    finally:
        for kind, handler in zip(kinds, before, strict=True):
            signal.signal(kind, handler)


class Stop:
    """Says when work must end: `check` raises from then on."""

    def __init__(
        self,
        seconds: float | None = None,
        cancel_file: Path | None = None,
        signals: bool = True,
        also: Sequence[Callable[[], None]] = (),
    ) -> None:
        """Without `signals`, Ctrl-C does not count: for saving work. Each of `also` may raise."""
        self.signals = signals
        self.also = also
        self.seconds = seconds
        self.cancel_file = cancel_file
        self.started = time.monotonic()

    def check(self) -> None:
        if self.signals and _signalled.is_set():
            raise QQError("Interrupted.", Outcome.CANCELED)
        if self.cancel_file and self.cancel_file.exists():
            raise QQError("Canceled by the operator.", Outcome.CANCELED)
        if self.seconds is not None and time.monotonic() - self.started > self.seconds:
            raise QQError(f"Timed out after {format_duration(self.seconds)}.", Outcome.EXHAUSTED)
        for check in self.also:
            check()

    def sleep(self, seconds: float) -> None:
        """Sleeps, and raises as soon as the work must end."""
        until = time.monotonic() + seconds
        self.check()
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, 0.1))
            self.check()
