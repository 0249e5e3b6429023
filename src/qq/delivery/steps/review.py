"""A fresh, read-only review of each checked commit. Several reviewers make one verdict."""

from qq.core.errors import Outcome
from qq.core.text import count, listing, one_line
from qq.delivery import orders
from qq.delivery.changes import Feedback
from qq.delivery.delivery import Delivery, reviewer_model, stopped_by
from qq.dispatch import admission
from qq.dispatch.envelope import Finding
from qq.dispatch.record import Run


def review(work: Delivery) -> Feedback | None:
    """Any reviewer's blocking finding blocks. None of them sees another's review."""
    found = findings([_review_by(work, role) for role in work.settings.reviewers])
    if not (blocking := [finding for finding in found if finding.severity == "blocking"]):
        return None
    work.change.earlier_findings = [finding.describe() for finding in blocking]
    titles = listing((one_line(finding.title) for finding in blocking), 3)
    headline = f"The review has {count(len(blocking), 'blocking finding')}: {titles}"
    return orders.sent_back(headline, work.change.earlier_findings)


def findings(reviews: list[Run]) -> list[Finding]:
    """Blocking ones first, with each that several reviewers made listed once."""
    found = (f for run in reviews if run.progress.envelope for f in run.progress.envelope.findings)
    unique: dict[object, Finding] = {}
    for finding in sorted(found, key=lambda finding: finding.severity != "blocking"):
        unique.setdefault((finding.title.casefold(), finding.file, finding.line), finding)
    return list(unique.values())


def _review_by(work: Delivery, role: str) -> Run:
    change = work.change
    run = work.run(change.reviews.get(role))
    if not run or run.progress.outcome not in (Outcome.SUCCEEDED, Outcome.BLOCKED):
        work.enter("reviewing", f"review by {role}")
        options = work.run_options(phase="review", model=reviewer_model(role, work.options.model))
        admitted = (
            admission.resume_run(work.repo, run.run_id, None, options)
            if run
            else admission.start_run(role, _order(work), options, work.checkout)
        )
        run = work.execute(admitted, lambda run_id: change.reviews.update({role: run_id}))
    if run.progress.outcome is not Outcome.SUCCEEDED:
        raise stopped_by(run)
    return run


def _order(work: Delivery) -> str:
    implemented = work.run(work.change.implementer)
    assert implemented
    fork = work.repo.fork_point(implemented.measured.head)
    diff = work.repo.git.patch(fork, implemented.measured.head, "--stat")
    shown = diff[: 4 * orders.LONGEST_DIFF + 4].decode(errors="replace")
    return orders.for_reviewer(work.task, implemented, fork, shown, work.change.earlier_findings)
