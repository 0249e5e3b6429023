"""What a delivery says to its implementer and its reviewers."""

import hashlib
import os
from pathlib import Path

from msgspec.structs import replace

from qq.core.text import clip, fenced
from qq.delivery.change import Change
from qq.delivery.facts import Rewritten, SentBack
from qq.delivery.observed import Target
from qq.dispatch import attention
from qq.dispatch.problems import Problem
from qq.dispatch.record import Run
from qq.tasks import details
from qq.tasks.base import Task
from qq.verify.results import Result

LONGEST_DIFF = 200_000
LONGEST_SECTION = 20_000
REVIEW_FILE = "REVIEW.md"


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


def for_reviewer(
    task: Task, implemented: Run, *, span: str, diff: str, earlier: str, guidelines: str
) -> str:
    if len(diff) > LONGEST_DIFF:
        diff = f"{diff[:LONGEST_DIFF]}\n[Cut here. Read the rest with `git diff {span}`.]"
    said = implemented.progress.envelope
    risks = "\n".join(f"- {risk}" for risk in said.unresolved_risks) if said else ""
    sections = {
        "What the operator has said since": "\n\n".join(implemented.progress.follow_ups),
        f"The repository's {REVIEW_FILE}": clip(guidelines, LONGEST_SECTION),
        "Checks that qq ran on this commit": _checks(implemented.measured.checks),
        "Proof": proof_text(implemented),
        "Risks that the implementer names": risks and fenced(clip(risks, LONGEST_SECTION)),
        f"The change, {span}": fenced(diff),
    }
    if earlier:
        answer = f"The implementer's unverified answer:\n\n{fenced(summary(implemented))}"
        sections["Earlier findings"] = _paragraphs(earlier, answer)
    headed = [f"## {name}\n\n{text}" for name, text in sections.items() if text]
    return _paragraphs(f"Review {task.id}: {task.title}", task_text(task, numbered=True), *headed)


def _checks(results: list[Result]) -> str:
    if not results:
        return "None: it is unchecked."
    room = min(2000, LONGEST_SECTION // len(results))
    parts = []
    for result in results:
        parts.append(f"- `{result.title}`: exit {result.exit_code}")
        if result.kind == "check" and os.path.exists(result.log):
            parts.append(fenced(result.excerpt(room) or "(no output)"))
    return "\n".join(parts)


def proof_text(implemented: Run) -> str:
    proof = implemented.measured.proof
    seen = [proof.summary()] if proof else []
    seen += attention.warnings(implemented)
    parts = [fenced("\n".join(seen))] if seen else []
    if proof and proof.redefined:
        declared = "\n".join(f"- {each}. Reason: {each.reason}" for each in proof.redefined)
        parts.append("Block each of these that the Task does not call for. The reasons are claims.")
        parts.append(fenced(clip(declared, LONGEST_SECTION)))
    return _paragraphs(*parts)


def proof_under_way(file: Path) -> str:
    return (
        "# The proof\n\nqq is comparing the tests with the base while you review. The implementer "
        "declares no change to what they demand; should qq find one, it stops this review. "
        f"Otherwise it writes the verdict to {file}. Read that before you finish, if it is there."
    )


def earlier_findings(change: Change) -> str:
    """Returns the findings that were last sent back."""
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


def adoption_note(change: Change, asked: Problem) -> str:
    """Returns what the order ends with when the work was done on another machine."""
    done = (
        f"An earlier run did this Task: read `git diff {change.base[:12]}`. What is left is below. "
        "Make the changes that it asks for in new commits, and answer a question in your summary. "
        "Begin that summary with the whole change, since it becomes the pull request's text. "
        "Declare in `changedTests` what the earlier commits change in the tests' demands too."
    )
    return "\n\n" + _paragraphs("## The work so far", done, asked.headline, asked.evidence)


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
