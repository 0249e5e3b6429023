"""Tokens and money. A cost that is not known stays unknown; it never becomes zero."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace


class Usage(Struct, frozen=True):
    input: int = 0  # cached tokens are counted apart
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost_usd: float | None = None  # of the calls that have a price
    unpriced_calls: int = 0

    @classmethod
    def from_span_counts(
        cls,
        *,
        all_input: int,
        output: int,
        cache_read: int,
        cache_write: int,
        cost_usd: float | None,
        unpriced_calls: int,
    ) -> "Usage":
        """Returns the usage for counts as spans hold them, with cached tokens among the input."""
        return cls(
            input=max(0, all_input - cache_read - cache_write),
            output=output,
            cache_read=cache_read,
            cache_write=cache_write,
            cost_usd=cost_usd,
            unpriced_calls=unpriced_calls,
        )

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write

    def __add__(self, other: "Usage") -> "Usage":
        cost = None
        if self.cost_usd is not None or other.cost_usd is not None:
            cost = round((self.cost_usd or 0.0) + (other.cost_usd or 0.0), 9)
        return Usage(
            input=self.input + other.input,
            output=self.output + other.output,
            cache_read=self.cache_read + other.cache_read,
            cache_write=self.cache_write + other.cache_write,
            cost_usd=cost,
            unpriced_calls=self.unpriced_calls + other.unpriced_calls,
        )

    @property
    def cost_unknown(self) -> bool:
        """True if a model was used, and no call has a price."""
        return self.cost_usd is None and bool(self.tokens or self.unpriced_calls)

    @property
    def cost(self) -> str:
        """The cost in words, which say so if it is unknown or known only in part."""
        if self.cost_unknown:
            return "cost unknown"
        if self.cost_usd is None:
            return "no tokens"
        decimals = 4 if 0 < self.cost_usd < 0.1 else 2
        amount = f"${self.cost_usd:,.{decimals}f}"
        if self.unpriced_calls:
            return f"{amount} (partial)"
        return amount

    def __str__(self) -> str:
        if not self.tokens:
            return self.cost
        return f"{self.tokens:,} tokens, {self.cost}"

    def attributes(self) -> dict[str, Any]:
        """Returns it as span attributes. OpenTelemetry counts cached tokens as input too."""
        return {
            "gen_ai.usage.input_tokens": self.input + self.cache_read + self.cache_write,
            "gen_ai.usage.output_tokens": self.output,
            "gen_ai.usage.cache_read.input_tokens": self.cache_read,
            "gen_ai.usage.cache_creation.input_tokens": self.cache_write,
            "cost.usd": self.cost_usd,
            # Otherwise a call that reports neither tokens nor a price would look free.
            "cost.unknown": bool(self.unpriced_calls and not self.tokens) or None,
        }


def from_pi(usage: dict[str, Any], *, failed: bool = False) -> Usage:
    """Returns the usage of one of Pi's model calls. Pi writes zero for what it cannot know."""
    counted = Usage(
        input=int(usage.get("input") or 0),
        output=int(usage.get("output") or 0),
        cache_read=int(usage.get("cacheRead") or 0),
        cache_write=int(usage.get("cacheWrite") or 0),
    )
    costs = usage.get("cost") or {}
    cost = float(costs.get("total") or 0)
    if cost:
        return replace(counted, cost_usd=cost)
    if counted.tokens or not failed:
        return replace(counted, unpriced_calls=1)
    return counted
