"""What qq needs from a forge. It never merges."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal, Protocol

from msgspec import Struct

from qq.core.text import digest_of

State = Literal["open", "merged", "closed"]
CheckState = Literal[
    "pending",
    "passed",
    "failed",
    "skipped",  # it tested nothing, so it is neither red nor a reason for green
    "stalled",  # it waits for approval, or was cancelled: no fault of the code
    "ignored",  # it did not pass, and need not
]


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
    state: CheckState
    id: str  # differs between two runs of one job
    url: str = ""
    summary: str = ""
    workflow: str = ""  # the file that declares it, where the forge says


class CiRules(Struct):
    """What the forge expects of a pull request's checks."""

    required: list[str] = []  # names or patterns
    workflow_folders: list[str] = []  # it runs those in the first that exists
    disabled: list[str] = []  # workflow files
    unseen: list[str] = []  # the kinds of check that this token cannot read


class Comment(Struct):
    id: str
    author: str
    body: str
    path: str | None = None
    line: int | None = None
    hunk: str = ""
    thread: str = ""  # the same for all that one reply answers; empty for the main conversation

    @property
    def key(self) -> str:
        """Its name, which changes with its words: an edit is a new request."""
        return f"{self.id} {digest_of(self.body.split())}"


class Conversation(Struct):
    requests: list[Comment] = []  # what trusted people ask for, and have not resolved
    waiting_for: list[str] = []  # those of them whose request for changes stands
    left_alone: int = 0  # other comments: strangers', and remarks not addressed to qq
    unseen: list[str] = []  # the kinds of comment that this token cannot read
    replied: list[str] = []  # the keys of the requests that qq has replied to, from any machine


def is_named(name: str, patterns: Iterable[str]) -> bool:
    """Whether a check's name is one of `patterns`, in which `*` stands for anything."""
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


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

    def open(
        self, branch: str, base: str, title: str, body: str, *, below: str = "", draft: bool = False
    ) -> PullRequest:
        """Opens one, or returns the one that is open already.

        `below` follows the body, and is people's to edit: `describe` leaves it as it finds it.
        """
        ...

    def route(self, number: int, labels: list[str], reviewers: list[str]) -> list[str]:
        """Adds labels and asks for reviews. Returns a sentence for each that was refused."""
        ...

    def retarget(self, number: int, base: str) -> PullRequest: ...

    def undraft(self, number: int) -> None:
        """Lets a pull request be merged. Does nothing if it is no draft."""
        ...

    def describe(self, number: int, body: str) -> None: ...

    def checks(self, commit: str) -> list[Check]:
        """Returns the latest state of every check and status on `commit`."""
        ...

    def may_push(self) -> bool:
        """False if the forge would refuse a push that `git push --dry-run` accepts."""
        ...

    def ci_rules(self, base: str) -> CiRules: ...

    def log(self, check: Check) -> str:
        """Returns the end of a failed check's log, or its summary where the forge has no log."""
        ...

    def conversation(self, number: int) -> Conversation:
        """Returns what people have said on a pull request. qq's own posts are no part of it."""
        ...

    def reply(self, number: int, to: Comment, body: str) -> None:
        """Posts in a comment's thread."""
        ...

    def merged(self) -> list[PullRequest]:
        """Returns recently merged pull requests from this repository's own branches."""
        ...
