"""Who answers for a checkout. It is kept in the shared git folder, beyond any delegate."""

from pathlib import Path

from qq.cockpit.terminals.processes import Process
from qq.core import files
from qq.core.git import Git
from qq.observe.spans import Context


class Owner(files.Record, kw_only=True):
    """The agent that a checkout was last handed to."""

    name: str
    process: Process
    trace: Context
    former: list[Process] = []  # agents that gave it up, and may still stand in its folder


def record_file(checkout: Git) -> Path:
    return checkout.folder / "qq-owner.json"


def load(checkout: Git) -> Owner | None:
    if not record_file(checkout).exists():
        return None
    return files.load(record_file(checkout), Owner)


def save(checkout: Git, owner: Owner | None) -> None:
    """Records the checkout's owner, or that it has none."""
    if owner:
        files.save(record_file(checkout), owner)
    else:
        record_file(checkout).unlink(missing_ok=True)
