"""What a model call used and cost, read from the provider's own reply."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from qq.models.pi_models import Choice
from qq.models.protocols import PROTOCOLS, Protocol
from qq.observe.usage import Usage

# Every protocol reports usage as a JSON object near an end of its reply, whatever the framing.
_KEPT = 128 * 1024
_USAGE = re.compile(r'"usage(?:Metadata)?"\s*:\s*(?=\{)')
# Where usage comes early too: the mark of such a reply, and the mark of its final count.
_RUNNING_COUNTS = {'"message_start"': '"message_delta"', '"usageMetadata"': '"finishReason"'}
_BYTES_A_TOKEN = 4
# The model's own words, among the framing. A reply with plain deltas repeats them as `text`.
_STRING = r'"\s*:\s*"((?:[^"\\]|\\.)*+)'
_DELTAS = re.compile(f'"delta{_STRING}')
_WORDS = re.compile(
    f'"(?:text|content|thinking|reasoning|reasoning_content|arguments|partial_json|input){_STRING}'
)

Counts = dict[str, float]


class Excerpt:
    """The start and the end of a reply that may be long."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._size = 0

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self._kept += chunk
        if len(self._kept) > 3 * _KEPT:
            del self._kept[_KEPT:-_KEPT]

    def text(self) -> str:
        return self._kept.decode(errors="replace")

    def likely_output(self) -> int:
        """Estimates the tokens that the model wrote, taking the middle to be like the ends."""
        text = self.text()
        words = "".join(_DELTAS.findall(text) or _WORDS.findall(text))
        share = len(words.encode()) / max(1, len(self._kept))
        return round(share * self._size / _BYTES_A_TOKEN)


def usage_of(reply: str, model: Choice, *, priority: bool = False) -> Usage:
    """Returns a call's tokens and cost. What the reply does not tell is marked unknown."""
    counts = _counts(reply)
    usage = _tokens(counts, PROTOCOLS[model.api])
    if not usage.tokens:
        return Usage(unpriced_calls=1)
    cost = _billed(counts)
    if cost is None and model.priced:
        kept_long = int(counts.get("cache_creation.ephemeral_1h_input_tokens", 0))
        cost = _listed_cost(usage, model.price, kept_long)
        if priority:
            cost *= 2.5 if model.id == "gpt-5.5" else 2  # as Pi prices it
    return replace(usage, cost_usd=cost, unpriced_calls=int(cost is None or _is_cut_short(reply)))


def uncounted(request: bytes, reply: Excerpt, counted: Usage, model: Choice) -> Usage:
    """Returns what a call is likely to have used beyond what its reply `counted`."""
    if counted.tokens and not _is_cut_short(reply.text()):
        return Usage()
    usage = Usage(
        input=0 if counted.tokens else len(request) // _BYTES_A_TOKEN,
        output=max(0, reply.likely_output() - counted.output),
    )
    return replace(usage, cost_usd=_listed_cost(usage, model.price, kept_long=0))


def _is_cut_short(reply: str) -> bool:
    return any(early in reply and last not in reply for early, last in _RUNNING_COUNTS.items())


def _counts(reply: str) -> Counts:
    """The numbers in a reply's usage objects, by dotted name. A later one replaces an earlier."""
    counts: Counts = {}
    decoder = json.JSONDecoder()
    for found in _USAGE.finditer(reply):
        with suppress(ValueError, RecursionError):
            usage, _ = decoder.raw_decode(reply, found.end())
            counts.update(_numbers(usage))
    return counts


def _numbers(nested: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in nested.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}.")
        elif isinstance(value, int | float) and 0 <= value < 1e12:
            yield prefix + name, value


def _tokens(counts: Counts, protocol: Protocol) -> Usage:
    def count(name: str) -> int:
        return int(counts.get(name, 0))

    read = max(map(count, protocol.cache_read))
    written = count(protocol.cache_write)
    fresh = count(protocol.input)
    if protocol.input_includes_cache:
        fresh = max(0, fresh - read - written)
    output = sum(map(count, protocol.output))
    return Usage(input=fresh, output=output, cache_read=read, cache_write=written)


def _billed(counts: Counts) -> float | None:
    """What the provider says that it charged. Radius and OpenRouter do."""
    if "is_byok" not in counts:
        return counts.get("cost.total") or None
    if not counts["is_byok"]:
        return counts.get("cost")
    upstream = counts.get("cost_details.upstream_inference_cost")
    return upstream and upstream + counts.get("cost", 0)


def _listed_cost(usage: Usage, price: dict[str, Any], kept_long: int) -> float:
    """Prices a call. `kept_long` of the tokens written to the cache cost twice the input price."""
    rates = price
    for tier in sorted(price.get("tiers", []), key=lambda tier: tier["inputTokensAbove"]):
        if usage.tokens - usage.output > tier["inputTokensAbove"]:
            rates = tier
    tokens = {
        "input": usage.input + 2 * kept_long,
        "output": usage.output,
        "cacheRead": usage.cache_read,
        "cacheWrite": usage.cache_write - kept_long,
    }
    return float(sum(rates.get(kind, 0) * number for kind, number in tokens.items()) / 1e6)
