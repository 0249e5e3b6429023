"""A delivery, top to bottom: look, ask `next_step`, take that step, and look again.

Each step records what it has done as facts, so the same loop also resumes a delivery that was
killed, and notices whatever has changed since the last one.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from qq.core.errors import Outcome, QQError, outcome_of
from qq.core.text import count
from qq.delivery import next_step, notices, observer, opening, setups, status
from qq.delivery.context import Delivery
from qq.delivery.facts import AnyFact, Began, Ended, NewRound, SentBack
from qq.delivery.observed import Observed
from qq.delivery.status import Status
from qq.delivery.steps import base as steps
from qq.delivery.steps import ci, history, implement, publish, question, restack, review
from qq.delivery.steps.base import Step
from qq.dispatch import repair
from qq.dispatch.problems import Problem, headlines
from qq.dispatch.run import why_rejected
from qq.observe.spans import now

# Of one kind of step, with no repair in between. Only others' pushes can cause that many.
MOST_REPEATS = 20


def deliver(work: Delivery) -> Status:
    """Takes a Change as far as it can go, and returns where it then stands."""
    started = now()
    loop = _Loop(work, work.observe())
    for run in loop.observed.runs.values():
        if run.progress.outcome is Outcome.RUNNING:
            raise QQError(f"Run {run.run_id} is still running.")
    _record_beginning(work)
    left: list[Problem] = []
    try:
        work.ask_forge()
        left = repair.until_accepted(loop, work.settings.attempts)
        if isinstance(loop.step, steps.Answer):
            question.post(work, loop.observed.runs[loop.step.run_id])
        outcome, reason = loop.ending(left)
    except (QQError, OSError) as error:
        outcome = outcome_of(error)
        reason = str(error)
        with suppress(QQError, OSError):
            loop.observed = work.observe()
    ended = Ended(
        time=now(),
        outcome=outcome,
        reason=reason,
        inputs=status.inputs(work.change, loop.observed),
        usage=status.usage(work.change, loop.observed),
        out_of_attempts=bool(left),
        runs=setups.summarize_runs(work.change, loop.observed.runs),
    )
    work.record(ended)
    found = status.status(work.change, observer.at_rest(loop.observed))
    if found.outcome is Outcome.RUNNING:  # a full disk can keep a run's ending from its record
        again = f"qq deliver {found.task}"
        found = replace(found, outcome=outcome, reason=reason, next=again, active_run=None)
    ok = found.outcome is Outcome.SUCCEEDED
    work.record_span(
        work.trace, "invoke_workflow", start=started, ok=ok, outcome=found.outcome.value
    )
    with suppress(OSError):
        notices.of_ending(work, found)
    return found


@dataclass
class _Loop:
    """A delivery, as the repair loop sees it. One count of attempts covers every problem."""

    work: Delivery
    observed: Observed
    step: Step = field(init=False)

    @property
    def attempts(self) -> int:
        return self.work.change.attempts

    def advance(self) -> list[Problem]:
        taken: Counter[type[Step]] = Counter()
        while True:
            self.observed = self.work.observe()
            self.step = next_step.next_step(self.work.change, self.observed)
            if isinstance(self.step, steps.Repair):
                return list(self.step.problems)
            if isinstance(self.step, steps.Done | steps.NeedsOperator):
                return []
            self.work.stop.check()
            taken[type(self.step)] += 1
            if taken[type(self.step)] > MOST_REPEATS + len(self.observed.reviewers):
                raise QQError(f"It keeps changing under qq. {self.step.why}", Outcome.PAUSED)
            _take(self.work, self.step, self.observed)

    def send_back(self, problems: list[Problem]) -> None:
        run = next_step.implementer(self.work.change, self.observed)
        assert run and self.observed.head
        sent = SentBack(self.observed.head, run.run_id, run.progress.turns, tuple(problems))
        self.work.record(sent)
        if not run.measured.problems:  # a run announces its own
            self.work.tell(f"back to the implementer: {headlines(problems)}")

    def ending(self, left: list[Problem]) -> tuple[Outcome, str]:
        if isinstance(self.step, steps.NeedsOperator):
            return Outcome.BLOCKED, self.step.why
        if not left:
            return Outcome.SUCCEEDED, self.step.why
        run = next_step.implementer(self.work.change, self.observed)
        own = run and run.measured.problems
        why = f"Not accepted. {why_rejected(run)}" if run and own else self.step.why
        return Outcome.EXHAUSTED, f"Stopped after {count(self.attempts, 'attempt')}. {why}"


def _take(work: Delivery, step: Step, observed: Observed) -> None:
    match step:
        case steps.TakeRemote():
            history.take_remote(work, observed)
        case steps.LeavePurged():
            history.leave_purged(work, observed)
        case steps.CarryTask():
            implement.carry_task(work, observed)
        case steps.Implement():
            implement.implement(work, observed, step.problems)
        case steps.FollowParents():
            restack.follow_parents(work, observed)
        case steps.TakeBase():
            restack.take_base(work, observed)
        case steps.Retarget():
            restack.retarget(work, observed)
        case steps.Undraft():
            restack.undraft(work)
        case steps.Check():
            implement.check_again(work, observed, step.why)
        case steps.Review():
            review.review(work, observed, step)
        case steps.Publish():
            publish.publish(work, observed)
        case steps.AwaitCi():
            ci.wait(work, observed)
        case steps.Describe():
            publish.describe(work, observed)


def _record_beginning(work: Delivery) -> None:
    if work.change.is_mid_delivery:
        _record_killed_delivery(work)
    began = Began(work.trace, opening.flags_of(work.options), forge=work.forge is not None)
    facts: list[AnyFact] = [began]
    ended = work.change.ending
    if ended and ended.out_of_attempts:
        facts.append(NewRound())
    work.record(*facts)


def _record_killed_delivery(work: Delivery) -> None:
    """Writes the span that it could not. Its runs tell how long it lasted, at least."""
    trace = work.change.trace
    assert trace
    found = [run.progress for run in observer.runs_of(work.repo, work.change).values()]
    own = [progress for progress in found if progress.trace.parent_span_id == trace.span_id]
    if not own:
        return
    start = min(progress.resumed or progress.started for progress in own)
    end = max(progress.ended or start for progress in own)
    failed = Outcome.FAILED.value
    work.record_span(trace, "invoke_workflow", start=start, ok=False, end=end, outcome=failed)
