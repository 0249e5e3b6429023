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
        return not ((self.since and start < self.since) or (self.until and start >= self.until))


def parse_time(text: str) -> datetime:
    """ISO 8601, `now`, or a duration such as `7d` for that long ago. No zone means local time."""
    spelled = text.strip().upper()
    try:
        if spelled == "NOW":
            return now()
        if spelled.endswith(tuple("SMHDW")):
            return now() - timedelta(seconds=parse_duration(spelled))
        written = datetime.fromisoformat(spelled)
        moment, repeated = (written.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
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
    window = Window(*(None if text is None else parse_time(text) for text in (since, until)))
    if window.since and window.until and window.until < window.since:
        raise QQError(f"--until ({until}) is before --since ({since}). Swap them.")
    return window
