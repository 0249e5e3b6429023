"""Times as people type them."""

from datetime import UTC, datetime, timedelta

from msgspec import Struct

from qq.core.errors import QQError
from qq.core.text import parse_duration
from qq.observe.spans import now


class Window(Struct, frozen=True):
    """Holds the spans that start at or after `since`, and before `until`."""

    since: datetime | None = None
    until: datetime | None = None

    def holds(self, start: datetime) -> bool:
        if self.since and start < self.since:
            return False
        return not self.until or start < self.until


def parse_time(text: str) -> datetime:
    """Parses ISO 8601, `now`, or a duration such as `7d` ago. No zone means local time."""
    spelled = text.strip().upper()
    try:
        if spelled == "NOW":
            return now()
        if spelled.endswith(tuple("SMHDW")):
            return now() - timedelta(seconds=parse_duration(spelled))
        written = datetime.fromisoformat(spelled)
        moment = written.replace(fold=0).astimezone(UTC)
        repeated = written.replace(fold=1).astimezone(UTC)
    except (ValueError, OverflowError, QQError):
        raise QQError(
            f"'{text}' is not a time. Write one like 2027-01-31T09:30:00Z, 2027-01-31 or 7d."
        ) from None
    if moment != repeated:
        raise QQError(
            f"'{text}' is ambiguous: the local clock repeats or skips that time. "
            "Add a zone, such as Z or +01:00."
        )
    return moment


def parse_window(since: str | None, until: str | None) -> Window:
    window = Window(
        since=None if since is None else parse_time(since),
        until=None if until is None else parse_time(until),
    )
    if window.since and window.until and window.until < window.since:
        raise QQError(f"--until ({until}) is before --since ({since}). Swap them.")
    return window
