"""What a person should know before merging a Change, as sentences. It is pure.

The implementer's run gives the first of them, in `dispatch/attention.py`.
"""

from qq.core.text import listing
from qq.delivery import next_step, requests
from qq.delivery.change import Change
from qq.delivery.facts import Reviewed
from qq.delivery.observed import Observed
from qq.dispatch import attention
from qq.dispatch.envelope import Finding, Judgement
from qq.dispatch.record import Run


def of_change(change: Change, observed: Observed) -> list[str]:
    implemented = next_step.implementer(change, observed)
    reviews = list(next_step.reviews(change, observed).values())
    found = attention.of_run(implemented) if implemented else []
    if observed.task and observed.task.done:
        found.append("Someone has closed the Task meanwhile, so this work may not be wanted.")
    for finding in _dropped_findings(change, observed, reviews):
        lead = "A blocking finding was dropped with no change to the code"
        found.append(attention.quoting(lead, finding.statement(" - ")))
    for finding in next_step.findings(reviews):
        lead = "The review blocks" if finding.severity == "blocking" else "The review advises"
        found.append(attention.quoting(lead, finding.statement(" - ")))
    for review in reviews:
        found += attention.doubts(review)
    found += _criteria_without_evidence(observed, reviews)
    if observed.remote:
        found += requests.not_read(change)
    return list(dict.fromkeys(found))


def judgements(reviews: list[Run]) -> dict[int, Judgement]:
    """Returns, by a criterion's number, the first judgement of it that gives evidence."""
    found: dict[int, Judgement] = {}
    for review in reviews:
        said = review.progress.envelope
        for judgement in said.criteria if said else []:
            if judgement.evidence.strip():
                found.setdefault(judgement.number, judgement)
    return found


def _criteria_without_evidence(observed: Observed, reviews: list[Run]) -> list[str]:
    if not (observed.task and any(review.claims_complete for review in reviews)):
        return []
    judged = judgements(reviews)
    numbers = range(1, len(observed.task.criteria) + 1)
    missing = [str(number) for number in numbers if number not in judged]
    if not missing:
        return []
    noun = "criterion" if len(missing) == 1 else "criteria"
    return [f"The review gives no evidence for acceptance {noun} {listing(missing, 20)}."]


def _dropped_findings(change: Change, observed: Observed, reviews: list[Run]) -> list[Finding]:
    """Returns what blocked an earlier review of the very code that `reviews` do not block."""
    if next_step.blocking(reviews):
        return []
    current = {review.run_id for review in reviews if review.claims_complete}
    facts = change.every(Reviewed)
    approved = {fact.subject for fact in facts if fact.run_id in current}
    earlier = []
    for fact in facts:
        if fact.subject in approved and fact.run_id in observed.runs:
            earlier.append(observed.runs[fact.run_id])
    return next_step.blocking(earlier)
