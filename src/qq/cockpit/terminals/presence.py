"""qq's side of extensions/presence: what a Pi says it is doing, and its inbox."""

import time
from contextlib import suppress

import psutil

from qq.cockpit.terminals.base import Status
from qq.core import files, layout, paths
from qq.core.errors import Outcome, QQError

EXTENSION = paths.INSTALL / "extensions" / "presence" / "index.ts"
SEND_TIMEOUT_SECONDS = 20


class Presence(files.Record):
    """What a Pi last reported."""

    status: Status
    since: float
    answered: bool  # its model has begun a reply at least once
    error: str


def of(process: psutil.Process) -> Presence | None:
    """Returns what a Pi reports. Work that the operator has been shown is `idle`, not `done`."""
    folder = layout.agent(process.pid)
    try:
        found = files.load(folder.presence, Presence)
        if found.since < process.create_time() - 2:
            return None  # left by a killed Pi that had the same id
    except (FileNotFoundError, psutil.Error):
        return None
    with suppress(FileNotFoundError):
        if found.status == "done" and folder.seen.read_text() == str(found.since):
            found.status = "idle"
    return found


def mark_seen(pid: int, presence: Presence) -> None:
    files.write_atomic(layout.agent(pid).seen, str(presence.since))


def send(pid: int, text: str) -> None:
    """Gives a Pi a message, and waits until it is taken. One that is not is withdrawn."""
    folder = layout.agent(pid)
    number = time.time_ns()
    message = folder.message(number)
    files.write_atomic(message, text)
    deadline = time.monotonic() + SEND_TIMEOUT_SECONDS
    while message.exists() and time.monotonic() < deadline:
        time.sleep(0.005)
    message.unlink(missing_ok=True)
    try:  # the message also goes when the session ends, so only the receipt tells
        folder.receipt(number).unlink()
    except FileNotFoundError:
        reason = "The agent did not take the message. Look at its pane, then send it again."
        raise QQError(reason, Outcome.FAILED) from None
