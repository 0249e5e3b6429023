"""A worktree's note of the latest run whose delegate could write in it."""

from qq.core import files
from qq.core.git import Git

_NOTE = "qq-last-run"


def read(checkout: Git) -> str | None:
    note = checkout.folder / _NOTE
    return files.read_text(note) if note.exists() else None


def record(checkout: Git, run_id: str) -> None:
    files.write_atomic(checkout.folder / _NOTE, run_id)
