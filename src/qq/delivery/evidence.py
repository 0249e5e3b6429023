"""The pull request's body: what qq measured, apart from what the agents say."""

import html
import re
from collections.abc import Iterable

from qq.core.config import GATE_FILE
from qq.core.text import clip, count, format_duration, listing, printable
from qq.delivery.delivery import Delivery
from qq.delivery.steps import review
from qq.dispatch.record import Run
from qq.observe.spans import now

FORGE_FOLDERS = (".github", ".gitea", ".forgejo")
_WORKFLOWS = (
    *(f"{folder}/{kind}/" for folder in FORGE_FOLDERS for kind in ("workflows", "actions")),
    ".circleci/", ".buildkite/", ".woodpecker", ".drone.", ".gitlab-ci.yml", ".travis.yml",
    "jenkinsfile", "azure-pipelines.yml",
)  # fmt: skip
_TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__)/|(^|/|[._-])(test|spec)s?[._-]|Tests?\.\w+$"
)
_LONGEST_BODY = 60_000  # GitHub takes 65,536 characters


def is_workflow(path: str) -> bool:
    # A symlink or submodule in a folder's place counts too.
    return path.lower() in FORGE_FOLDERS or f"{path.lower()}/".startswith(_WORKFLOWS)


def inert(text: str, limit: int = 1500) -> str:
    """Shows as plain text: no markup, no mention, and no "fixes #1" that closes an issue."""
    escaped = html.escape(printable(clip(text.strip(), limit)), quote=False)
    escaped = re.sub(r"[\\`*_\[\]|~$]|^[-+=]", r"\\\g<0>", escaped)
    return re.sub(r"[@#]|(?i:\bGH(?=-\d))|:(?=//)", "\\g<0>&#8203;", escaped).replace("\n", "<br>")


def body(work: Delivery) -> str:
    change, implemented = work.change, work.run(work.change.implementer)
    assert implemented and implemented.progress.envelope
    reviews = [
        run for run in map(work.run, change.reviews.values()) if run and run.progress.envelope
    ]
    said = implemented.progress.envelope
    everyone = [run.progress.envelope for run in (implemented, *reviews) if run.progress.envelope]
    took = format_duration((now() - change.started).total_seconds())
    sections = {
        "Look closely": _bullets(_flags(work, implemented.measured.head)),
        "Checks that qq ran": _checks(work, implemented),
        "Acceptance criteria": _bullets(inert(c.text) for c in work.task.criteria),
        "What the implementer says": inert(said.summary, 8000),
        "Review": _review(reviews),
        "Risks": _bullets(inert(text) for e in everyone for text in e.unresolved_risks),
        "Open questions": _bullets(inert(text) for e in everyone for text in e.open_questions),
        "Decisions you might contest": _bullets(map(inert, said.contestable_decisions)),
    }
    parts = [f"## {title}\n\n{text}" for title, text in sections.items() if text]
    lead = f"Delivers {inert(change.task)}: {inert(work.task.title)}"
    footer = (
        f"qq: {took}, {count(change.attempts, 'attempt')}, {change.usage}, "
        f"{inert(implemented.asked.model)}. Trace `{work.trace.trace_id}`."
    )
    return "\n\n".join([lead, "\n\n".join(parts)[:_LONGEST_BODY], "---", footer])


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _flags(work: Delivery, head: str) -> list[str]:
    git, fork = work.repo.git, work.repo.fork_point(head)
    changed = git.changed_files(fork, head)
    gone = git.fields(
        "diff-tree", "-r", "-z", "-M", "--name-only", "--diff-filter=D", fork, head, "--"
    )
    guidance = ("AGENTS.md", "CLAUDE.md")
    flagged = {
        "Edits CI": list(filter(is_workflow, changed)),
        "Edits the checks (the default branch's were run)": [p for p in changed if p == GATE_FILE],
        "Edits the agents' guidance": [p for p in changed if p.rpartition("/")[2] in guidance],
        "Deletes tests": list(filter(_TEST_FILE.search, gone)),
    }
    return [f"**{what}:** {inert(listing(paths, 20))}" for what, paths in flagged.items() if paths]


def _checks(work: Delivery, run: Run) -> str:
    rows = [
        f"| {inert(r.title)} | {r.kind} | {'passed' if r.passed else 'failed'} | "
        f"{format_duration((r.ended - r.started).total_seconds())} |"
        for r in run.measured.checks
    ]
    table = "\n".join(["| Command | Kind | Result | Time |", "|---|---|---|---|", *rows])
    ran = f"On a fresh checkout of {run.measured.head}:\n\n{table}"
    names = inert(listing((check.name for check in work.change.ci_checks), 30))
    ci = {"green": f"CI is green on this commit: {names}.", "none": "This repository has no CI."}
    unchecked = (
        f"**unchecked**: {GATE_FILE} declares no check for this change ({run.measured.head})."
    )
    return f"{ran if rows else unchecked}\n\n{ci.get(work.change.ci or '', 'CI is not green yet.')}"


def _review(reviews: list[Run]) -> str:
    verdicts = [
        f"**No blocking findings** from {inert(run.asked.role)} ({inert(run.asked.model)}): "
        f"{inert(run.progress.envelope.summary, 4000)}"
        for run in reviews
        if run.progress.envelope
    ]
    advice = _bullets(inert(finding.describe()) for finding in review.findings(reviews))
    return "\n\n".join(filter(None, [*verdicts, advice]))
