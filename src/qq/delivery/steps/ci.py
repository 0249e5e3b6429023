"""Waiting until every check on the pull request's current head has settled."""

import os
import re
import time

from qq.core.errors import Outcome, QQError
from qq.core.text import format_duration, listing, parse_duration
from qq.delivery.context import Delivery
from qq.delivery.facts import CiSeen, CiVerdict, FeedbackSeen
from qq.delivery.observed import Observed
from qq.delivery.steps import feedback
from qq.dispatch import sensitive
from qq.forges.base import Check
from qq.observe.spans import now

_LONGEST_PAUSE = 20


def wait(work: Delivery, observed: Observed) -> None:
    """Records CI's verdict on the head, and what the forge holds against it."""
    head = observed.head
    assert head
    work.slot.release()
    work.tell("waiting for CI")
    # Comments would make this commit's CI moot.
    if comments := feedback.comments(work, observed):
        work.record(FeedbackSeen(head, comments))
        return
    started = now()
    seen = None
    try:
        seen = _poll(work, head)
    finally:
        verdict = seen.verdict if seen else None
        ok = verdict in ("green", "none")
        work.record_span(work.trace.child(), "wait_for_ci", start=started, ok=ok, ci=verdict)
    work.fetch()
    if seen:
        problems = feedback.red_jobs(work, observed, seen) + feedback.comments(work, observed)
        work.record(seen, FeedbackSeen(head, problems))


def _poll(work: Delivery, head: str) -> CiSeen | None:
    """Returns the settled checks. None once the pull request has ended or moved on."""
    grace = parse_duration(work.settings.ci_grace)
    limit = parse_duration(work.settings.ci_timeout)
    earlier = work.change.latest(CiSeen)
    expected = {check.name for check in earlier.checks} if earlier else set()
    seen: list[Check] = []
    started = time.monotonic()
    changed_at = started
    while (checks := _look_patiently(work, head, grace)) is not None:
        if checks != seen:
            seen = checks
            changed_at = time.monotonic()
            work.record(CiSeen(head, tuple(checks)))
            work.tell("CI: " + listing(f"{check.name} {check.state}" for check in checks))
        waited = time.monotonic() - started
        verdict = _verdict(checks, expected, quiet=time.monotonic() - changed_at, grace=grace)
        if not checks and waited >= grace:
            verdict = _with_no_checks(work, head, expected, waited=waited, grace=grace)
        if verdict:
            return CiSeen(head, tuple(checks), verdict)
        if waited > limit:
            raise QQError(f"CI was not green after {format_duration(limit)}.", Outcome.EXHAUSTED)
        work.stop.sleep(min(max(waited, grace) / 12, _LONGEST_PAUSE))
    return None


def _verdict(
    checks: list[Check], expected: set[str], *, quiet: float, grace: float
) -> CiVerdict | None:
    """`quiet` is how long the checks have stood as they are."""
    states = {check.state for check in checks}
    if "failed" in states and ("pending" not in states or quiet > 5 * grace):
        return "red"
    # Jobs appear one by one, so the first green may not be the last word.
    complete = expected <= {check.name for check in checks}
    enough = grace / 6 if complete else grace
    return "green" if states == {"passed"} and quiet >= enough else None


def _with_no_checks(
    work: Delivery, head: str, expected: set[str], *, waited: float, grace: float
) -> CiVerdict | None:
    pull = work.change.pull_request
    if not pull or pull.head != head:
        return None
    if not (expected or _declares_ci(work, head)):
        return "none"
    if waited >= 5 * grace:
        raise QQError(
            f"The repository has CI, but no check started in {format_duration(waited)}. "
            f"It may need your approval: {pull.url}",
            Outcome.BLOCKED,
        )
    return None


def _look_patiently(work: Delivery, head: str, grace: float) -> list[Check] | None:
    """Looks again after an error, since a network that drops must not end a night's delivery."""
    started = time.monotonic()
    while True:
        try:
            return _look(work, head)
        except QQError as error:
            if error.outcome is not Outcome.FAILED or time.monotonic() - started > 10 * grace:
                raise
            work.tell(f"trying again: {error}")
        work.stop.sleep(grace / 2)


def _look(work: Delivery, head: str) -> list[Check] | None:
    """Returns the checks on `head`. None once the pull request has ended or moved on."""
    pull = work.change.pull_request
    assert work.forge and pull
    # The whole pull request costs API quota each time; its state and git's word cost none.
    if pull.head != head:
        work.ask_forge()
        pull = work.change.pull_request or pull
    if work.forge.state(pull.number) != "open" or _tip_on_remote(work) != head:
        return None
    # A forge can lag behind a push; what it says of an older head counts for nothing.
    return work.forge.checks(head) if pull.head == head else []


def _tip_on_remote(work: Delivery) -> str | None:
    """Asks with no fetch, whose lock a batch's many waiting Tasks would never leave free."""
    ref = f"refs/heads/{work.change.branch}"
    query = ("ls-remote", "--", work.repo.remote or "", ref)
    listed = os.fsdecode(work.repo.remote_git.run(*query, timeout=300).stdout)
    for line in listed.splitlines():
        tip, _, name = line.partition("\t")
        if name == ref:
            return tip
    return None


def _declares_ci(work: Delivery, commit: str) -> bool:
    """Whether a workflow listens for pull requests. One that only runs on a schedule does not."""
    git = work.repo.git
    folders = [f"{name}/workflows/" for name in sensitive.FORGE_FOLDERS]
    paths = git.fields("ls-tree", "--full-tree", "-z", "--name-only", commit, "--", *folders)
    return any(re.search(rb"\bpull_request\b", git.file(commit, path) or b"") for path in paths)
