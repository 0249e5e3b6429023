"""Running a turn's relay: counting each call that passes, and holding calls back at a budget."""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from qq.core.errors import Outcome, QQError
from qq.dispatch.agents.envelope_tool import NAME as ENVELOPE_TOOL
from qq.dispatch.events import Event
from qq.dispatch.journal import Journal
from qq.models.relay import Relay, Spent

SIGN_OFF_CALLS = 4  # one, and its retries


class Meter:
    """Ends a turn that is over budget, but lets an envelope that has been paid for arrive."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.spare_until = 0.0
        self.spare_calls = SIGN_OFF_CALLS
        self.broken: Exception | None = None  # what stopped the relay

    def record(self, call: Spent) -> None:
        self.spare_until = max(self.spare_until, time.monotonic() + 2)
        failed = call.usage is None
        event = Event("call", call.model, failed=failed, started=call.started, usage=call.usage)
        self.journal.add(event)
        for budget in self.journal.budgets:
            budget.assume(call.guess)

    def see(self, event: Event) -> None:
        if event.kind == "envelope":
            self.spare_until = math.inf  # some agents take one more call to sign off
        elif event.failed or (event.kind.startswith("tool") and event.name != ENVELOPE_TOOL):
            self.spare_until = 0
            self.check()

    def check(self) -> None:
        if self.broken:
            remedy = "Check HTTPS_PROXY and NODE_EXTRA_CA_CERTS."
            raise QQError(f"The relay has stopped: {self.broken}. {remedy}", Outcome.FAILED)
        if time.monotonic() > self.spare_until:
            self._check_budgets()

    def may_call(self) -> bool:
        try:
            self._check_budgets()
        except QQError:
            return self._may_sign_off()
        return True

    def _may_sign_off(self) -> bool:
        if self.spare_until != math.inf:
            return False
        self.spare_calls -= 1
        if self.spare_calls < 0:
            self.spare_until = 0
            return False
        return True

    def _check_budgets(self) -> None:
        for budget in self.journal.budgets:
            budget.check()


@contextmanager
def serving(relay: Relay | None, meter: Meter) -> Iterator[None]:
    """Serves a turn's relay, if it has one, for the length of the block."""
    if relay is None:
        yield
        return
    relay.may_call = meter.may_call
    relay.on_spent = meter.record
    threading.Thread(target=_serve, args=(relay, meter), daemon=True).start()
    try:
        yield
    finally:
        relay.close()


def _serve(relay: Relay, meter: Meter) -> None:
    # httpx would load its own command line too, which takes as long again.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    with relay.listener:
        try:
            from qq.models import relay_server  # slow, and so loaded while the agent starts

            relay_server.serve(relay)
        except Exception as error:  # the turn's own thread reports it
            meter.broken = error
