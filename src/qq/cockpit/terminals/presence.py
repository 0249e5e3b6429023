"""qq's side of extensions/presence: what a Pi says it is doing, and its inbox."""

import time
from contextlib import suppress
from pathlib import Path

import psutil

from qq.cockpit.terminals.base import Status
from qq.core import files, layout, paths
from qq.core.errors import Outcome, QQError

EXTENSION = paths.INSTALL / "extensions" / "presence" / "index.ts"
PATIENCE = 20


class Presence(files.Record):
    status: Status
    since: float
    answered: bool  # its model has begun a reply at least once
    error: str


def _folder(pid: int) -> Path:
    return layout.agent_presence() / str(pid)


def of(process: psutil.Process) -> Presence | None:
    """Work that the operator has been shown is `idle`, no longer `done`."""
    try:
        found = files.load(_folder(process.pid) / "presence.json", Presence)
        if found.since < process.create_time() - 2:
            return None  # left by a killed Pi that had the same id
    except (FileNotFoundError, psutil.Error):
        return None
    with suppress(FileNotFoundError):
        seen = (_folder(process.pid) / "seen").read_text() == str(found.since)
        found.status = "idle" if seen and found.status == "done" else found.status
    return found


def mark_seen(pid: int, presence: Presence) -> None:
    files.write_atomic(_folder(pid) / "seen", str(presence.since))


def send(pid: int, text: str) -> None:
    """Returns once the Pi has taken the message; otherwise withdraws it."""
    letter = _folder(pid) / f"{time.time_ns()}.message"
    files.write_atomic(letter, text)
    deadline = time.monotonic() + PATIENCE
    while letter.exists() and time.monotonic() < deadline:
        time.sleep(0.005)
    letter.unlink(missing_ok=True)
    try:  # the letter also goes when the session ends, so only this receipt tells
        letter.with_suffix(".message.taken").unlink()
    except FileNotFoundError:
        reason = "The agent did not take the message. Look at its pane, then send it again."
        raise QQError(reason, Outcome.FAILED) from None
