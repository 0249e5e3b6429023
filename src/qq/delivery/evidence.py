"""The pull request's body: what qq measured, apart from what the agents say."""

from collections.abc import Iterable

from qq import tasks
from qq.core.config import GATE_FILE
from qq.core.text import count, format_duration, listing
from qq.delivery import attention, next_step, status
from qq.delivery.change import Change
from qq.delivery.context import Delivery
from qq.delivery.observed import Observed
from qq.delivery.prose import inert, inline, rendered
from qq.dispatch.record import Run
from qq.observe.spans import now
from qq.tasks.base import Task

_LONGEST_BODY = 60_000  # GitHub takes 65,536 characters


def body(work: Delivery, observed: Observed) -> str:
    change = work.change
    implemented = next_step.implementer(change, observed)
    assert implemented and implemented.progress.envelope
    said = implemented.progress.envelope
    reviews = list(next_step.reviews(change, observed).values())
    proof = implemented.measured.proof
    sections = {
        "Look closely": _bullets(map(inline, attention.of_change(change, observed))),
        "Proof": inline(proof.summary()) if proof else "",
        "Checks that qq ran": f"{_checks(implemented, observed)}\n\n{_ci(change, observed)}",
        "What the Task asks": rendered(work.task.description, 4000),
        "Acceptance criteria": _criteria(work.task, reviews),
        "What the implementer says": rendered(said.summary),
        "Review": _review(reviews),
        "Decisions you might contest": _bullets(map(inline, said.contestable_decisions)),
    }
    parts = [f"## {title}\n\n{text}" for title, text in sections.items() if text]
    lead = f"Delivers {inert(change.task)}: {inline(work.task.title)}"
    if closing := tasks.source(work.repo).closing_words(work.task):
        lead += f"\n\n{closing}"
    if change.stacked_on:
        parents = inert(listing(change.stacked_on))
        lead += f"\n\n**Stacked on {parents}.** It stays a draft until that work is merged."
    took = format_duration((now() - change.started).total_seconds())
    tries = count(max(1, change.attempts), "attempt")
    footer = (
        f"qq: {took}, {tries}, {status.usage(change, observed)}, "
        f"{inert(implemented.asked.model)}. Trace `{work.trace.trace_id}`."
    )
    return "\n\n".join([lead, "\n\n".join(parts)[:_LONGEST_BODY], "---", footer])


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _criteria(task: Task, reviews: list[Run]) -> str:
    judged = attention.judgements(reviews)
    lines = []
    for number, criterion in enumerate(task.criteria, 1):
        evidence = "**no evidence**"
        if number in judged:
            evidence = f"the reviewer's evidence: {inline(judged[number].evidence)}"
        lines.append(f"{number}. {inline(criterion.text)} ({evidence})")
    return "\n".join(lines)


def _checks(run: Run, observed: Observed) -> str:
    head = run.measured.head
    if not run.measured.checks:
        return f"**unchecked**: {GATE_FILE} declares no check for this change ({head})."
    rows = ["| Command | Kind | Result | Time |", "|---|---|---|---|"]
    for result in run.measured.checks:
        took = format_duration((result.ended - result.started).total_seconds())
        verdict = "passed" if result.passed else "failed"
        rows.append(f"| {inert(result.title)} | {result.kind} | {verdict} | {took} |")
    what = head
    if run.measured.checks[0].commit != head:
        what += f", merged with {inert(observed.target.name)}"
    return f"On a fresh checkout of {what}:\n\n" + "\n".join(rows)


def _ci(change: Change, observed: Observed) -> str:
    ci = next_step.ci_on_head(change, observed)
    if ci and ci.verdict == "green":
        names = listing((check.name for check in ci.checks if check.state == "passed"), 30)
        return f"CI is green on this commit: {inert(names)}."
    if ci and ci.verdict == "none":
        return f"This commit is neither green nor red: {inert(next_step.why_no_ci(change, ci))}."
    return "CI is not green yet."


def _review(reviews: list[Run]) -> str:
    parts = []
    for run in reviews:
        if said := run.progress.envelope:
            who = f"{inert(run.asked.role)} ({inert(run.asked.model)})"
            parts.append(f"**No blocking findings** from {who}: {inline(said.summary, 4000)}")
    return "\n\n".join(parts)
