"""Making other people's text safe to show, and small formats for humans."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache

from qq.core.errors import QQError

# With the codes that grep, gcc and tput put around a colour.
_COLOUR = re.compile(r"\x1b\[[0-9;]*m(?:\x1b\[K)?|\x1b\(B(?=\x1b\[m)")
# Control characters but tab and newline, text-direction overrides, and undecodable bytes.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PADDING = re.compile(r"(?<!\d)0+(?=\d)")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_PART = re.compile(r"(?<!\d)(\d{1,9}(?:\.\d+)?)\s*([smhdw])\s*")
SIZE = r"^(?![0.]*[^0-9.])([0-9]{1,9}(?:\.[0-9]+)?) *([MGTmgt])i?[Bb]?$"
_BYTES = {"m": 2**20, "g": 2**30, "t": 2**40}
# Local servers take placeholder keys such as "ollama"; hiding those would garble plain words.
SHORTEST_SECRET = 8
SHORT_PASSWORD = re.compile(r"(?=.*[A-Za-z])(?=.*[\d!#$%&*@^])\S{6,7}")  # no plain word
_MASK = re.compile(r"(\*{6,})")


def printable(text: str) -> str:
    """Returns `text` with nothing that a terminal would act on."""
    plain = _COLOUR.sub("", text).replace("\r\n", "\n")
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], plain)


def one_line(text: str, width: int = 100) -> str:
    """Returns `text` as one printable line of at most `width` characters."""
    line = " ".join(printable(text[: width * 8]).split())
    if len(line) <= width:
        return line
    return line[: width - 1] + "…"


def clip(text: str, limit: int) -> str:
    """The start and the (longer) end of `text`, where a log says what went wrong."""
    if len(text) <= limit:
        return text
    head = limit // 4
    return f"{text[:head]}\n[{len(text) - limit} characters left out]\n{text[head - limit :]}"


def fenced(text: str) -> str:
    """Returns `text` in a Markdown fence that nothing in it can close."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}\n{text}\n{fence}"


def redact(data: bytes, secrets: Iterable[str]) -> bytes:
    """Masks each secret byte for byte, so that offsets in `data` stay true."""
    masked = bytearray(data)
    for hidden in spellings_of(tuple(secrets)):
        start = data.find(hidden)  # not in `masked`, since two secrets may overlap
        while start >= 0:
            end = start + len(hidden)
            masked[start:end] = b"*" * len(hidden)
            start = data.find(hidden, end)
    return bytes(masked)


@cache
def spellings_of(secrets: tuple[str, ...]) -> list[bytes]:
    """Returns each way in which a secret may be written, the longest first.

    Logs are masked a line at a time, and transcripts are JSON.
    """
    spellings = set()
    for secret in secrets:
        for line in (secret, *secret.splitlines()):
            if len(line) >= SHORTEST_SECRET or SHORT_PASSWORD.fullmatch(secret):
                spellings.add(line)
                spellings.add(json.dumps(line, ensure_ascii=False)[1:-1])
    encoded = [text.encode(errors="surrogateescape") for text in spellings]
    return sorted(encoded, key=len, reverse=True)


def same_but_masked(shown: str, original: str) -> bool:
    """True if `shown` is `original`, or could be after `redact`."""
    pattern = b""
    for part in _MASK.split(shown):
        if _MASK.fullmatch(part):
            pattern += b".{%d}" % len(part)
        else:
            pattern += re.escape(part.encode(errors="replace"))
    return bool(re.fullmatch(pattern, original.encode(errors="replace")))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(names: Iterable[str], most: int = 8) -> str:
    """Returns the first `most` names, and how many more there are."""
    every = list(names)
    shown = ", ".join(every[:most])
    if len(every) > most:
        return f"{shown} and {len(every) - most} more"
    return shown


def parse_duration(text: str) -> float:
    """Seconds in a duration such as `90s`, `45m` or `1h30m`."""
    spelled = text.strip().lower()
    seconds = sum(float(n) * _SECONDS[unit] for n, unit in _DURATION_PART.findall(spelled))
    if _DURATION_PART.sub("", spelled) or seconds <= 0:
        raise QQError(f"'{one_line(text)}' is not a duration. Write one like 90s, 45m or 1h30m.")
    return seconds


def parse_size(text: str) -> int:
    """Bytes in a size such as `512MB` or `1.5 GB`."""
    found = re.fullmatch(SIZE, text)
    assert found, "the config's schema has checked it"
    return int(float(found[1]) * _BYTES[found[2].lower()])


def format_size(size: int) -> str:
    unit = "g" if size >= _BYTES["g"] else "m"
    amount = f"{size / _BYTES[unit]:,.1f}".removesuffix(".0")
    return f"{amount} {unit.upper()}B"


def format_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    if rest:
        return f"{minutes}m{rest:02}s"
    return f"{minutes}m"


def format_milliseconds(milliseconds: float) -> str:
    if milliseconds < 999.5:
        return f"{milliseconds:.0f}ms"
    return format_duration(milliseconds / 1000)


def elapsed(since: datetime, until: datetime | None = None) -> str:
    """Returns the time from `since` to `until`, or to now, as a duration for people."""
    seconds = ((until or datetime.now(UTC)) - since).total_seconds()
    return format_duration(max(0, seconds))


def digest_of(*values: object) -> str:
    """Returns a short digest that differs whenever the `repr` of a value does."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


def digest_of_path(path: os.PathLike[str] | str) -> str:
    """Returns a short digest of a path. Stored folders and refs are named by it."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:12]


def id_key(id: str) -> str:
    """Returns a form of an id that is equal for `T-7`, `t-7` and `T-007`."""
    return _PADDING.sub("", id.strip().lower())
