"""What a provider's error means, and the pauses that all runs on one provider share."""

import hashlib
import re
import time
from datetime import datetime
from pathlib import Path

from qq.core import files, layout
from qq.core.errors import Outcome, QQError
from qq.core.text import one_line

LONGEST_PAUSE = 12 * 3600
_LIMIT = re.compile(r"(?i)\b429\b|rate.?limit|usage.?limit|too many requests|hit your .*limit")
_OUTAGE = re.compile(
    r"(?i)\b(5\d\d|408)\b|overloaded|unavailable|connection|timed? ?out|fetch failed|network error"
    r"|terminated|socket|server.?error|stream ended|error reading response"
)
_CLIENT_ERROR = re.compile(r"\W*4(?!08)\d\d\b")
_PART = r"(\d+(?:\.\d+)?) ?(ms|milli|[smhd])(?:ec|in|our|r|ay)?(?:second|ond|ute)?s?(?![a-z])"
_WAIT = re.compile(rf"(?i)(?:again in|retry.?(?:after|in)|resets? in):? ~?((?:{_PART} ?)+)")
_EPOCH = re.compile(r"(?i)resets?_?at\W+(\d{10})\b")
_MOMENT = re.compile(r"(?i)(?:reset|again)\D{1,12}(\d{4}-\d\d-\d\d[T ][\d:.]+(?:Z|[+-]\d\d:\d\d))")
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


class ProviderError(QQError):
    def __init__(self, said: str, heard: bool, expires: float | None) -> None:
        self.limited = is_limit(said)
        what = "The provider's limit was reached" if self.limited else "The model failed"
        outcome = Outcome.PAUSED if self.limited else Outcome.FAILED
        super().__init__(f"{what}: {one_line(said, 400)}", outcome)
        self.reset = stated_reset(said)
        self.outage = bool(_OUTAGE.search(said)) and not (self.limited or _CLIENT_ERROR.match(said))
        # Pi gives a token up five minutes before its end.
        self.expired = expires is not None and expires - time.time() < 330
        self.heard = heard  # the session holds this turn's prompt


def is_limit(said: str) -> bool:
    return bool(_LIMIT.search(said))


def shut(said: str) -> bool:
    """A limit has stated its end, or an outage that it will last over a minute."""
    return stated_reset(said) is not None or (_stated_wait(said) or 0) > 60


def _stated_wait(said: str) -> float | None:
    if not (wait := _WAIT.search(said)):
        return None
    return sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_PART, wait[1].lower()))


def stated_reset(said: str) -> float | None:
    """When a rate or usage limit ends, in epoch seconds, if the error says."""
    if not is_limit(said):
        return None
    if (wait := _stated_wait(said)) is not None:
        return time.time() + wait
    if epoch := _EPOCH.search(said):
        return float(epoch[1])
    try:
        return (
            datetime.fromisoformat(found[1]).timestamp()
            if (found := _MOMENT.search(said))
            else None
        )
    except ValueError:
        return None


class Pause(files.Record):
    until: float


def _pause_file(provider: str, secrets: list[str]) -> Path:
    # A limit belongs to an account, so another key is not held up by it.
    account = hashlib.sha256("\0".join([provider, *secrets]).encode(errors="replace")).hexdigest()
    return layout.provider_pauses() / f"{account[:16]}.json"


def pause(provider: str, secrets: list[str], until: float) -> None:
    files.save(_pause_file(provider, secrets), Pause(max(until, paused_until(provider, secrets))))


def paused_until(provider: str, secrets: list[str]) -> float:
    try:
        return files.load(_pause_file(provider, secrets), Pause).until
    except (FileNotFoundError, QQError):
        return 0
