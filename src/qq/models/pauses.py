"""The pauses that all runs on one account share."""

from pathlib import Path

from qq.core import files, layout
from qq.core.errors import QQError
from qq.models import pi_models

LONGEST = 12 * 3600
_PI_FIRST_RETRY_MS = 2000


class Pause(files.Record):
    until: float


def _file(account: str) -> Path:
    return layout.provider_pauses() / f"{account}.json"


def extend(account: str, until: float) -> None:
    with files.lock(layout.lock("pauses")):
        files.save(_file(account), Pause(max(until, paused_until(account))))


def paused_until(account: str) -> float:
    try:
        return files.load(_file(account), Pause).until
    except (FileNotFoundError, QQError):
        return 0


def length(failures: int) -> float | None:
    """The seconds to wait after so many failed turns in a row. None if Pi's retries are off.

    With Pi's default settings they are 8, 32, 128, 512 and then 900.
    """
    retry = pi_models.operator_file("settings.json").get("retry", {})
    if not retry.get("enabled", True):
        return None
    first_retry: float = retry.get("baseDelayMs", _PI_FIRST_RETRY_MS) / 1000
    return first_retry * min(4.0**failures, 450)
