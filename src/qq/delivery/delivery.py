"""A delivery in progress: what its steps share, and how it is opened."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from msgspec.structs import astuple

from qq import forges
from qq.core import config
from qq.core.config import DeliverySettings
from qq.core.errors import Outcome, QQError
from qq.core.git import Git
from qq.core.git.repository import Repository
from qq.core.stop import Stop
from qq.core.text import parse_duration
from qq.delivery import changes, lifecycle
from qq.delivery.changes import Change, Flags, Stage
from qq.delivery.slots import Slot
from qq.dispatch import admission, recovery, roles
from qq.dispatch.admission import Job, Options
from qq.dispatch.budget import Budget
from qq.dispatch.journal import Watcher
from qq.dispatch.record import Run
from qq.dispatch.run import execute
from qq.forges.base import Forge
from qq.observe import store
from qq.observe.spans import Context, now
from qq.observe.usage import Usage
from qq.tasks.backlog import tasks
from qq.tasks.base import Task

IMPLEMENTER = "implementer"
Teller = Callable[[str, str], None]  # a Task's id, and a line of progress


@dataclass
class Delivery:
    repo: Repository
    task: Task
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
        self.teller(self.task.id, text)

    @property
    def head(self) -> str:
        return self.checkout.head()

    def save(self) -> None:
        changes.save(self.repo, self.change)

    def enter(self, stage: Stage, text: str) -> None:
        self.stop.check()
        self.change.stage = stage
        self.save()
        self.tell(text)

    def run(self, run_id: str | None) -> Run | None:
        """None also for a run whose record has been reaped."""
        if run_id and (self.repo.state.run(run_id).record).exists():
            return recovery.current(self.repo, run_id)
        return None

    def run_options(self, **changed: Any) -> Options:
        return replace(self.options, task=self.task.id, parent=self.trace, **changed)

    def execute(self, admitted: AbstractContextManager[Job], note: Callable[[str], None]) -> Run:
        """Runs a job. `note` writes its id into the Change before any model work is done."""
        self.slot.take(self.stop, lambda: self.tell("waiting for a job slot"))
        with admitted as job:
            note(job.run.run_id)
            if job.run.run_id not in self.change.runs:
                self.change.runs.append(job.run.run_id)
            self.save()
            run = execute(job, self.watch)
        spent = (found.progress.usage for found in map(self.run, self.change.runs) if found)
        self.change.usage = sum(spent, Usage())
        return run

    def record_span(
        self, context: Context, name: str, start: datetime, ok: bool,
        end: datetime | None = None, **more: Any,
    ) -> None:  # fmt: skip
        attributes = {"task.id": self.task.id, "branch": self.change.branch, **more}
        span = context.span(
            name, start, end or now(), phase="delivery", actor="qq", source="qq-deliver",
            status="ok" if ok else "error", attributes=attributes,
        )  # fmt: skip
        store.record(self.repo, span)


def stopped_by(run: Run) -> QQError:
    """How a delivery ends when one of its runs neither succeeded nor can simply be sent back."""
    reason = f"The {run.asked.role}: {run.progress.reason}"
    if run.progress.outcome is Outcome.BLOCKED:
        questions = " ".join(run.progress.envelope.open_questions) if run.progress.envelope else ""
        reason += f' {questions}\nAnswer with `qq runs resume {run.run_id} "ANSWER" --deliver`.'
    return QQError(reason, run.progress.outcome)


def preflight(repo: Repository, options: Options) -> DeliverySettings:
    """Makes the refusals that would otherwise come after a Task or branch was made."""
    settings = config.operator_config()
    config.gate(repo)
    parse_duration(settings.delivery.ci_grace)
    parse_duration(settings.delivery.ci_timeout)
    implementer = roles.load(IMPLEMENTER, settings)
    reviewers = [roles.load(name, settings) for name in settings.delivery.reviewers]
    if not implementer.writes or any(role.writes for role in reviewers):
        raise QQError("A delivery needs an implementer that writes, and read-only reviewers.")
    admission.connect(implementer, options)
    for role in reviewers:
        admission.connect(role, replace(options, model=reviewer_model(role.name, options.model)))
    return settings.delivery


def reviewer_model(name: str, asked: str | None) -> str | None:
    """`--model` leaves alone a reviewer that the operator has set apart from the implementer."""
    if not asked:
        return None
    settings = config.operator_config()
    implementer, role = roles.load(IMPLEMENTER, settings), roles.load(name, settings)
    panel = (roles.load(other, settings) for other in settings.delivery.reviewers)
    mixed = any(other.models != implementer.models for other in panel)
    return None if role.agent != implementer.agent or (role.models and mixed) else asked


def flags_of(options: Options) -> Flags:
    def tightest(kind: str) -> Any:
        caps = (getattr(budget, kind) for budget in options.budgets)
        return min((cap for cap in caps if cap is not None), default=None)

    return Flags(options.model, options.timeout, *map(tightest, ("usd", "tokens", "seconds")))


def repeating(change: Change, options: Options) -> Options:
    """As if the command that last delivered it were run again, but for what `options` set."""
    pairs = zip(astuple(flags_of(options)), astuple(change.flags), strict=True)
    model, timeout, *caps = (old if new is None else new for new, old in pairs)
    return Options(model, timeout=timeout, budgets=(Budget("delivery", *caps),))


def refuse_early(repo: Repository, options: Options) -> None:
    """For a command that would otherwise make a Task, or repeat one refusal for many."""
    preflight(repo, options)
    forges.connect(repo)


@contextmanager
def begin(
    repo: Repository,
    task_id: str,
    options: Options,
    tell: Teller,
    forge: Forge | None = None,
    slot: Slot | None = None,
) -> Iterator[Delivery]:
    """Locks a Task's Change, starting it from the freshly fetched default branch if need be."""
    repo.fetch(lifecycle.branch_prefix(task_id))
    settings, backlog = preflight(repo, options), tasks.load(repo)
    # Money stops runs only. Pushing what has been paid for, and waiting for its CI, are free.
    stop = Stop(also=[budget.check_time for budget in options.budgets])
    task, slot = backlog.get(task_id), slot or Slot()
    forge = forge or forges.connect(repo, stop, lambda text: tell(task.id, text))
    if lifecycle.branch_prefix(task.id) != lifecycle.branch_prefix(task_id):
        repo.fetch(lifecycle.branch_prefix(task.id))
    with changes.lock(repo, task.id), ExitStack() as held:
        held.callback(slot.release)
        change, checkout = lifecycle.start(repo, backlog, task, forge)
        trace = change.trace.sibling() if change.trace else options.context()
        yield Delivery(
            repo, task, change, checkout, forge, settings, options, trace, stop, tell, slot
        )
