"""A delivery in progress: what its steps share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from qq.core.config import DeliverySettings
from qq.core.errors import Outcome, QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.stop import Stop
from qq.delivery import changes, merge_state, observer, stacks
from qq.delivery.change import Change
from qq.delivery.facts import AnyFact, Pushed, TargetSeen
from qq.delivery.observed import Observed
from qq.delivery.slots import Slot
from qq.dispatch.admission import Options
from qq.dispatch.journal import Watcher
from qq.dispatch.record import Run
from qq.forges import transport
from qq.forges.base import Forge
from qq.observe import store
from qq.observe.spans import Context, now
from qq.tasks.base import Task

Teller = Callable[[str, str], None]  # a Task's id, and a line of progress


@dataclass
class Delivery:
    repo: Repository
    task: Task  # as last read
    change: Change
    checkout: Git
    forge: Forge | None
    settings: DeliverySettings
    options: Options  # for each of its runs
    trace: Context
    stop: Stop
    teller: Teller
    slot: Slot
    watch: Watcher | None = None

    def tell(self, text: str) -> None:
        self.teller(self.change.task, text)

    def record(self, *facts: AnyFact) -> None:
        self.change = changes.record(self.repo, self.change, *facts)

    def fetch(self) -> None:
        """Brings what qq knows of the remote and the pull request up to date."""
        transport.fetch(self.repo, self.change.branch)
        self.ask_forge()

    def ask_forge(self) -> None:
        stacks.ask_about(self.repo, list(self.change.stacked_on), self.forge)
        if self.change.pull_request or self.repo.remote_tip(self.change.branch):
            self.change = merge_state.refreshed(self.repo, self.change, self.forge)

    def observe(self) -> Observed:
        """Looks at local state, and records the tips that a later rewriting will be told from."""
        observed = observer.observe(self.repo, self.change, has_forge=self.forge is not None)
        self.task = observed.task or self.task
        if observed.merge:
            return observed
        if not (self.change.stacked_on or TargetSeen(observed.target.tip) in self.change.facts):
            self.record(TargetSeen(observed.target.tip))
        remote = observed.remote
        shared = remote.tip if remote and remote.relation in ("same", "behind") else None
        if shared and Pushed(shared) != self.change.latest(Pushed):
            self.record(Pushed(shared))
        return observed

    def run_options(self, **changed: Any) -> Options:
        return replace(self.options, task=self.change.task, parent=self.trace, **changed)

    def take_slot(self) -> None:
        self.slot.take(self.stop, lambda: self.tell("waiting for a job slot"))

    def record_span(
        self,
        context: Context,
        name: str,
        *,
        start: datetime,
        ok: bool,
        end: datetime | None = None,
        **more: Any,
    ) -> None:
        span = context.span(
            name,
            start,
            end or now(),
            phase="delivery",
            actor="qq",
            source="qq-deliver",
            status="ok" if ok else "error",
            attributes={"task.id": self.change.task, "branch": self.change.branch, **more},
        )
        store.record(self.repo, span)


def stop_unless_it_can_go_on(run: Run) -> None:
    """Ends the delivery with a run that neither finished nor asked a question."""
    if run.progress.outcome not in (Outcome.SUCCEEDED, Outcome.BLOCKED):
        raise QQError(f"The {run.asked.role}: {run.progress.reason}", run.progress.outcome)
