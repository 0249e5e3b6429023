"""What qq needs from a forge. It never merges."""

from typing import Literal, Protocol

from msgspec import Struct

State = Literal["open", "merged", "closed"]


class PullRequest(Struct):
    number: int
    url: str
    state: State
    branch: str
    head: str  # commit id
    mergeable: bool | None = None  # None: the forge has not worked it out yet
    base: str = ""  # the branch it merges into


class Check(Struct):
    name: str
    state: Literal["pending", "passed", "failed"]
    id: str  # differs between two runs of one job
    url: str = ""
    summary: str = ""


class Comment(Struct):
    id: str
    author: str
    body: str
    path: str | None = None
    line: int | None = None


class Forge(Protocol):
    """One repository on a forge. Every method raises `QQError` when the forge cannot answer."""

    name: str

    def find(self, branch: str) -> PullRequest | None:
        """Returns the open pull request from this repository's `branch`, else its latest one."""
        ...

    def get(self, number: int) -> PullRequest: ...

    def state(self, number: int) -> State:
        """Returns a pull request's state, by the cheapest request that tells it."""
        ...

    def open(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        """Opens one, or returns the one that is open already."""
        ...

    def describe(self, number: int, body: str) -> None: ...

    def checks(self, commit: str) -> list[Check]:
        """Returns the latest state of every check and status on `commit`."""
        ...

    def log(self, check: Check) -> str:
        """Returns the end of a failed check's log, or its summary where the forge has no log."""
        ...

    def comments(self, number: int) -> list[Comment]:
        """Returns unresolved review comments and change requests by people with write access."""
        ...

    def merged(self) -> list[PullRequest]:
        """Returns recently merged pull requests from this repository's own branches."""
        ...
