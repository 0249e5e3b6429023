"""Making other people's text safe to show, and small formats for humans."""

import re
from collections.abc import Iterable

from qq.core.errors import QQError

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Control characters but tab and newline, text-direction overrides, and undecodable bytes.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_PART = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*([smhdw])\s*")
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
    for secret in secrets:
        if len(secret) >= SHORTEST_SECRET:
            hidden = secret.encode(errors="surrogateescape")
            data = data.replace(hidden, b"*" * len(hidden))
    return data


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
        raise QQError(f"'{text}' is not a duration. Write one like 90s, 45m or 1h30m.")
    return seconds


def format_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest:02}s" if rest else f"{minutes}m"
    return f"{minutes // 60}h{minutes % 60:02}m"
