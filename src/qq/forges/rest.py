"""What GitHub's and Gitea's APIs have in common: the one was modelled on the other."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from msgspec import Struct

from qq.core.http import Client
from qq.core.text import clip, printable
from qq.forges.address import Address
from qq.forges.base import Check, Comment, PullRequest, State

T = TypeVar("T")
PASSING = ("success", "neutral", "skipped")
RECENT = 200  # closed pull requests to look through
LOG_BYTES = 1 << 20
_TIMESTAMP = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)
_LONGEST_TITLE = 255
_LONGEST_BODY = 65_000


class Identified(Struct):
    id: int


class User(Struct):
    login: str


class Side(Struct):
    """A pull request's head or base."""

    ref: str
    sha: str
    label: str | None = None
    repo: Identified | None = None  # None once a fork is deleted


class Pull(Struct):
    number: int
    html_url: str
    state: str
    head: Side
    base: Side
    merged_at: str | None = None
    mergeable: bool | None = None
    draft: bool = False

    @property
    def standing(self) -> State:
        """The state, with merged told apart from closed."""
        if self.merged_at:
            return "merged"
        if self.state == "open":
            return "open"
        return "closed"

    @property
    def from_fork(self) -> bool:
        return self.head.repo != self.base.repo

    def pull_request(self, *, branch: str, head: str, mergeable: bool | None) -> PullRequest:
        """Returns qq's form of it, given the parts that each forge reports in its own way."""
        return PullRequest(
            number=self.number,
            url=self.html_url,
            state=self.standing,
            branch=branch,
            head=head,
            mergeable=mergeable,
            base=self.base.ref,
        )


class Review(Struct):
    id: int
    state: str
    body: str
    user: User | None = None
    dismissed: bool = False
    comments_count: int = 0


class Status(Struct):
    id: int
    context: str
    state: str = ""
    status: str = ""  # Gitea's name for it
    description: str | None = None
    target_url: str | None = None

    def check(self) -> Check:
        check = Check(
            name=self.context,
            state="failed",
            id=f"status-{self.id}",
            url=self.target_url or "",
            summary=self.description or "",
        )
        reported = self.state or self.status
        if reported == "pending":
            check.state = "pending"
        elif reported in PASSING:
            check.state = "passed"
        return check


class Permission(Struct):
    permission: str

    @property
    def writes(self) -> bool:
        return self.permission in ("write", "admin", "owner")


class RestForge(ABC):
    """The requests that are the same on both forges."""

    page_size: dict[str, int]
    latest_first: dict[str, str]

    def __init__(self, api: Client, where: Address, version: str) -> None:
        self.api = api
        self.where = where
        self.path = version + where.api_path

    @abstractmethod
    def find(self, branch: str) -> PullRequest | None: ...

    @abstractmethod
    def _convert(self, pull: Pull) -> PullRequest: ...

    @abstractmethod
    def _may_write(self, login: str) -> bool: ...

    def get(self, number: int) -> PullRequest:
        return self._convert(self._pull(number))

    def state(self, number: int) -> State:
        return self._pull(number).standing

    def open(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        # Both forges would accept a second one if the first has been aimed at another base.
        if already := self._find_open(branch):
            return already
        wanted = {
            "head": branch,
            "base": base,
            "title": title[:_LONGEST_TITLE],
            "body": clip(body, _LONGEST_BODY),
        }
        reply = self.api.request("POST", f"{self.path}/pulls", wanted, allow=(409, 422))
        if reply.status < 400:
            return self._convert(reply.parse(Pull))
        if already := self._find_open(branch):  # a race, or a first try whose answer was lost
            return already
        raise self.api.refusal(reply)

    def describe(self, number: int, body: str) -> None:
        self.api.request(
            "PATCH", f"{self.path}/pulls/{number}", {"body": clip(body, _LONGEST_BODY)}
        )

    def merged(self) -> list[PullRequest]:
        return [self._convert(pull) for pull in self._recently_closed() if pull.merged_at]

    def _find_open(self, branch: str) -> PullRequest | None:
        found = self.find(branch)
        if found and found.state == "open":
            return found
        return None

    def _pull(self, number: int) -> Pull:
        return self.api.get(f"{self.path}/pulls/{number}", Pull)

    def _list(self, path: str, kind: type[T], **query: str) -> Iterator[T]:
        return self.api.items(self.path + path, kind, **self.page_size, **query)

    def _recently_closed(self) -> Iterator[Pull]:
        closed = self._list("/pulls", Pull, state="closed", **self.latest_first)
        for pull in islice(closed, RECENT):
            if not pull.from_fork:
                yield pull

    def _by_writers(self, comments: list[Comment]) -> list[Comment]:
        """Returns the comments whose authors have write access."""
        writers = set(filter(self._may_write, {comment.author for comment in comments}))
        return [comment for comment in comments if comment.author in writers]

    def _job_log(self, job: int) -> str:
        """Returns the end of a job's log; nothing if it has expired or may not be read."""
        reply = self.api.request(
            "GET", f"{self.path}/actions/jobs/{job}/logs", allow=(403, 404, 410)
        )
        if reply.status != 200:
            return ""
        text = reply.body[-LOG_BYTES:].decode("utf-8-sig", errors="replace")
        return printable(_TIMESTAMP.sub("", text))


def change_requests(reviews: Iterable[Review]) -> list[Comment]:
    """Returns each reviewer's requests for changes since they last approved or were dismissed."""
    standing: dict[str, list[Comment]] = {}
    for review in sorted(reviews, key=lambda review: review.id):
        if not review.user:
            continue
        author = review.user.login
        if review.dismissed or review.state in ("APPROVED", "DISMISSED"):
            standing.pop(author, None)
        elif review.state in ("CHANGES_REQUESTED", "REQUEST_CHANGES"):
            request = Comment(f"review-{review.id}", author, review.body or "Changes requested.")
            standing.setdefault(author, []).append(request)
    return list(chain.from_iterable(standing.values()))
