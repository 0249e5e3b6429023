"""Gitea and Forgejo."""

import time
from collections.abc import Iterator
from itertools import chain
from urllib.parse import quote, urlsplit

from msgspec import Struct

from qq.core.config import RepositorySettings
from qq.core.http import MOST_PAGES, Client, HttpError
from qq.forges import conversation, rest
from qq.forges.address import Address
from qq.forges.base import Check, CiRules, Comment, Conversation, PullRequest
from qq.forges.conversation import Review, User
from qq.forges.rest import Pull

# Gitea says "not mergeable" while it is still finding out, so qq believes only a lasting no.
SETTLING_SECONDS = 5
_DRAFT = "WIP: "  # a title that starts so cannot be merged
_WORKFLOW_FOLDERS = [".forgejo/workflows", ".gitea/workflows", ".github/workflows"]


class _Object(Struct):
    sha: str


class _Ref(Struct):
    object: _Object


class _ReviewComment(Struct):
    id: int
    body: str
    path: str
    position: int
    original_position: int
    user: User | None = None
    resolver: User | None = None
    diff_hunk: str = ""

    @property
    def thread(self) -> str:
        """Gitea's threads have no id: they are all the comments at one place."""
        return f"{self.position}:{self.original_position}:{self.path}"


class _Repository(Struct):
    has_actions: bool = False
    permissions: dict[str, bool] = {}


class _Branch(Struct):
    enable_status_check: bool = False
    status_check_contexts: list[str] | None = None


class _Job(Struct):
    id: int
    html_url: str


class _Jobs(Struct):
    jobs: list[_Job]


class Gitea(rest.RestForge):
    name = "gitea"
    page_size = {"limit": 50}
    latest_first = {"sort": "recentupdate"}

    def __init__(
        self,
        api: Client,
        where: Address,
        version: str,
        *,
        settings: RepositorySettings,
        fork: Address | None,
    ) -> None:
        super().__init__(api, where, version, settings=settings, fork=fork)
        self._pushed_to = version + (fork or where).api_path
        self._unmergeable_since: dict[tuple[str, str], float] = {}  # by head and base commit

    def find(self, branch: str) -> PullRequest | None:
        # Gitea cannot filter by head.
        for pull in chain(self.items("/pulls", Pull, state="open"), self._recently_closed()):
            if pull.head.label == branch and self._is_ours(pull):
                return self._convert(pull)
        return None

    def may_push(self) -> bool:
        # Gitea lets any reader start a push, since one to refs/for/ opens a pull request.
        repository = self.api.optional(self._pushed_to, _Repository)
        return not repository or repository.permissions.get("push", True)

    def ci_rules(self, base: str) -> CiRules:
        rules = CiRules()
        branch = self.api.optional(f"{self.path}/branches/{quote(base)}", _Branch)
        if branch and branch.enable_status_check:
            rules.required = branch.status_check_contexts or []
        repository = self.api.optional(self.path, _Repository)
        if repository and repository.has_actions:
            rules.workflow_folders = _WORKFLOW_FOLDERS
        return rules

    def _titled(self, title: str, draft: bool) -> dict[str, str | bool]:
        return {"title": _DRAFT + title if draft else title}

    def _checks(self, commit: str) -> list[Check]:
        # The default order is by the second, so that statuses can slip between pages.
        path = f"/commits/{quote(commit, safe='')}/statuses"
        history = self.items(path, rest.Status, sort="highestindex")
        latest = {}
        for status in sorted(history, key=lambda status: status.id):
            latest[status.context] = status.check()
        return list(latest.values())

    def log(self, check: Check) -> str:
        if "/actions/runs/" in check.url and (job := self._job(check)):
            return self._job_log(job) or check.summary
        return check.summary

    def conversation(self, number: int) -> Conversation:
        reviews = [review for review in self._reviews(number) if review.state != "PENDING"]
        return conversation.gather(
            reviews=reviews,
            in_threads=self._unresolved(number, reviews),
            remarks=self._remarks(number),
            trusts=self.trusts,
        )

    def reply(self, number: int, to: Comment, body: str) -> None:
        # As a review, which needs no scope but the repository's.
        text = conversation.marked(body)
        review: dict[str, object] = {"event": "COMMENT", "body": text}
        if to.thread:
            new, old, path = to.thread.split(":", 2)
            place = {"path": path, "new_position": int(new), "old_position": int(old)}
            review = {"event": "COMMENT", "comments": [place | {"body": text}]}
        self.api.request("POST", f"{self.path}/pulls/{number}/reviews", review)

    def _unresolved(self, number: int, reviews: list[Review]) -> list[Comment]:
        in_threads: list[_ReviewComment] = []
        for review in reviews:
            if review.comments_count:
                path = f"{self.path}/pulls/{number}/reviews/{review.id}/comments"
                in_threads += self.api.get(path, list[_ReviewComment])
        # Only a thread's first comment records that it was resolved.
        resolved = {comment.thread for comment in in_threads if comment.resolver}
        found = []
        for comment in in_threads:
            if comment.user and comment.thread not in resolved:
                found.append(
                    Comment(
                        id=f"comment-{comment.id}",
                        author=comment.user.login,
                        body=comment.body,
                        path=comment.path,
                        line=comment.position or None,
                        hunk=comment.diff_hunk,
                        thread=comment.thread,
                    )
                )
        return found

    def _reviews(self, number: int) -> Iterator[Review]:
        """Yields reviews until a page is empty: the list has no Link, and hides others' drafts."""
        for page in range(1, MOST_PAGES):
            path = f"{self.path}/pulls/{number}/reviews"
            if not (reviews := self.api.get(path, list[Review], page=page, **self.page_size)):
                return
            yield from reviews

    def _job(self, check: Check) -> int | None:
        """Returns the Actions job behind a status, which names it only by its page."""
        job_page = urlsplit(check.url).path
        path = f"{self.path}/actions/jobs"
        try:
            for number in range(1, MOST_PAGES):
                jobs = self.api.get(path, _Jobs, status="failure", page=number, limit=50).jobs
                for job in jobs:
                    if urlsplit(job.html_url).path == job_page:
                        return job.id
                if not jobs:
                    break
        except HttpError as error:
            if error.status not in (403, 404):  # Forgejo and older Giteas lack the list
                raise
        return None

    def undraft(self, number: int) -> None:
        title = self._pull(number).title
        if title.startswith(_DRAFT):
            self.api.request(
                "PATCH", f"{self.path}/pulls/{number}", {"title": title.removeprefix(_DRAFT)}
            )

    def _convert(self, pull: Pull) -> PullRequest:
        branch = pull.head.label or pull.head.ref
        if pull.standing != "open":
            return pull.pull_request(branch=branch, head=self._final_head(pull), mergeable=None)
        return pull.pull_request(branch=branch, head=pull.head.sha, mergeable=self._mergeable(pull))

    def _final_head(self, pull: Pull) -> str:
        """Returns the commit that a pull request had when it ended."""
        if pull.head.ref.startswith("refs/pull/"):
            return pull.head.sha
        # While the branch exists Gitea reports its tip, even commits pushed after the merge.
        ref = f"{self.path}/git/refs/pull/{pull.number}/head"
        reply = self.api.request("GET", ref, allow=(404,))
        if reply.status != 200:  # an imported pull request may have no ref
            return ""
        return reply.parse(list[_Ref])[0].object.sha

    def _mergeable(self, pull: Pull) -> bool | None:
        if pull.mergeable:
            return True
        if pull.draft:  # a draft is never called mergeable
            return None
        since = self._unmergeable_since.setdefault((pull.head.sha, pull.base.sha), time.monotonic())
        if time.monotonic() - since < SETTLING_SECONDS:
            return None
        return False

    def _may_write(self, login: str) -> bool:
        path = f"{self.path}/collaborators/{quote(login, safe='')}/permission"
        reply = self.api.request("GET", path, allow=(403, 404))
        if reply.status == 403:  # only the repository's admins may ask
            return User(login) in self.api.get(f"{self.path}/assignees", list[User])
        return reply.status == 200 and reply.parse(rest.Permission).writes
