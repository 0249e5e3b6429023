"""What a batch leaves for `qq status`: the Tasks that it has not started, and a merge order."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Literal

from msgspec import Struct

from qq.core import files, layout
from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.delivery.batch.conflicts import Conflict, Member
from qq.dispatch import runs

# Where in a merge order the checks were seen to pass. `nowhere`: qq.yaml declares none for it.
Green = Literal["after each", "after all", "nowhere"]


class Together(files.Record):
    """What the open Changes came to when they were last merged with each other."""

    order: list[Member] = []  # their merged result passes the checks
    trees: list[str] = []  # of the target, and after each of those merges
    green: Green = "nowhere"
    gate_digest: str = ""
    has_forge: bool = False
    heads: dict[str, str] = {}  # of every Change that was tried, by its Task
    conflicts: list[Conflict] = []
    problems: list[str] = []


class Unstarted(Struct):
    task: str
    title: str
    state: str  # queued, waiting, or the outcome that kept it from starting
    reason: str


class Roster(files.Record, kw_only=True):
    """The Tasks of one batch that it has not started."""

    id: str
    started: datetime
    tasks: list[Unstarted] = []


def together(repo: Repository) -> Together:
    with suppress(FileNotFoundError, QQError):  # the next batch makes it again
        return files.load(repo.state.together, Together)
    return Together()


@contextmanager
def running(repo: Repository) -> Iterator[str]:
    """Yields the id of a batch that counts as running. It supersedes those that have ended."""
    repo.register()
    id = runs.new_id()
    with files.lock(repo.state.batch(id).lock):
        for earlier in rosters(repo):
            if not is_running(repo, earlier):
                files.remove_tree(repo.state.batch(earlier.id).root)
        yield id


def save(repo: Repository, roster: Roster) -> None:
    files.save(repo.state.batch(roster.id).roster, roster)


def rosters(repo: Repository) -> list[Roster]:
    """Returns each batch's roster, oldest first."""
    found = files.load_each(repo.state.batches, layout.ROSTER, Roster, problems=[])
    return sorted(found, key=lambda roster: roster.started)


def is_running(repo: Repository, roster: Roster) -> bool:
    return files.is_locked(repo.state.batch(roster.id).lock)
