"""How things end: the outcomes, their exit codes, and the one exception users see."""

from collections.abc import Iterable
from enum import StrEnum

_MOST_CHOICES = 20


class Outcome(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    REFUSED = "refused"
    BLOCKED = "blocked"
    PAUSED = "paused"
    EXHAUSTED = "exhausted"
    CANCELED = "canceled"

    @property
    def exit_code(self) -> int:
        return {"running": 0, "succeeded": 0, "failed": 1, "canceled": 130}.get(self, 2)


class QQError(Exception):
    """An expected ending. Its message names the cause and the remedy."""

    def __init__(self, message: str, outcome: Outcome = Outcome.REFUSED) -> None:
        super().__init__(message)
        self.outcome = outcome


def outcome_of(error: QQError | OSError) -> Outcome:
    """How work ends when `error` stops it."""
    return error.outcome if isinstance(error, QQError) else Outcome.FAILED


def nearest(wrong: str, known: Iterable[str]) -> str:
    """Returns a question that offers the nearest name, or "" if none is near."""
    from difflib import get_close_matches

    found = get_close_matches(wrong.lower(), list(known), n=1)
    return f"Did you mean '{found[0]}'?" if found else ""


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """Returns a sentence to follow "unknown X": the nearest name, or else the choices."""
    names = sorted(known)
    choices = ", ".join(names[:_MOST_CHOICES]) or "none"
    if len(names) > _MOST_CHOICES:
        choices += f" and {len(names) - _MOST_CHOICES} more"
    return nearest(wrong, names) or f"Choose from: {choices}."
