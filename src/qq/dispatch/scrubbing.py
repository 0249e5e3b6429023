"""Masking a turn's secrets in the files that its agent leaves, even if qq is killed meanwhile."""

from pathlib import Path

from qq.core import files
from qq.core.layout import RunFolder, Scratch
from qq.core.text import redact
from qq.dispatch import sqlite_log

_SPILLS = ("pi-bash-*.log", "claude-*/*/*/tasks/*.output")  # commands' output, in its /tmp


class _Secrets(files.Record):
    """What a turn's session files must not keep."""

    values: list[str]


def remember(folder: RunFolder, secrets: list[str]) -> None:
    """Stores a turn's secrets until `clean_up`, which another process may have to call."""
    if secrets:
        files.save(folder.secrets, _Secrets(secrets))


def clean_up(folder: RunFolder) -> None:
    """Masks the last turn's secrets in its session files, and deletes each copy of them."""
    scratch = Scratch(folder.work)
    try:
        files.remove_tree(scratch.agent)
        if folder.secrets.exists():
            scrub(scratch.sessions, files.load(folder.secrets, _Secrets).values)
    finally:
        folder.secrets.unlink(missing_ok=True)


def scrub(transcripts: Path, secrets: list[str]) -> None:
    """Masks `secrets` in place in an agent's session files, which keep whatever it printed."""
    left = list(transcripts.rglob("*"))
    for pattern in _SPILLS:
        left += transcripts.with_name("tmp").glob(pattern)
    for path in filter(files.is_plain, left):
        path.chmod(path.stat().st_mode | 0o600)  # git's objects, in a snapshot, are read-only
        with path.open("r+b") as file:
            sqlite_log.mask(file, secrets)
            file.seek(0)
            if path.suffix == ".jsonl":
                file.readline(files.MB)  # the header, by whose id and folder it is found again
            while line := file.readline(8 * files.MB):
                if (clean := redact(line, secrets)) != line:
                    file.seek(-len(line), 1)
                    file.write(clean)
