"""A Change: one Task's branch and worktree, and the facts that qq has gathered about them."""

from datetime import datetime
from typing import ClassVar, TypeVar

from msgspec.structs import replace

from qq.core import files
from qq.core.errors import Outcome
from qq.delivery.facts import (
    AnyFact,
    Began,
    Checked,
    Ended,
    Fact,
    NewRound,
    PullSeen,
    Restacked,
    RunStarted,
    SentBack,
    Stacked,
)
from qq.forges.base import PullRequest
from qq.observe.spans import Context

F = TypeVar("F", bound=Fact)


class Change(files.Record, kw_only=True):
    """Never edited: `with_facts` makes the next one."""

    FORMAT: ClassVar[int] = 2
    version: int = 2

    task: str
    title: str
    branch: str
    worktree: str
    base: str  # where its target stood at the start
    started: datetime
    facts: tuple[AnyFact, ...] = ()  # oldest first

    def with_facts(self, *facts: AnyFact) -> "Change":
        replaced = {(type(fact), fact.key()) for fact in facts}
        kept = [fact for fact in self.facts if (type(fact), fact.key()) not in replaced]
        return replace(self, facts=(*kept, *facts))

    def without(self, kind: type[Fact]) -> "Change":
        return replace(self, facts=tuple(fact for fact in self.facts if not isinstance(fact, kind)))

    def every(self, kind: type[F]) -> list[F]:
        return [fact for fact in self.facts if isinstance(fact, kind)]

    def latest(self, kind: type[F], since: tuple[type[Fact], ...] = ()) -> F | None:
        """Returns the newest fact of a kind, unless one of the kinds in `since` is newer still."""
        for fact in reversed(self.facts):
            if isinstance(fact, kind):
                return fact
            if isinstance(fact, since):
                break
        return None

    def checks_of(self, commit: str | None) -> Checked | None:
        return next((fact for fact in self.every(Checked) if fact.commit == commit), None)

    @property
    def accepted_commit(self) -> str | None:
        """The commit that was checked last, if nothing was wrong with it."""
        checked = self.latest(Checked)
        return checked.commit if checked and not checked.problems else None

    @property
    def runs(self) -> list[str]:
        return [fact.run_id for fact in self.every(RunStarted)]

    @property
    def implementer(self) -> str | None:
        """The run whose session gets every repair."""
        writers = [fact.run_id for fact in self.every(RunStarted) if fact.writes]
        return writers[-1] if writers else None

    @property
    def pull_request(self) -> PullRequest | None:
        """One that went into a parent's branch is void, once that is no longer the target."""
        seen = self.latest(PullSeen)
        if self.went_into_parent and not self.stacked_on:
            return None
        return seen.pull if seen else None

    @property
    def stack(self) -> Stacked | None:
        """None unless it was started on other Changes."""
        return self.latest(Stacked)

    @property
    def stacked_on(self) -> tuple[str, ...]:
        """The parents that were unmerged when it last followed them."""
        parents = self.stack.parents if self.stack else ()
        return tuple(parent.task for parent in parents if not parent.merged)

    def was_stacked_on(self, branch: str) -> bool:
        return any(stack.target == branch for stack in self.every(Stacked))

    @property
    def went_into_parent(self) -> bool:
        """Whether its pull request was merged, but into a parent's branch."""
        seen = self.latest(PullSeen)
        return bool(seen and seen.pull.state == "merged" and self.was_stacked_on(seen.pull.base))

    def same_work_as(self, commit: str | None) -> list[str]:
        """Returns `commit`, and then each earlier one that differs only in its base."""
        before = {fact.new: fact.old for fact in self.every(Restacked)}
        found = []
        while commit:
            found.append(commit)
            commit = before.get(commit)
        return found

    @property
    def where(self) -> str:
        """Its pull request's address, or else its branch."""
        return self.pull_request.url if self.pull_request else self.branch

    @property
    def trace(self) -> Context | None:
        began = self.latest(Began)
        return began.trace if began else None

    @property
    def ending(self) -> Ended | None:
        """How the latest delivery ended. None if it is running or was killed, or there was none."""
        return self.latest(Ended, since=(Began,))

    @property
    def has_succeeded(self) -> bool:
        """Whether its latest delivery did."""
        return self.ending is not None and self.ending.outcome is Outcome.SUCCEEDED

    @property
    def is_mid_delivery(self) -> bool:
        return self.latest(Began, since=(Ended,)) is not None

    @property
    def attempts(self) -> int:
        """How many tries the implementer has had in this round."""
        tries = 1
        for fact in self.facts:
            if isinstance(fact, NewRound):
                tries = 0
            elif isinstance(fact, SentBack) and fact.counts:
                tries += 1
        return tries
