"""GitHub, and GitHub Enterprise."""

import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct

from qq.core.http import MOST_PAGES
from qq.forges import conversation, rest
from qq.forges.base import Check, CiRules, Comment, Conversation, PullRequest, State
from qq.forges.conversation import Review, User
from qq.forges.github_checks import Checks
from qq.forges.rest import Pull

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
# Resolving a thread changes nothing that REST shows, and each GraphQL query costs quota.
THREADS_KEPT_SECONDS = 900
# Only GraphQL knows whether a thread is resolved.
_THREADS = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: 100, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes { isResolved comments(first: 1) { nodes { id } } }
      }
    }
  }
}"""
_UNDRAFT = """
mutation($id: ID!) {
  markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId }
}"""


class _Repository(Struct):
    owner: User


class _Issue(Struct):
    state: str
    pull_request: dict[str, Any] | None = None


class _ReviewComment(Struct):
    id: int
    node_id: str
    body: str
    path: str
    user: User | None = None
    line: int | None = None
    in_reply_to_id: int | None = None
    diff_hunk: str = ""


class _Threads(Struct):
    comments: list[_ReviewComment]
    resolved: set[str]  # the node id of each resolved thread's first comment
    good_until: float


class _Answer(Struct):
    data: dict[str, Any] | None = None
    errors: list[msgspec.Raw] = []


class GitHub(rest.RestForge):
    name = "github"
    page_size = {"per_page": 100}
    latest_first = {"sort": "updated", "direction": "desc"}

    def find(self, branch: str) -> PullRequest | None:
        newest_first = self.items("/pulls", Pull, state="all", head=f"{self._owner()}:{branch}")
        own = [pull for pull in newest_first if pull.head.ref == branch and self._is_ours(pull)]
        if not own:
            return None
        return self._convert(min(own, key=lambda pull: pull.state != "open"))

    def state(self, number: int) -> State:
        # A pull request embeds its repository, so any push or star changes its ETag and costs
        # quota. The same thing seen as an issue changes only when it does itself.
        reply = self.api.request("GET", f"{self.path}/issues/{number}", allow=(403, 404, 410))
        if reply.status == 200:
            issue = reply.parse(_Issue)
            if issue.pull_request and issue.state == "open":
                return "open"
        return super().state(number)

    def may_push(self) -> bool:
        return True  # it refuses a dry run too

    def ci_rules(self, base: str) -> CiRules:
        return self._ci.rules(base)

    def log(self, check: Check) -> str:
        kind, _, number = check.id.partition("-")
        if kind != "run" or "/actions/runs/" not in check.url:
            return check.summary
        # An Actions job shares its id with its check run.
        return self._job_log(int(number)) or check.summary

    def conversation(self, number: int) -> Conversation:
        return conversation.gather(
            reviews=self.items(f"/pulls/{number}/reviews", Review),
            in_threads=self._unresolved(number),
            remarks=self._remarks(number),
            trusts=self.trusts,
            writers_unknown=bool(self.fork),
        )

    def reply(self, number: int, to: Comment, body: str) -> None:
        path = f"/issues/{number}/comments"
        if to.thread:
            path = f"/pulls/{number}/comments/{to.thread}/replies"
        self.api.request("POST", self.path + path, {"body": conversation.marked(body)})

    def graphql(self, query: str, **variables: object) -> Any:
        """Returns the `repository` of a query that takes its `$owner` and `$name`."""
        variables |= {"owner": self.where.owner, "name": self.where.name}
        return self._graphql(query, variables)["repository"]

    @cached_property
    def _threads(self) -> dict[int, _Threads]:
        return {}

    @cached_property
    def _ci(self) -> Checks:
        return Checks(self.api, self.path)

    def _titled(self, title: str, draft: bool) -> dict[str, str | bool]:
        return {"title": title, "draft": draft}

    def _checks(self, commit: str) -> list[Check]:
        return self._ci.on(commit)

    def _unresolved(self, number: int) -> list[Comment]:
        in_threads = list(self.items(f"/pulls/{number}/comments", _ReviewComment))
        if not in_threads:
            return []
        known = self._threads.get(number)
        if not known or known.comments != in_threads or time.monotonic() >= known.good_until:
            good_until = time.monotonic() + THREADS_KEPT_SECONDS
            known = _Threads(in_threads, self._resolved_threads(number), good_until)
            self._threads[number] = known
        first_nodes = known.resolved
        resolved = {comment.id for comment in in_threads if comment.node_id in first_nodes}
        found = []
        for comment in in_threads:
            thread = comment.in_reply_to_id or comment.id
            if comment.user and thread not in resolved:
                found.append(
                    Comment(
                        id=f"comment-{comment.id}",
                        author=comment.user.login,
                        body=comment.body,
                        path=comment.path,
                        line=comment.line,
                        hunk=comment.diff_hunk,
                        thread=str(thread),
                    )
                )
        return found

    def _owner(self) -> str:
        """Returns the owner's present name. A remote works with an old one; a filter does not."""
        if self.fork:
            return self.fork.owner
        return self.api.get(self.path, _Repository).owner.login

    def _resolved_threads(self, number: int) -> set[str]:
        """Returns the node id of the first comment in each resolved thread."""
        found: set[str] = set()
        after = None
        for _ in range(MOST_PAGES):
            answer = self.graphql(_THREADS, number=number, after=after)
            threads = answer["pullRequest"]["reviewThreads"]
            for thread in threads["nodes"]:
                if thread["isResolved"]:
                    found.update(first["id"] for first in thread["comments"]["nodes"])
            if not threads["pageInfo"]["hasNextPage"]:
                break
            after = threads["pageInfo"]["endCursor"]
        return found

    def undraft(self, number: int) -> None:
        pull = self._pull(number)
        if pull.draft:
            self._graphql(_UNDRAFT, {"id": pull.node_id})

    def _graphql(self, query: str, variables: Mapping[str, object]) -> dict[str, Any]:
        reply = self.api.request("POST", "/graphql", {"query": query, "variables": variables})
        answer = reply.parse(_Answer)
        if answer.errors or not answer.data:
            raise self.api.refusal(reply)
        return answer.data

    def _convert(self, pull: Pull) -> PullRequest:
        return pull.pull_request(branch=pull.head.ref, head=pull.head.sha, mergeable=pull.mergeable)

    def _may_write(self, login: str) -> bool:
        path = f"{self.path}/collaborators/{quote(login, safe='')}/permission"
        # Only those who may write are told who else may, and a fork's owner usually may not.
        reply = self.api.request("GET", path, allow=(403, 404) if self.fork else (404,))
        return reply.status == 200 and reply.parse(rest.Permission).writes
