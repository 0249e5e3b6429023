"""The operator's messages to a running delegate. Each is a file until the delegate has it."""

import time
from contextlib import suppress
from pathlib import Path

from qq.core import files
from qq.core.errors import Outcome, QQError
from qq.core.git.repository import Repository
from qq.core.layout import RunFolder
from qq.core.stop import Stop
from qq.dispatch import runs
from qq.dispatch.journal import Journal

_HEADING = "# From the operator\n\n"


def send(repo: Repository, run_id: str, text: str) -> None:
    """Leaves a message, and waits until the delegate has it. If it never does, none is left."""
    if not text.strip():
        raise QQError("The message is empty. Say what the delegate should know.")
    message = repo.state.run(run_id).steering / f"{time.time_ns()}.md"
    try:
        files.write_atomic(message, _HEADING + text)
        while runs.is_alive(repo, run_id) and message.exists():
            Stop().sleep(0.05)
        if message.exists():
            remedy = f"`qq runs resume {run_id} TEXT` gives it the message."
            raise QQError(f"Run {run_id} has ended without it. {remedy}", Outcome.FAILED)
    finally:
        message.unlink(missing_ok=True)


def waiting(journal: Journal) -> list[Path]:
    """The messages that a run's delegate has yet to get, oldest first."""
    return _messages(journal.repo.state.run(journal.run.run_id))


def undelivered(folder: RunFolder) -> list[str]:
    """Returns what the operator wrote in each waiting message."""
    texts = []
    for message in _messages(folder):
        with suppress(FileNotFoundError):  # just given, or withdrawn
            texts.append(message.read_text("utf-8").removeprefix(_HEADING))
    return texts


def _messages(folder: RunFolder) -> list[Path]:
    return sorted(folder.steering.glob("[0-9]*.md"))


def take(journal: Journal, name: str | None = None) -> list[str]:
    """Returns the waiting messages, or the one of that name, and records that they were given."""
    taken = []
    for message in waiting(journal):
        if name not in (None, message.name):
            continue
        try:
            text = message.read_text("utf-8")
        except FileNotFoundError:  # withdrawn
            continue
        journal.step(f"the operator says: {text.removeprefix(_HEADING)}")
        journal.run.progress.add_follow_up(text.removeprefix(_HEADING))
        message.unlink(missing_ok=True)
        taken.append(text)
    return taken
