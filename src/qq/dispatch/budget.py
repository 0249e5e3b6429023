"""A cap on money, tokens and time. One can be shared by many runs, in many threads."""

import threading
import time
from dataclasses import dataclass, field, replace

from qq.core.errors import Outcome, QQError
from qq.core.text import format_duration
from qq.dispatch.agents.base import Agent
from qq.observe.usage import Usage


@dataclass
class Budget:
    name: str  # whose it is, such as "batch"
    usd: float | None = None
    tokens: int | None = None
    seconds: float | None = None
    spent: Usage = field(default_factory=Usage)
    _guessed: Usage = field(default_factory=Usage)
    _started: float = field(default_factory=time.monotonic)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def with_time_reset(self) -> "Budget":
        """Returns the budget for a later delivery: all that was spent or assumed still counts."""
        return replace(self, _started=time.monotonic())

    def spend(self, usage: Usage) -> None:
        with self._lock:
            self.spent += usage

    def assume(self, guess: Usage) -> None:
        """Holds a call that reported no usage against the cap. It is not reported as spent."""
        with self._lock:
            self._guessed += guess

    def check(self) -> None:
        self.check_time()
        used = self.spent + self._guessed
        if self.usd is not None and (used.cost_usd or 0) >= self.usd:
            raise self._used_up(f"${self.usd:g}")
        if self.tokens is not None and used.tokens >= self.tokens:
            raise self._used_up(f"{self.tokens:,} tokens")

    def check_time(self) -> None:
        if self.seconds is not None and time.monotonic() - self._started >= self.seconds:
            raise self._used_up(format_duration(self.seconds))

    def _used_up(self, cap: str) -> QQError:
        return QQError(f"The {self.name}'s budget of {cap} is used up.", Outcome.EXHAUSTED)

    def require_meter(self, agent: Agent) -> None:
        """Refuses a cap that could not be enforced."""
        caps_usage = self.usd is not None or self.tokens is not None
        if caps_usage and not agent.metered:
            raise QQError(f"{agent.name} has no `relay`, so only time can be capped.")
        if self.usd is not None and not agent.priced:
            raise QQError(
                f"{agent.model} has no known price, so a budget in dollars could not stop it. "
                "Cap tokens instead, or give a Pi model a `cost` in models.json."
            )
