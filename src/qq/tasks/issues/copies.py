"""The copy of each issue that qq last accepted, which lets a status do without the network."""

from qq.core import files
from qq.core.git.repository import Repository
from qq.tasks.base import Task


class Copy(files.Record):
    task: Task
    text_digest: str  # of the title and body that a writer wrote or approved


def load(repo: Repository, number: int) -> Copy | None:
    try:
        return files.load(repo.state.issue(number), Copy)
    except FileNotFoundError:
        return None


def save(repo: Repository, number: int, copy: Copy) -> None:
    files.save(repo.state.issue(number), copy, spare=True)
