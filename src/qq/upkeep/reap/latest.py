"""The latest scan of a repository, for commands that only mention it."""

from datetime import datetime
from pathlib import Path

from qq.core import files
from qq.core.git.repository import Repository


class Summary(files.Record, kw_only=True):
    report: str  # its path
    time: datetime
    nominations: int
    failed: bool = False  # a part of the scan did not happen
    applied: bool = False


def folder(repo: Repository) -> Path:
    return repo.state.reap_reports


def summary(repo: Repository) -> Summary | None:
    path = folder(repo) / "summary.json"
    return files.load(path, Summary) if path.exists() else None


def save(repo: Repository, latest: Summary) -> None:
    files.save(folder(repo) / "summary.json", latest, spare=True)
