"""What a delivery says to its implementer and its reviewers."""

import hashlib
import re

from msgspec.structs import replace

from qq.core.text import clip
from qq.delivery.change import Change
from qq.delivery.facts import Rewritten, SentBack
from qq.delivery.observed import Target
from qq.dispatch.problems import Problem
from qq.dispatch.record import Run
from qq.tasks import details
from qq.tasks.base import Task

LONGEST_DIFF = 200_000


def fenced(text: str) -> str:
    """Returns `text` in a Markdown fence that nothing in it can close."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}\n{text}\n{fence}"


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def task_text(task: Task, numbered: bool = False) -> str:
    lines = []
    for number, criterion in enumerate(task.criteria, 1):
        marker = f"{number}." if numbered else "-"
        lines.append(f"{marker} {criterion.text}")
    criteria = "\n".join(lines)
    sections = {"Acceptance criteria": criteria, "Plan": task.plan, "Notes": task.notes}
    sections |= details.sections(task)
    headed = [f"## {name}\n\n{text}" for name, text in sections.items() if text]
    return _paragraphs(task.description, *headed)


def for_implementer(task: Task) -> str:
    closing = "qq updates the Task's own file when you are done; leave it alone."
    return _paragraphs(f"{task.id}: {task.title}", task_text(task), closing)


def task_digest(task: Task) -> str:
    """Returns a digest of all that the implementer is told of a Task. Changes store it."""
    return hashlib.sha256(for_implementer(task).encode(errors="replace")).hexdigest()


def summary(run: Run) -> str:
    said = run.progress.envelope
    return clip(said.summary, 8000) if said else ""


def for_reviewer(task: Task, implemented: Run, *, span: str, diff: str, earlier: str) -> str:
    checks = implemented.measured.checks
    results = "\n".join(f"- `{result.title}`: exit {result.exit_code}" for result in checks)
    if len(diff) > LONGEST_DIFF:
        diff = f"{diff[:LONGEST_DIFF]}\n[Cut here. Read the rest with `git diff {span}`.]"
    parts = [
        f"Review {task.id}: {task.title}",
        task_text(task, numbered=True),
        f"## Checks that qq ran on this commit\n\n{results or 'None: it is unchecked.'}",
        f"## The change, {span}",
        "qq itself marked the Task's file done; that is not evidence.",
        fenced(diff),
    ]
    if earlier:
        answer = f"The implementer's unverified answer:\n\n{fenced(summary(implemented))}"
        parts += ["## Earlier blocking findings", earlier, answer]
    return _paragraphs(*parts)


def earlier_findings(change: Change) -> str:
    """Returns the blocking findings that were last sent back."""
    for sent in reversed(change.every(SentBack)):
        for problem in sent.problems:
            if problem.kind == "finding":
                return problem.evidence
    return ""


def task_edited(task: Task) -> Problem:
    return Problem("task_edited", "The operator has edited the Task.", for_implementer(task))


def merge_needed(headline: str, ref: str, tip: str) -> Problem:
    how = (
        f"Run `git merge {ref}`, resolve any conflict so that both sides keep their intent, "
        "and commit the merge. Do not rebase."
    )
    return Problem("merge_needed", headline, how, (f"merge {tip}",))


def red_when_merged(red: Problem, target: Target) -> Problem:
    """Adds to a red check that it was seen on the merge with a target that has moved."""
    headline = f"{red.headline} That is the branch merged with {target.name}, which has moved."
    how = f"Run `git merge {target.ref}` first, to see it. Do not rebase."
    return replace(red, headline=headline, evidence=_paragraphs(how, red.evidence))


def job_subject(commit: str, name: str) -> str:
    return f"ci {commit} {name}"


def rewriting_note(change: Change) -> str:
    """Returns what a repair message ends with once someone has rewritten history."""
    if not change.latest(Rewritten):
        return ""
    return (
        "\n\nA person has rewritten this branch's history, so commits and files of yours may be "
        "gone. That is deliberate: look at `git log`, and restore nothing."
    )
