"""Gitea and Forgejo."""

import time
from collections.abc import Iterator
from itertools import chain
from urllib.parse import quote, urlsplit

from msgspec import Struct

from qq.core.http import MOST_PAGES, Client, HttpError
from qq.forges import rest
from qq.forges.address import Address
from qq.forges.base import Check, Comment, PullRequest
from qq.forges.rest import Pull, Review, User

# Gitea says "not mergeable" while it is still finding out, so qq believes only a lasting no.
SETTLING_SECONDS = 5


class _Object(Struct):
    sha: str


class _Ref(Struct):
    object: _Object


class _Remark(Struct):
    id: int
    body: str
    path: str
    position: int
    original_position: int
    user: User | None = None
    resolver: User | None = None

    @property
    def thread(self) -> tuple[str, int, int]:
        return self.path, self.position, self.original_position


class _Job(Struct):
    id: int
    html_url: str


class _Jobs(Struct):
    jobs: list[_Job]


class Gitea(rest.RestForge):
    name = "gitea"
    page_size = {"limit": 50}
    latest_first = {"sort": "recentupdate"}

    def __init__(self, api: Client, where: Address, version: str) -> None:
        super().__init__(api, where, version)
        self._doubted: dict[tuple[str, str], float] = {}

    def find(self, branch: str) -> PullRequest | None:
        # Gitea cannot filter by head.
        for pull in chain(self._list("/pulls", Pull, state="open"), self._recently_closed()):
            if pull.head.label == branch and not pull.from_fork:
                return self._convert(pull)
        return None

    def checks(self, commit: str) -> list[Check]:
        # The default order is by the second, so that statuses can slip between pages.
        path = f"/commits/{quote(commit, safe='')}/statuses"
        history = self._list(path, rest.Status, sort="highestindex")
        latest = {status.context: status for status in sorted(history, key=lambda s: s.id)}
        return [status.check() for status in latest.values()]

    def log(self, check: Check) -> str:
        job = self._job(check) if "/actions/runs/" in check.url else None
        return (self._job_log(job) if job else "") or check.summary

    def comments(self, number: int) -> list[Comment]:
        reviews = [review for review in self._reviews(number) if review.state != "PENDING"]
        remarks = [
            remark
            for review in reviews
            if review.comments_count
            for remark in self.api.get(
                f"{self.path}/pulls/{number}/reviews/{review.id}/comments", list[_Remark]
            )
        ]
        # Only a conversation's first remark records that it was resolved.
        resolved = {remark.thread for remark in remarks if remark.resolver}
        unresolved = [
            Comment(f"comment-{r.id}", r.user.login, r.body, r.path, r.position or None)
            for r in remarks
            if r.user and r.thread not in resolved
        ]
        return self._by_writers(rest.change_requests(reviews) + unresolved)

    def _reviews(self, number: int) -> Iterator[Review]:
        """This list has a total but no Link, and leaves out other people's drafts."""
        for page in range(1, MOST_PAGES):
            path = f"{self.path}/pulls/{number}/reviews"
            if not (reviews := self.api.get(path, list[Review], page=page, **self.page_size)):
                return
            yield from reviews

    def _job(self, check: Check) -> int | None:
        """The Actions job behind a status, which names it only by its page."""
        page, failed = urlsplit(check.url).path, f"{self.path}/actions/jobs"
        try:
            for number in range(1, MOST_PAGES):
                jobs = self.api.get(failed, _Jobs, status="failure", page=number, limit=50).jobs
                for job in jobs:
                    if urlsplit(job.html_url).path == page:
                        return job.id
                if not jobs:
                    break
        except HttpError as error:
            if error.status not in (403, 404):  # Forgejo and older Giteas lack the list
                raise
        return None

    def _convert(self, pull: Pull) -> PullRequest:
        head, mergeable = pull.head.sha, None
        if pull.standing == "open":
            mergeable = self._mergeable(pull)
        elif not pull.head.ref.startswith("refs/pull/"):
            # While the branch exists Gitea reports its tip, even commits pushed after the merge.
            ref = f"{self.path}/git/refs/pull/{pull.number}/head"
            reply = self.api.request("GET", ref, allow=(404,))  # an imported one may have none
            head = reply.parse(list[_Ref])[0].object.sha if reply.status == 200 else ""
        branch = pull.head.label or pull.head.ref
        return PullRequest(
            pull.number, pull.html_url, pull.standing, branch, head, mergeable, pull.base.ref
        )

    def _mergeable(self, pull: Pull) -> bool | None:
        if pull.mergeable or pull.draft:  # a draft is never called mergeable
            return pull.mergeable or None
        since = self._doubted.setdefault((pull.head.sha, pull.base.sha), time.monotonic())
        return False if time.monotonic() - since >= SETTLING_SECONDS else None

    def _may_write(self, login: str) -> bool:
        path = f"{self.path}/collaborators/{quote(login, safe='')}/permission"
        reply = self.api.request("GET", path, allow=(403, 404))
        if reply.status == 403:  # only the repository's admins may ask
            return User(login) in self.api.get(f"{self.path}/assignees", list[User])
        return reply.status == 200 and reply.parse(rest.Permission).writes
