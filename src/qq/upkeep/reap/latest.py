"""The latest scan of a repository, for commands that only mention it."""

from datetime import datetime

from qq.core import files
from qq.core.git.repository import Repository


class Summary(files.Record, kw_only=True):
    report: str  # its path
    time: datetime
    nominations: int
    failed: bool = False  # a part of the scan did not happen
    applied: bool = False


def summary(repo: Repository) -> Summary | None:
    path = repo.state.reap.summary
    if not path.exists():
        return None
    return files.load(path, Summary)


def save(repo: Repository, latest: Summary) -> None:
    files.save(repo.state.reap.summary, latest, spare=True)
