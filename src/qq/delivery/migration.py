"""Reading a Change of format 1, whose fields said where it stood, as facts."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct, field

from qq import tasks
from qq.core import config
from qq.core.errors import Outcome
from qq.core.git.repository import Repository
from qq.core.text import digest_of
from qq.delivery import facts, next_step, orders
from qq.delivery.change import Change
from qq.delivery.facts import AnyFact, CiVerdict, Flags
from qq.dispatch import runs
from qq.dispatch.problems import Problem
from qq.dispatch.record import Run
from qq.forges.base import Check, PullRequest
from qq.observe.spans import Context
from qq.observe.usage import Usage
from qq.tasks import details
from qq.verify.results import Verdict


class _Feedback(Struct):
    headline: str
    text: str
    keys: list[str] = []
    head: str = ""
    turn: int = 0


class _Format1(Struct, kw_only=True):
    task: str
    title: str
    branch: str
    worktree: str
    base: str
    started: datetime
    stage: str
    outcome: Outcome
    reason: str
    flags: Flags = field(default_factory=Flags)
    ended: datetime | None = None
    trace: Context | None = None
    usage: Usage = Usage()
    runs: list[str] = []
    attempts: int = 1
    out_of_attempts: bool = False
    terms: str = ""
    implementer: str | None = None
    feedback: _Feedback | None = None
    answered: list[str] = []
    checked: str | None = None
    gate: Verdict = "unchecked"
    reviews: dict[str, str] = {}
    earlier_findings: list[str] = []
    pushed: str | None = None
    pull_request: PullRequest | None = None
    ci: CiVerdict | None = None
    ci_checks: list[Check] = []
    described: str | None = None


def from_format_1(repo: Repository, stored: dict[str, Any]) -> Change:
    old = msgspec.convert(stored, _Format1)
    old.terms = _task_digest(repo, old)
    change = Change(
        task=old.task,
        title=old.title,
        branch=old.branch,
        worktree=old.worktree,
        base=old.base,
        started=old.started,
    )
    found: list[AnyFact] = []
    if old.stage != "starting":
        found.append(facts.TaskCarried(old.terms))
    if old.trace:
        had_forge = bool(old.pull_request or old.pushed) or old.stage == "publishing"
        found.append(facts.Began(old.trace, old.flags, forge=had_forge))
    found += [facts.RunStarted(run_id, writes=run_id == old.implementer) for run_id in old.runs]
    found += _earlier_attempts(old)
    run = _implementer(repo, old)
    found += _evidence(repo, old, run)
    found += _forge(old)
    if old.feedback and old.implementer and not old.out_of_attempts:
        found.append(_pending(old, old.feedback, old.implementer))
    change = change.with_facts(*found)
    if old.described and old.stage == "ready":
        change = change.with_facts(facts.Described(next_step.evidence_digest(change)))
    return change.with_facts(*_ending(old))


def _task_digest(repo: Repository, old: _Format1) -> str:
    """Returns today's digest for a Task that is unedited. Format 1's covered less of it."""
    if old.stage in ("landed", "retired"):
        return old.terms
    task = tasks.source(repo).find([old.task]).get(old.task)
    if task and old.terms == orders.task_digest(details.without(task)):
        return orders.task_digest(task)
    return old.terms


def _implementer(repo: Repository, old: _Format1) -> Run | None:
    """Returns the implementer's run. A retired Change's is not read, to keep a status quick."""
    if old.stage == "retired" or not (old.implementer and runs.exists(repo, old.implementer)):
        return None
    return runs.load(repo, old.implementer)


def _earlier_attempts(old: _Format1) -> list[AnyFact]:
    """Returns a fact for each attempt, and for what was answered, on turns before the first."""
    still_to_come = bool(old.feedback and old.implementer and not old.out_of_attempts)
    repairs = max(0, old.attempts - 1 - still_to_come)
    sent = [facts.SentBack(old.base, "", -number - 1, ()) for number in range(repairs)]
    known = [Problem("migrated", "", subjects=_subjects(old, old.answered))]
    if old.earlier_findings:
        known.append(Problem("finding", "", "\n\n".join(old.earlier_findings)))
    return [*sent, facts.SentBack(old.base, "", 0, tuple(known), counts=False)]


def _subjects(old: _Format1, keys: list[str]) -> tuple[str, ...]:
    """Returns today's names for jobs and comments. Format 1 named a job by one run of it."""
    renamed = {}
    for commit in filter(None, [old.checked, old.pushed]):
        for check in old.ci_checks:
            renamed[orders.job_subject(commit, check.id)] = orders.job_subject(commit, check.name)
    return tuple(renamed.get(key, key) for key in keys)


def _pending(old: _Format1, feedback: _Feedback, run_id: str) -> AnyFact:
    evidence = feedback.text.removeprefix(feedback.headline).strip()
    problem = Problem("migrated", feedback.headline, evidence, _subjects(old, feedback.keys))
    counts = old.attempts > 1
    turn = feedback.turn
    return facts.SentBack(feedback.head, run_id, turn, (problem,), counts=counts, told_in=turn + 1)


def _evidence(repo: Repository, old: _Format1, run: Run | None) -> list[AnyFact]:
    """Returns the checks and reviews.

    Format 1 did not say what they rested on. The target is taken to be where the commit left it,
    so they count only if no move since can matter.
    """
    rejected = run.measured.problems if run and old.out_of_attempts else []
    commit = run.measured.head if run and rejected else old.checked
    if not (commit and old.implementer):
        return []
    if not run:
        return [facts.Checked(commit, "", old.base, old.implementer, 0, old.gate)]
    # A turn that came after the checks leaves them out of date.
    current = rejected or (run.progress.outcome is Outcome.SUCCEEDED and not old.feedback)
    turn = run.progress.turns if current else 0
    if old.feedback and not rejected:
        turn = old.feedback.turn
    fork = repo.fork_point(commit)
    checked = facts.Checked(
        commit=commit,
        gate_digest=digest_of(repo.git.file(fork, config.GATE_FILE)),
        target_tip=fork,
        run_id=run.run_id,
        turn=turn,
        verdict=old.gate,
        problems=tuple(rejected),
    )
    reviews = [
        facts.Reviewed(commit, old.terms, role, run_id, turn)
        for role, run_id in old.reviews.items()
    ]
    return [checked, *reviews]


def _forge(old: _Format1) -> list[AnyFact]:
    found: list[AnyFact] = []
    if old.pushed:
        found.append(facts.Pushed(old.pushed))
    if old.pull_request:
        found.append(facts.PullSeen(old.pull_request))
    if old.pushed and (old.ci or old.ci_checks):
        found.append(facts.CiSeen(old.pushed, tuple(old.ci_checks), old.ci))
    return found


def _ending(old: _Format1) -> list[AnyFact]:
    found: list[AnyFact] = []
    if old.trace and old.outcome is not Outcome.RUNNING:
        ended = facts.Ended(
            time=old.ended or old.started,
            outcome=old.outcome,
            reason=old.reason,
            inputs=None,
            usage=old.usage,
            out_of_attempts=old.out_of_attempts,
        )
        found.append(ended)
    # Landing alone gave this reason, and retiring kept it.
    if old.stage == "landed" or (old.stage == "retired" and old.reason == "Merged."):
        found.append(facts.Landed(old.checked or old.base))
    if old.stage == "retired":
        found.append(facts.Retired())
    return found
