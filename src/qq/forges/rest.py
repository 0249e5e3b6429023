"""What GitHub's and Gitea's APIs have in common: the one was modelled on the other."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import TypeVar

from msgspec import Struct

from qq.core.config import RepositorySettings
from qq.core.http import Client, HttpError, if_available
from qq.core.text import clip, listing, printable
from qq.forges.address import Address
from qq.forges.base import Check, PullRequest, State, is_named
from qq.forges.conversation import Remark, User

T = TypeVar("T")
PASSING = ("success", "neutral")
RECENT = 200  # closed pull requests to look through
LOG_BYTES = 1 << 20
_TIMESTAMP = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)
_END_OF_OWN_TEXT = "<!-- qq rewrites what is above this line -->"
_LONGEST_TITLE = 250
_LONGEST_BODY = 65_000


class Identified(Struct):
    id: int


class _Home(Identified):
    owner: User | None = None


class Side(Struct):
    """A pull request's head or base."""

    ref: str
    sha: str
    label: str | None = None
    repo: _Home | None = None  # None once a fork is deleted


class Pull(Struct):
    number: int
    html_url: str
    state: str
    head: Side
    base: Side
    merged_at: str | None = None
    mergeable: bool | None = None
    draft: bool = False
    body: str | None = None
    title: str = ""
    node_id: str = ""

    @property
    def standing(self) -> State:
        """The state, with merged told apart from closed."""
        if self.merged_at:
            return "merged"
        if self.state == "open":
            return "open"
        return "closed"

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
        elif reported == "skipped" or self.description == "Has been skipped":
            check.state = "skipped"  # older Giteas report it as a success
        elif reported in PASSING:
            check.state = "passed"
        elif self.description == "Has been cancelled":  # Gitea's Actions report it as a failure
            check.state = "stalled"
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

    def __init__(
        self,
        api: Client,
        where: Address,
        version: str,
        *,
        settings: RepositorySettings,
        fork: Address | None,
    ) -> None:
        """`fork` is the operator's, if their branches go there."""
        self.fork = fork
        self.settings = settings
        self.api = api
        self.where = where
        self.path = version + where.api_path

    @abstractmethod
    def find(self, branch: str) -> PullRequest | None: ...

    @abstractmethod
    def _convert(self, pull: Pull) -> PullRequest: ...

    @abstractmethod
    def _may_write(self, login: str) -> bool: ...

    @abstractmethod
    def _checks(self, commit: str) -> list[Check]: ...

    @abstractmethod
    def _titled(self, title: str, draft: bool) -> dict[str, str | bool]:
        """Returns the fields that give a new pull request its title, and make it a draft."""

    def checks(self, commit: str) -> list[Check]:
        checks = self._checks(commit)
        for check in checks:
            if check.state != "passed" and is_named(check.name, self.settings.ignore_checks):
                check.state = "ignored"
        return checks

    def trusts(self, login: str) -> bool:
        """Whether someone's words may reach a delegate."""
        named = list(self.settings.trusted_reviewers)
        if self.fork:
            named.append(self.fork.owner)
        return login.casefold() in map(str.casefold, named) or self._may_write(login)

    def get(self, number: int) -> PullRequest:
        return self._convert(self._pull(number))

    def state(self, number: int) -> State:
        return self._pull(number).standing

    def open(
        self, branch: str, base: str, title: str, body: str, *, below: str = "", draft: bool = False
    ) -> PullRequest:
        # Both forges would accept a second one if the first has been aimed at another base.
        if already := self._find_open(branch):
            return already
        head = f"{self.fork.owner}:{branch}" if self.fork else branch
        wanted = {"head": head, "base": base, "body": _whole_body(body, below)}
        wanted_title = self._titled(title[:_LONGEST_TITLE], draft)
        reply = self.api.request(
            "POST", f"{self.path}/pulls", wanted | wanted_title, allow=(409, 422)
        )
        if reply.status < 400:
            return self._convert(reply.parse(Pull))
        if already := self._find_open(branch):  # a race, or a first try whose answer was lost
            return already
        raise self.api.refusal(reply)

    def route(self, number: int, labels: list[str], reviewers: list[str]) -> list[str]:
        # One at a time, since a single name that cannot be asked has the whole request refused.
        requests = [(f"/issues/{number}/labels", "labels", labels)] if labels else []
        for name in reviewers:
            _, slash, slug = name.removeprefix("@").rpartition("/")
            kind = "team_reviewers" if slash else "reviewers"
            requests.append((f"/pulls/{number}/requested_reviewers", kind, [slug]))
        refusals = []
        for path, field, names in requests:
            try:
                self.api.request("POST", self.path + path, {field: names})
            except HttpError as error:
                refusals.append(f"{listing(names)} was not added: {error}")
        return refusals

    def retarget(self, number: int, base: str) -> PullRequest:
        reply = self.api.request("PATCH", f"{self.path}/pulls/{number}", {"base": base})
        return self._convert(reply.parse(Pull))

    def describe(self, number: int, body: str) -> None:
        below = (self._pull(number).body or "").partition(_END_OF_OWN_TEXT)[2].strip()
        self.api.request("PATCH", f"{self.path}/pulls/{number}", {"body": _whole_body(body, below)})

    def merged(self) -> list[PullRequest]:
        return [self._convert(pull) for pull in self._recently_closed() if pull.merged_at]

    def _is_ours(self, pull: Pull) -> bool:
        """Whether its branch is where qq pushes, and not a namesake in someone's fork."""
        if not self.fork:
            return bool(
                pull.head.repo and pull.base.repo and pull.head.repo.id == pull.base.repo.id
            )
        owner = pull.head.repo and pull.head.repo.owner
        return bool(owner and owner.login.casefold() == self.fork.owner.casefold())

    def _find_open(self, branch: str) -> PullRequest | None:
        found = self.find(branch)
        if found and found.state == "open":
            return found
        return None

    def _pull(self, number: int) -> Pull:
        return self.api.get(f"{self.path}/pulls/{number}", Pull)

    def items(self, path: str, kind: type[T], **query: str) -> Iterator[T]:
        return self.api.items(self.path + path, kind, **self.page_size, **query)

    def _recently_closed(self) -> Iterator[Pull]:
        closed = self.items("/pulls", Pull, state="closed", **self.latest_first)
        for pull in islice(closed, RECENT):
            if self._is_ours(pull):
                yield pull

    def _remarks(self, number: int) -> list[Remark] | None:
        """Returns the plain comments, or None if the token may not read them."""
        return if_available(lambda: list(self.items(f"/issues/{number}/comments", Remark)))

    def _job_log(self, job: int) -> str:
        """Returns the end of a job's log; nothing if it has expired or may not be read."""
        reply = self.api.request(
            "GET", f"{self.path}/actions/jobs/{job}/logs", allow=(403, 404, 410)
        )
        if reply.status != 200:
            return ""
        text = reply.body[-LOG_BYTES:].decode("utf-8-sig", errors="replace")
        return printable(_TIMESTAMP.sub("", text))


def _whole_body(body: str, below: str) -> str:
    # qq's own text may quote the mark, in a summary's code.
    body = body.replace(_END_OF_OWN_TEXT, "")
    if not below:
        return clip(body, _LONGEST_BODY)
    room = max(_LONGEST_BODY - len(below), _LONGEST_BODY // 2)
    return f"{clip(body, room)}\n\n{_END_OF_OWN_TEXT}\n\n{clip(below, _LONGEST_BODY - room)}"
