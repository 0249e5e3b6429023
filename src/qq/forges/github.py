"""GitHub, and GitHub Enterprise."""

from collections import defaultdict
from itertools import chain
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct

from qq.core.http import MOST_PAGES, HttpError
from qq.forges import rest
from qq.forges.base import Check, Comment, PullRequest, State
from qq.forges.rest import Identified, Pull, User

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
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


class _Repository(Struct):
    owner: User


class _Issue(Struct):
    state: str
    pull_request: dict[str, Any] | None = None


class _Output(Struct):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class _Run(Struct, kw_only=True):
    id: int
    name: str | None = None
    status: str | None = None
    conclusion: str | None = None
    html_url: str | None = None

    def check(self, id: str, summary: str) -> Check:
        check = Check(
            name=self.name or "workflow",
            state="pending",
            id=id,
            url=self.html_url or "",
            summary=summary,
        )
        if self.status == "completed":
            check.state = "passed" if self.conclusion in rest.PASSING else "failed"
            check.summary = summary or f"It ended as {self.conclusion}."
        return check


class _CheckRun(_Run):
    output: _Output
    check_suite: Identified | None = None


class _WorkflowRun(_Run):
    workflow_id: int
    event: str
    check_suite_id: int | None = None
    run_attempt: int = 1


class _Page(Struct):
    check_runs: list[_CheckRun] = []
    workflow_runs: list[_WorkflowRun] = []
    statuses: list[rest.Status] = []


class _ReviewComment(Struct):
    id: int
    node_id: str
    body: str
    path: str
    user: User | None = None
    line: int | None = None
    in_reply_to_id: int | None = None


class _Answer(Struct):
    data: dict[str, Any] | None = None
    errors: list[msgspec.Raw] = []


class GitHub(rest.RestForge):
    name = "github"
    page_size = {"per_page": 100}
    latest_first = {"sort": "updated", "direction": "desc"}

    def find(self, branch: str) -> PullRequest | None:
        newest_first = self._list("/pulls", Pull, state="all", head=f"{self._owner()}:{branch}")
        own = [pull for pull in newest_first if pull.head.ref == branch and not pull.from_fork]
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

    def checks(self, commit: str) -> list[Check]:
        # Workflows first: one that ends between the two requests then still reads as pending.
        workflows = self._workflow_runs(commit)
        latest = {(run.workflow_id, run.event): run for run in workflows}.values()
        commit_path = f"/commits/{quote(commit, safe='')}"
        jobs_by_suite = self._jobs_by_suite(commit_path)
        for workflow in workflows:
            if workflow not in latest:
                jobs_by_suite.pop(workflow.check_suite_id, None)
        checks = list(chain.from_iterable(jobs_by_suite.values()))
        # A job that waits for another has no check run yet, nor has a workflow that cannot start.
        for workflow in latest:
            whole = workflow.check(f"workflow-{workflow.id}-{workflow.run_attempt}", "")
            job_states = {job.state for job in jobs_by_suite[workflow.check_suite_id]}
            if whole.state != "passed" and whole.state not in job_states:
                checks.append(whole)
        for page in self._pages(f"{commit_path}/status"):
            checks += map(rest.Status.check, page.statuses)
        return checks

    def log(self, check: Check) -> str:
        kind, _, number = check.id.partition("-")
        if kind != "run" or "/actions/runs/" not in check.url:
            return check.summary
        # An Actions job shares its id with its check run.
        return self._job_log(int(number)) or check.summary

    def comments(self, number: int) -> list[Comment]:
        in_threads = list(self._list(f"/pulls/{number}/comments", _ReviewComment))
        # REST's unchanged answers are free and GraphQL's are not, so it is asked only if need be.
        resolved = set()
        if in_threads:
            first_nodes = self._resolved_threads(number)
            resolved = {comment.id for comment in in_threads if comment.node_id in first_nodes}
        found = rest.change_requests(self._list(f"/pulls/{number}/reviews", rest.Review))
        for comment in in_threads:
            if comment.user and resolved.isdisjoint([comment.id, comment.in_reply_to_id]):
                found.append(
                    Comment(
                        id=f"comment-{comment.id}",
                        author=comment.user.login,
                        body=comment.body,
                        path=comment.path,
                        line=comment.line,
                    )
                )
        return self._by_writers(found)

    def _owner(self) -> str:
        """Returns the owner's present name. A remote works with an old one; a filter does not."""
        return self.api.get(self.path, _Repository).owner.login

    def _pages(self, path: str, **query: str) -> list[_Page]:
        return list(self.api.pages(self.path + path, _Page, **self.page_size, **query))

    def _jobs_by_suite(self, commit_path: str) -> defaultdict[int | None, list[Check]]:
        """Returns a commit's check runs by their suite's id, which is 0 for those with none."""
        suites: defaultdict[int | None, list[Check]] = defaultdict(list)
        for page in self._pages(f"{commit_path}/check-runs", filter="latest"):
            for run in page.check_runs:
                output = "\n".join(filter(None, msgspec.structs.astuple(run.output)))
                suite = run.check_suite.id if run.check_suite else 0
                suites[suite].append(run.check(f"run-{run.id}", output))
        return suites

    def _workflow_runs(self, commit: str) -> list[_WorkflowRun]:
        """Returns a commit's workflow runs, oldest first."""
        try:
            pages = self._pages("/actions/runs", head_sha=commit)
        except HttpError as error:
            if error.status == 404:  # a server without Actions
                return []
            raise
        runs = chain.from_iterable(page.workflow_runs for page in pages)
        return sorted(runs, key=lambda run: run.id)

    def _resolved_threads(self, number: int) -> set[str]:
        """Returns the node id of the first comment in each resolved thread."""
        variables = {"owner": self.where.owner, "name": self.where.name, "number": number}
        found: set[str] = set()
        for _ in range(MOST_PAGES):
            reply = self.api.request(
                "POST", "/graphql", {"query": _THREADS, "variables": variables}
            )
            answer = reply.parse(_Answer)
            if answer.errors or not answer.data:
                raise self.api.refusal(reply)
            threads = answer.data["repository"]["pullRequest"]["reviewThreads"]
            for thread in threads["nodes"]:
                if thread["isResolved"]:
                    found.update(first["id"] for first in thread["comments"]["nodes"])
            if not threads["pageInfo"]["hasNextPage"]:
                break
            variables["after"] = threads["pageInfo"]["endCursor"]
        return found

    def _convert(self, pull: Pull) -> PullRequest:
        return pull.pull_request(branch=pull.head.ref, head=pull.head.sha, mergeable=pull.mergeable)

    def _may_write(self, login: str) -> bool:
        path = f"{self.path}/collaborators/{quote(login, safe='')}/permission"
        reply = self.api.request("GET", path, allow=(404,))
        return reply.status == 200 and reply.parse(rest.Permission).writes
