"""What a provider's error means, and the pauses that all runs on one provider share."""

import hashlib
import re
import time
from contextlib import suppress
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
    """A turn that ended because a model call failed, and what can be done about it."""

    def __init__(
        self,
        said: str,
        *,
        prompt_delivered: bool,
        expires: float | None,
        retry_at: float | None = None,
    ) -> None:
        limited = is_limit(said)
        words = one_line(said, 400)
        if limited:
            super().__init__(f"The provider's limit was reached: {words}", Outcome.PAUSED)
        else:
            super().__init__(f"The model failed: {words}", Outcome.FAILED)
        self.reset = stated_reset(said, retry_at)
        self.outage = bool(_OUTAGE.search(said)) and not (limited or _CLIENT_ERROR.match(said))
        # Pi gives a token up five minutes before its end.
        self.expired = expires is not None and expires - time.time() < 330
        self.prompt_delivered = prompt_delivered  # the session holds this turn's prompt


def is_limit(said: str) -> bool:
    return bool(_LIMIT.search(said))


def says_to_wait(said: str, retry_at: float | None) -> bool:
    """Whether a limit has stated its end, or an outage that it will last over a minute."""
    if stated_reset(said, retry_at) is not None:
        return True
    until = _end_of_stated_wait(said) or retry_at or 0
    return until - time.time() > 60


def _end_of_stated_wait(said: str) -> float | None:
    """The epoch second at which a wait such as "try again in 1m 30s" ends."""
    wait = _WAIT.search(said)
    if not wait:
        return None
    parts = re.findall(_PART, wait[1].lower())
    return time.time() + sum(float(amount) * _SECONDS[unit] for amount, unit in parts)


def stated_reset(said: str, retry_at: float | None = None) -> float | None:
    """When a rate or usage limit ends, in epoch seconds, if the error or its headers say."""
    if not is_limit(said):
        return None
    if until := _end_of_stated_wait(said) or retry_at:
        return until
    if epoch := _EPOCH.search(said):
        return float(epoch[1])
    if moment := _MOMENT.search(said):
        with suppress(ValueError):
            return datetime.fromisoformat(moment[1]).timestamp()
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
