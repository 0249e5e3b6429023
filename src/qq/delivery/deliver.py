"""A delivery, top to bottom: implement, check, review, open a pull request, wait for green.

Each step either passes, ends the delivery by raising, or returns feedback for the implementer,
and the steps start over. A step that the record shows done for this commit does nothing, so the
same loop also resumes a delivery that was killed.
"""

from contextlib import suppress
from threading import Thread

from qq.core import git
from qq.core.errors import Outcome, QQError
from qq.core.git import worktrees
from qq.core.text import count
from qq.delivery import orders
from qq.delivery.changes import Feedback
from qq.delivery.delivery import IMPLEMENTER, Delivery, flags_of, stopped_by
from qq.delivery.steps import ci, publish, review
from qq.dispatch import admission, prompts
from qq.dispatch.record import Run
from qq.observe.spans import now
from qq.tasks.backlog import branch as task_branch
from qq.verify import packages


def deliver(work: Delivery) -> None:
    """However it ends, the Change's record says the truth."""
    change, started = work.change, now()
    if change.outcome is Outcome.RUNNING:
        _record_killed_attempt(work)
    if change.out_of_attempts:  # the operator has asked for another round
        change.attempts, change.out_of_attempts = 1, False
    change.outcome, change.reason, change.ended = Outcome.RUNNING, "", None
    change.trace, change.flags = work.trace, flags_of(work.options)
    work.save()
    try:
        change.outcome, change.reason = Outcome.SUCCEEDED, _repeat_until_green(work)
    except QQError as error:
        change.outcome, change.reason = error.outcome, str(error)
    except OSError as error:
        change.outcome, change.reason = Outcome.FAILED, str(error)
    change.ended = now()
    work.save()
    ok = change.outcome is Outcome.SUCCEEDED
    work.record_span(work.trace, "invoke_workflow", started, ok, outcome=change.outcome.value)


def _record_killed_attempt(work: Delivery) -> None:
    """It could not write its own span. Its runs tell how long it lasted, at least."""
    if not (trace := work.change.trace):
        return
    found = filter(None, map(work.run, work.change.runs))
    if own := [run for run in found if run.progress.trace.parent_span_id == trace.span_id]:
        start = min(run.progress.resumed or run.progress.started for run in own)
        end = max(run.progress.ended or start for run in own)
        work.record_span(trace, "invoke_workflow", start, False, end, outcome=Outcome.FAILED.value)


def _repeat_until_green(work: Delivery) -> str:
    steps = (
        publish.take_in_pushes, _take_in_edits, _implement, review.review, publish.publish, ci.wait,
    )  # fmt: skip
    while not publish.is_merged(work):
        if feedback := next(filter(None, (step(work) for step in steps)), None):
            _send_back(work, feedback)
        elif publish.is_current(work):
            return _ready(work)
    if work.change.stage != "landed":
        work.change.stage = "merged"
    return "It has been merged."


def _take_in_edits(work: Delivery) -> None:
    """What the operator has changed in the Task reaches the branch and the implementer."""
    change, terms = work.change, orders.terms(work.task)
    if change.terms == terms:
        return
    run, before = work.run(change.implementer), work.head
    with worktrees.writer_lock(work.checkout):
        task_branch.carry(work.repo, work.checkout, work.task, edited=True)
    if run and change.terms:
        work.tell("the Task has been edited")
        news, pending = orders.task_edited(work.task), change.feedback
        if pending and pending.head == before:
            news.text, news.keys = f"{news.text}\n\n{pending.text}", pending.keys
        news.head, news.turn = work.head, run.progress.turns
        change.feedback = news
    change.terms, change.title = terms, work.task.title
    work.save()


def _implement(work: Delivery) -> Feedback | None:
    """One turn of the implementer. Its run also closes the Task, and then runs the checks."""
    change, head = work.change, work.head
    run, feedback = work.run(change.implementer), change.feedback
    if run and change.checked == head and not feedback:
        return None
    heard = bool(run and feedback and run.progress.turns > feedback.turn)
    if (
        run
        and run.progress.outcome is Outcome.BLOCKED
        and run.measured.head == head
        and (heard or not feedback)
    ):
        raise stopped_by(run)
    if feedback and feedback.head != head and not heard:
        feedback = None  # it was about a commit that someone has since built on
    work.enter(
        "implementing", f"implementing, attempt {change.attempts} of {work.settings.attempts}"
    )

    rehearsal = Thread(target=_rehearse, args=(work, head))

    def close_task(done: Run) -> None:
        rehearsal.join()
        task_branch.close(work.repo, work.checkout, work.task, orders.summary(done))

    options = work.run_options(
        attempts=1, floor=change.pushed, before_checks=close_task,
        last_chance=change.attempts >= work.settings.attempts,
    )  # fmt: skip
    if run:
        answered = heard and run.progress.envelope is not None
        message = feedback.text if feedback and not answered else None
        admitted = admission.resume_run(work.repo, run.run_id, message, options)
    else:
        order = orders.for_implementer(work.task, feedback)
        admitted = admission.start_run(IMPLEMENTER, order, options, work.checkout)

    def on_admission(run_id: str) -> None:
        change.implementer = run_id
        rehearsal.start()

    run = work.execute(admitted, on_admission)
    rejected = run.progress.outcome is Outcome.EXHAUSTED and run.measured.problems
    change.gate = run.measured.gate
    if not rejected and run.progress.outcome is not Outcome.SUCCEEDED:
        raise stopped_by(run)
    change.answered += feedback.keys if feedback else []
    change.feedback, change.reviews = None, {}
    if rejected:
        change.checked = None
        return Feedback(run.progress.reason, prompts.repair(run.measured.problems))
    change.checked = run.measured.head
    work.save()
    return None


def _rehearse(work: Delivery, head: str) -> None:
    """While the implementer works, gets the slow parts of what follows its turn out of the way."""
    import jsonschema  # noqa: F401
    import psutil  # noqa: F401

    with suppress(QQError, OSError, ImportError):  # the real step will report it
        git.load_gitpython()
        task_branch.rehearse_close(work.repo, head, work.task)


def _send_back(work: Delivery, feedback: Feedback) -> None:
    """One count of attempts covers repairs, review and CI together."""
    change, run = work.change, work.run(work.change.implementer)
    feedback.head, feedback.turn = work.head, run.progress.turns if run else 0
    change.feedback = feedback
    if change.attempts >= work.settings.attempts:
        change.out_of_attempts, tries = True, count(change.attempts, "attempt")
        raise QQError(f"Stopped after {tries}. {feedback.headline}", Outcome.EXHAUSTED)
    change.attempts += 1
    work.save()
    if not (run and run.measured.problems):  # a run announces its own
        work.tell(f"back to the implementer: {feedback.headline}")


def _ready(work: Delivery) -> str:
    change = work.change
    checked = (
        "checked" if change.gate == "green" else "unchecked (qq.yaml declares no check for it)"
    )
    change.stage = "ready"
    if not change.pull_request:
        primary, changed = work.repo.remote_git, work.repo.git.changed_files(change.base, work.head)
        dirty = set(primary.dirty_files()) if primary.tree else set()
        change.copies = [
            path for path in changed if path in dirty and packages.is_bookkeeping(path)
        ]
        return f"{change.branch} is reviewed and {checked}. There is no forge for a pull request."
    if change.described != (evidence := f"{change.checked} {change.ci} {change.runs[-1]}"):
        publish.describe(work)
        change.described = evidence
    state = "CI is green" if change.ci == "green" else "the repository has no CI"
    return f"The pull request is reviewed and {checked}, and {state}."
