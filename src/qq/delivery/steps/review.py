"""A fresh, read-only review of the checked commit. No reviewer sees another's review."""

from qq.core import files
from qq.core.text import fenced
from qq.delivery import next_step, orders, requests
from qq.delivery.context import Delivery, stop_unless_it_can_go_on
from qq.delivery.facts import Reviewed, RunStarted
from qq.delivery.observed import Observed
from qq.delivery.opening import reviewer_model
from qq.delivery.steps.base import Review
from qq.dispatch import admission
from qq.dispatch.record import Run
from qq.dispatch.run import execute


def review(work: Delivery, observed: Observed, step: Review) -> None:
    implemented = next_step.implementer(work.change, observed)
    assert implemented and observed.head
    work.tell(f"review by {step.role}")
    options = work.run_options(phase="review", model=reviewer_model(step.role, work.options.model))
    if step.unfinished:
        admitted = admission.resume_run(work.repo, step.unfinished, None, options)
    else:
        order = _order(work, observed.head, implemented)
        order += requests.for_reviewer(work.change, fenced(orders.summary(implemented)))
        admitted = admission.start_run(step.role, order, options, work.checkout)
    work.take_slot()
    with admitted as job:
        if not step.unfinished:
            reviewed = Reviewed(
                commit=observed.head,
                task_digest=orders.task_digest(work.task),
                role=step.role,
                run_id=job.run.run_id,
                turn=implemented.progress.turns,
                tree=work.repo.git.resolve(f"{observed.head}^{{tree}}"),
            )
            work.record(RunStarted(job.run.run_id, writes=False), reviewed)
        execute(job, work.watch)
    stop_unless_it_can_go_on(job.run)


def _order(work: Delivery, head: str, implemented: Run) -> str:
    fork = work.repo.fork_point(head, work.change.branch)
    diff = work.repo.git.patch(fork, head, "--stat", leaving_out=work.task.path)
    # The default branch's, so that a change cannot instruct its own reviewer.
    guidelines = work.repo.git.file(work.repo.default_tip(), orders.REVIEW_FILE) or b""
    return orders.for_reviewer(
        work.task,
        implemented,
        span=f"{fork[:12]}..{head[:12]}",
        diff=diff[: 4 * orders.LONGEST_DIFF + 4].decode(errors="replace"),
        earlier=orders.earlier_findings(work.change),
        guidelines=files.decode_loosely(guidelines).strip(),
    )
