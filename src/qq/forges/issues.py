"""A repository's issues, on GitHub or Gitea."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from qq.core.git.repository import Repository
from qq.core.http import MOST_PAGES, if_available
from qq.forges import connect, conversation
from qq.forges.conversation import Remark, User
from qq.forges.gitea import Gitea
from qq.forges.github import GitHub

F = TypeVar("F", GitHub, Gitea)
_EDITS = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    issue(number: $number) {
      userContentEdits(first: 100, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes { editedAt editor { login } }
      }
    }
  }
}"""


class Label(Struct):
    name: str


class Milestone(Struct):
    title: str


class Issue(Struct):
    number: int
    title: str
    state: str
    html_url: str
    updated_at: str
    body: str | None = None
    user: User | None = None
    labels: list[Label] = []
    assignees: list[User] | None = None
    milestone: Milestone | None = None
    pull_request: dict[str, Any] | None = None
    # These counts save asking for a list that is empty.
    comments: int | None = None
    sub_issues_summary: dict[str, int] = {}
    issue_dependencies_summary: dict[str, int] = {}


class Labelling(Struct):
    label: str
    by: str
    at: datetime


class _Event(Struct):
    """An entry of an issue's history. Each forge has its own names."""

    created_at: datetime
    label: Label | None = None
    event: str = ""  # GitHub's
    actor: User | None = None
    type: str = ""  # Gitea's
    user: User | None = None
    body: str = ""


_EVENTS: Any = list[_Event] | None


@dataclass
class _Issues(ABC, Generic[F]):
    forge: F

    @abstractmethod
    def prerequisites(self, issue: Issue) -> list[Issue]:
        """Returns the issues that the forge records as blocking this one, or as its parts."""

    @abstractmethod
    def labellings(self, number: int) -> list[Labelling]: ...

    @abstractmethod
    def strangers_edited_since(self, issue: Issue, time: datetime) -> bool:
        """Whether someone without write access may have changed its title or text."""

    def get(self, number: int) -> Issue | None:
        reply = self.forge.api.request(
            "GET", f"{self.forge.path}/issues/{number}", allow=(404, 410)
        )
        return reply.parse(Issue) if reply.status == 200 else None

    def labelled(self, labels: list[str]) -> list[Issue]:
        """Returns the open issues that have every one of `labels`, oldest first."""
        wanted = set(map(str.casefold, labels))
        found = []
        for issue in self.forge.items("/issues", Issue, state="open", labels=",".join(labels)):
            # Gitea passes over a label that does not exist, and both list pull requests too.
            has_labels = wanted <= {label.name.casefold() for label in issue.labels}
            if has_labels and not issue.pull_request:
                found.append(issue)
        return sorted(found, key=lambda issue: issue.number)

    def remarks(self, issue: Issue) -> list[Remark]:
        """Returns the comments by trusted people, and qq's own."""
        if issue.comments == 0:
            return []
        trusts = cache(self.forge.trusts)
        found = []
        for remark in self.forge.items(f"/issues/{issue.number}/comments", Remark):
            login = remark.user.login if remark.user else ""
            if login and trusts(login):
                found.append(remark)
            elif login.endswith("[bot]") and conversation.is_own(remark.body):
                # With an app's token qq is no writer. That it asked counts; its words do not.
                found.append(replace(remark, body=conversation.marked("(a question)")))
        return found

    def post(self, number: int, body: str) -> None:
        path = f"{self.forge.path}/issues/{number}/comments"
        self.forge.api.request("POST", path, {"body": conversation.marked(body)})

    def _related(self, number: int, relation: str) -> list[Issue]:
        path = f"/issues/{number}/{relation}"
        return if_available(lambda: list(self.forge.items(path, Issue))) or []


class GitHubIssues(_Issues[GitHub]):
    def prerequisites(self, issue: Issue) -> list[Issue]:
        found = []
        if issue.issue_dependencies_summary.get("total_blocked_by") != 0:
            found += self._related(issue.number, "dependencies/blocked_by")
        if issue.sub_issues_summary.get("total") != 0:
            found += self._related(issue.number, "sub_issues")
        return found

    def labellings(self, number: int) -> list[Labelling]:
        found = []
        for event in self.forge.items(f"/issues/{number}/events", _Event):
            if event.event == "labeled" and event.label and event.actor:
                found.append(Labelling(event.label.name, event.actor.login, event.created_at))
        return found

    def strangers_edited_since(self, issue: Issue, time: datetime) -> bool:
        edits = []
        for event in self.forge.items(f"/issues/{issue.number}/events", _Event):
            if event.event == "renamed":
                edits.append((event.created_at, event.actor.login if event.actor else None))
        after = None
        for _ in range(MOST_PAGES):
            answer = self.forge.graphql(_EDITS, number=issue.number, after=after)
            history = answer["issue"]["userContentEdits"]
            if not history or None in history["nodes"]:
                break
            for edit in history["nodes"]:
                editor = edit["editor"]["login"] if edit["editor"] else None
                edits.append((datetime.fromisoformat(edit["editedAt"]), editor))
            if not history["pageInfo"]["hasNextPage"]:
                editors = {by for at, by in edits if at >= time}
                return not all(by and self.forge.trusts(by) for by in editors)
            after = history["pageInfo"]["endCursor"]
        return True  # part of the history is unseen


class GiteaIssues(_Issues[Gitea]):
    def prerequisites(self, issue: Issue) -> list[Issue]:
        return self._related(issue.number, "dependencies")

    def labellings(self, number: int) -> list[Labelling]:
        found = []
        path = f"{self.forge.path}/issues/{number}/timeline"
        for page in range(1, MOST_PAGES):  # the list has no Link
            events: list[_Event] | None = self.forge.api.get(path, _EVENTS, page=page, limit=50)
            if not events:
                break
            for event in events:
                added = event.type == "label" and event.body == "1"
                if added and event.label and event.user:
                    found.append(Labelling(event.label.name, event.user.login, event.created_at))
        return found

    def strangers_edited_since(self, issue: Issue, time: datetime) -> bool:
        # Its API has no history of edits, so any later activity may have been one.
        return datetime.fromisoformat(issue.updated_at) > time


Issues = GitHubIssues | GiteaIssues


@cache  # one client for a process, since asking again what it has asked before costs no quota
def of(repo: Repository) -> Issues | None:
    forge = connect(repo)
    if isinstance(forge, GitHub):
        return GitHubIssues(forge)
    if isinstance(forge, Gitea):
        return GiteaIssues(forge)
    return None
