"""What a delivery says to its implementer and its reviewers."""

import hashlib
import re

from qq.core.text import clip
from qq.delivery.changes import Feedback
from qq.dispatch.record import Run
from qq.tasks.base import Task

LONGEST_DIFF = 200_000


def fenced(text: str) -> str:
    """`text` in a Markdown fence that nothing in it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def _task(task: Task) -> str:
    criteria = "\n".join(f"- {criterion.text}" for criterion in task.criteria)
    sections = {"Acceptance criteria": criteria, "Plan": task.plan, "Notes": task.notes}
    parts = [task.description, *(f"## {name}\n\n{text}" for name, text in sections.items() if text)]
    return "\n\n".join(filter(None, parts))


def for_implementer(task: Task, feedback: Feedback | None) -> str:
    closing = "qq updates the Task's own file when you are done; leave it alone."
    parts = [f"{task.id}: {task.title}", _task(task), closing, feedback.text if feedback else ""]
    return "\n\n".join(filter(None, parts))


def terms(task: Task) -> str:
    """A digest of all that the implementer is told of a Task."""
    return hashlib.sha256(for_implementer(task, None).encode(errors="replace")).hexdigest()


def task_edited(task: Task) -> Feedback:
    return sent_back("The operator has edited the Task.", [for_implementer(task, None)])


def summary(run: Run) -> str:
    return clip(run.progress.envelope.summary, 8000) if run.progress.envelope else ""


def for_reviewer(task: Task, implemented: Run, fork: str, diff: str, earlier: list[str]) -> str:
    results = "\n".join(f"- `{r.title}`: exit {r.exit_code}" for r in implemented.measured.checks)
    span = f"{fork[:12]}..{implemented.measured.head[:12]}"
    if len(diff) > LONGEST_DIFF:
        diff = f"{diff[:LONGEST_DIFF]}\n[Cut here. Read the rest with `git diff {span}`.]"
    parts = [
        f"Review {task.id}: {task.title}",
        _task(task),
        f"## Checks that qq ran on this commit\n\n{results or 'None: it is unchecked.'}",
        f"## The change, {span}\n\nqq itself marked the Task done under `backlog/`; that is not "
        f"evidence.\n\n{fenced(diff)}",
    ]
    if earlier:
        listed = "\n".join(f"- {finding}" for finding in earlier)
        answer = f"The implementer's unverified answer:\n\n{fenced(summary(implemented))}"
        parts.append(f"## Earlier blocking findings\n\n{listed}\n\n{answer}")
    return "\n\n".join(filter(None, parts))


def sent_back(headline: str, evidence: list[str], keys: list[str] | None = None) -> Feedback:
    ask = (
        "Fix the cause in new commits. If a point is mistaken, say why in your summary. Then call "
        "`structured_output` again, with a summary of the whole change."
    )
    return Feedback(headline, "\n\n".join([headline, *evidence, ask]), keys or [])
