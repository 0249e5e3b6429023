"""Tokens and money. A cost that is not known stays unknown; it never becomes zero."""

from typing import Any

from msgspec import Struct


class Usage(Struct, frozen=True):
    input: int = 0  # cached tokens are counted apart
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost_usd: float | None = None  # of the calls that have a price
    unpriced_calls: int = 0

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost_usd, other.cost_usd) if cost is not None]
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            round(sum(costs), 9) if costs else None,
            self.unpriced_calls + other.unpriced_calls,
        )

    @property
    def cost(self) -> str:
        if self.cost_usd is None:
            return "cost unknown" if self.tokens or self.unpriced_calls else "no tokens"
        amount = f"${self.cost_usd:,.{4 if 0 < self.cost_usd < 0.1 else 2}f}"
        return f"{amount} (partial)" if self.unpriced_calls else amount

    def __str__(self) -> str:
        return f"{self.tokens:,} tokens, {self.cost}" if self.tokens else self.cost

    def attributes(self) -> dict[str, Any]:
        """As span attributes. OpenTelemetry counts cached tokens as input too."""
        return {
            "gen_ai.usage.input_tokens": self.input + self.cache_read + self.cache_write,
            "gen_ai.usage.output_tokens": self.output,
            "gen_ai.usage.cache_read.input_tokens": self.cache_read,
            "gen_ai.usage.cache_creation.input_tokens": self.cache_write,
            "cost.usd": self.cost_usd,
            # Otherwise a call that reports neither tokens nor a price would look free.
            "cost.unknown": bool(self.unpriced_calls and not self.tokens) or None,
        }


def from_pi(usage: dict[str, Any], priced: bool) -> Usage:
    """One model call as Pi reports it. Pi writes a cost of zero for a model with no price."""
    kinds = ("input", "output", "cacheRead", "cacheWrite")
    fresh, output, read, written = (int(usage.get(kind) or 0) for kind in kinds)
    cost = float((usage.get("cost") or {}).get("total") or 0)
    if cost or priced:
        return Usage(fresh, output, read, written, cost)
    return Usage(fresh, output, read, written, None, int(any((fresh, output, read, written))))
