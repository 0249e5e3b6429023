"""The demo's forge."""

from dataclasses import dataclass

from qq.core.errors import QQError
from qq.core.git.repository import Repository
from qq.forges.base import Check, CiRules, Comment, Conversation, PullRequest, State


@dataclass
class ScriptedForge:
    """Holds one pull request over a real git remote. Its CI passes whatever it is given."""

    repo: Repository
    name: str = "scripted"
    branch: str | None = None
    body: str = ""

    def find(self, branch: str) -> PullRequest | None:
        return self.get(1) if branch == self.branch else None

    def get(self, number: int) -> PullRequest:
        branch = self.branch or ""
        head = self.repo.remote_tip(branch) or ""
        return PullRequest(number, f"scripted-forge/pull/{number}", "open", branch, head)

    def state(self, number: int) -> State:
        return "open"

    def open(
        self, branch: str, base: str, title: str, body: str, *, below: str = "", draft: bool = False
    ) -> PullRequest:
        self.branch = branch
        self.body = body
        return self.get(1)

    def route(self, number: int, labels: list[str], reviewers: list[str]) -> list[str]:
        return []

    def retarget(self, number: int, base: str) -> PullRequest:
        raise QQError("The demo's forge holds no stack.")

    def undraft(self, number: int) -> None:
        """It has no drafts."""

    def describe(self, number: int, body: str) -> None:
        self.body = body

    def checks(self, commit: str) -> list[Check]:
        return [Check("scripted-ci", "passed", commit)]

    def log(self, check: Check) -> str:
        return check.summary

    def may_push(self) -> bool:
        return True

    def ci_rules(self, base: str) -> CiRules:
        return CiRules()

    def conversation(self, number: int) -> Conversation:
        return Conversation()

    def reply(self, number: int, to: Comment, body: str) -> None:
        """Nobody comments here."""

    def merged(self) -> list[PullRequest]:
        return []
