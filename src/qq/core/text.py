"""Making other people's text safe to show, and small formats for humans."""

import hashlib
import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache

from qq.core.errors import QQError

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Control characters but tab and newline, text-direction overrides, and undecodable bytes.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PADDING = re.compile(r"(?<!\d)0+(?=\d)")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_PART = re.compile(r"(?<!\d)(\d{1,9}(?:\.\d+)?)\s*([smhdw])\s*")
# Local servers take placeholder keys such as "ollama"; hiding those would garble plain words.
SHORTEST_SECRET = 8


def printable(text: str) -> str:
    """`text` with nothing a terminal would act on."""
    plain = _COLOUR.sub("", text).replace("\r\n", "\n")
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], plain)


def one_line(text: str, width: int = 100) -> str:
    line = " ".join(printable(text[: width * 8]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def clip(text: str, limit: int) -> str:
    """The start and the (longer) end of `text`, where a log says what went wrong."""
    if len(text) <= limit:
        return text
    head = limit // 4
    return f"{text[:head]}\n[{len(text) - limit} characters left out]\n{text[head - limit :]}"


def redact(data: bytes, secrets: Iterable[str]) -> bytes:
    """Masks each secret byte for byte, so that offsets in `data` stay true."""
    for hidden in _spellings(tuple(secrets)):
        data = data.replace(hidden, b"*" * len(hidden))
    return data


@cache
def _spellings(secrets: tuple[str, ...]) -> list[bytes]:
    """Logs are masked a line at a time, and transcripts are JSON. The longest comes first."""
    lines = {line for secret in secrets for line in (secret, *secret.splitlines())}
    plain = {line for line in lines if len(line) >= SHORTEST_SECRET}
    escaped = {json.dumps(line, ensure_ascii=False)[1:-1] for line in plain}
    spelled = (text.encode(errors="surrogateescape") for text in plain | escaped)
    return sorted(spelled, key=len, reverse=True)


def same_but_masked(shown: str, original: str) -> bool:
    """Whether `shown` is `original`, or could be after `redact`."""
    parts = re.split(rf"(\*{{{SHORTEST_SECRET},}})", shown)
    pattern = b"".join(
        b".{%d}" % len(part) if number % 2 else re.escape(part.encode(errors="replace"))
        for number, part in enumerate(parts)
    )
    return bool(re.fullmatch(pattern, original.encode(errors="replace")))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(names: Iterable[str], most: int = 8) -> str:
    shown = list(names)
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def parse_duration(text: str) -> float:
    """Seconds in a duration such as `90s`, `45m` or `1h30m`."""
    spelled = text.strip().lower()
    seconds = sum(float(n) * _SECONDS[unit] for n, unit in _DURATION_PART.findall(spelled))
    if _DURATION_PART.sub("", spelled) or seconds <= 0:
        raise QQError(f"'{one_line(text)}' is not a duration. Write one like 90s, 45m or 1h30m.")
    return seconds


def format_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest:02}s" if rest else f"{minutes}m"
    return f"{minutes // 60}h{minutes % 60:02}m"


def format_milliseconds(milliseconds: float) -> str:
    return f"{milliseconds:.0f}ms" if milliseconds < 999.5 else format_duration(milliseconds / 1000)


def elapsed(since: datetime, until: datetime | None = None) -> str:
    return format_duration(max(0, ((until or datetime.now(UTC)) - since).total_seconds()))


def digest_of(*values: object) -> str:
    """Returns a short digest that differs whenever the `repr` of a value does."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


def id_key(id: str) -> str:
    """Equal for `T-7`, `t-7` and `T-007`."""
    return _PADDING.sub("", id.strip().lower())
