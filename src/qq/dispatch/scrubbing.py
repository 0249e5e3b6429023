"""Masking a turn's secrets in the files that its agent leaves, even if qq is killed meanwhile."""

import os
import re
from pathlib import Path

from qq.core import files
from qq.core.layout import RunFolder, Scratch
from qq.core.text import redact
from qq.dispatch import sqlite_log
from qq.models import pi_models
from qq.sandbox import secret_values

_CREDENTIAL = re.compile(r"_KEY$|_TOKEN(_BEDROCK)?$")
_SPILLS = ("pi-bash-*.log", "claude-*/*/*/tasks/*.output")  # commands' output, in its /tmp


class _Secrets(files.Record):
    """What a turn's session files must not keep."""

    values: list[str]


def remember(folder: RunFolder, secrets: list[str]) -> None:
    """Stores a turn's secrets until `clean_up`, which another process may have to call."""
    if secrets:
        files.save(folder.secrets, _Secrets(secrets))


def remember_credentials(folder: RunFolder, granted: list[str]) -> None:
    """Stores the credentials at hand for a killed turn that stored none, but may have held some."""
    if folder.secrets.exists():
        return
    settings = filter(files.is_plain, Scratch(folder.work).agent.glob("*.json"))
    secrets = secret_values.in_files([*settings, pi_models.agent_folder() / "auth.json"])
    for name, value in os.environ.items():
        if name in granted or _CREDENTIAL.search(name):
            secrets.append(value)
    remember(folder, secrets)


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
