"""A fresh, read-only review of the checked commit. No reviewer sees another's review."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

from qq import tasks
from qq.core import files
from qq.core.errors import Outcome, QQError
from qq.core.text import fenced
from qq.delivery import next_step, observer, orders, requests
from qq.delivery.context import Delivery, stop_unless_it_can_go_on
from qq.delivery.facts import Checked, Reviewed, RunStarted
from qq.delivery.observed import Observed
from qq.delivery.opening import reviewer_model
from qq.delivery.steps.base import Review
from qq.dispatch import admission
from qq.dispatch.admission import Job
from qq.dispatch.record import Run
from qq.dispatch.run import execute


def review(work: Delivery, observed: Observed, step: Review) -> None:
    with _admitted(work, observed, step) as job:
        execute(job, work.watch)
    stop_unless_it_can_go_on(job.run)


class BesideProof(ExitStack):
    """A review that starts while the proof runs. Leaving the block stops it."""

    def __init__(self, work: Delivery) -> None:
        super().__init__()
        self._work = work
        self._started: tuple[Job, Future[Run]] | None = None
        self._unwanted = threading.Event()

    def start(self, implementer: Job, green: Checked) -> None:
        """Starts the review that comes next if the proof finds no fault, and does not wait."""
        work = self._work
        implementer.journal.save()
        hoped = work.change.with_facts(green)
        observed = observer.observe(work.repo, hoped, has_forge=work.forge is not None)
        step = next_step.next_step(hoped, observed)
        if not isinstance(step, Review) or step.unfinished:
            return
        with suppress(QQError):  # a refusal is no fault of this run, and the next step meets it
            job = self.enter_context(_admitted(work, observed, step))
            job.follow_up = orders.proof_under_way(job.folder.late_proof)
            job.context.stop.also = [*job.context.stop.also, self._stop_if_unwanted]
            thread = self.enter_context(ThreadPoolExecutor(1))
            self.callback(self._unwanted.set)
            self._started = job, thread.submit(execute, job, work.watch)

    def finish(self, implemented: Run) -> None:
        """Gives the reviewer the proof, and waits for it, unless the proof has voided it."""
        proof = implemented.measured.proof
        if not self._started or not proof or next_step.redefinitions_digest(implemented):
            return
        job, running = self._started
        files.write_atomic(job.folder.late_proof, orders.proof_text(implemented))
        stop_unless_it_can_go_on(running.result())

    def _stop_if_unwanted(self) -> None:
        if self._unwanted.is_set():
            raise QQError("The proof beside it has found more to judge.", Outcome.CANCELED)


@contextmanager
def _admitted(work: Delivery, observed: Observed, step: Review) -> Iterator[Job]:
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
        if step.unfinished:  # it may have begun beside a proof
            files.write_atomic(job.folder.late_proof, orders.proof_text(implemented))
        else:
            reviewed = Reviewed(
                commit=observed.head,
                task_digest=orders.task_digest(work.task),
                role=step.role,
                run_id=job.run.run_id,
                turn=implemented.progress.turns,
                tree=work.repo.git.resolve(f"{observed.head}^{{tree}}"),
                redefined=next_step.redefinitions_digest(implemented),
            )
            work.record(RunStarted(job.run.run_id, writes=False), reviewed)
        yield job


def _order(work: Delivery, head: str, implemented: Run) -> str:
    fork = work.repo.fork_point(head, work.change.branch)
    closed = [work.task, tasks.source(work.repo).goal_finished_by(work.task)]
    by_qq = [task.path for task in closed if task and task.path]
    diff = work.repo.git.patch(fork, head, "--stat", leaving_out=by_qq)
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
