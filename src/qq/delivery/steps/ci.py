"""Waiting until every check on the pull request's current head has settled."""

import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from qq.core import config
from qq.core.errors import Outcome, QQError
from qq.core.text import format_duration, listing, parse_duration
from qq.delivery import ci_verdict, target
from qq.delivery.ci_verdict import Expected
from qq.delivery.context import Delivery
from qq.delivery.facts import CiSeen, FeedbackSeen
from qq.delivery.observed import Observed
from qq.delivery.steps import conversation, feedback
from qq.forges import transport, workflows
from qq.forges.base import Check, is_named
from qq.observe.spans import now

T = TypeVar("T")
_LONGEST_PAUSE = 20


def wait(work: Delivery, observed: Observed) -> None:
    """Records CI's verdict on the head, and what the forge holds against it."""
    head = observed.head
    assert head
    work.slot.release()
    work.tell("waiting for CI")
    # Comments would make this commit's CI moot.
    if comments := conversation.catch_up(work, observed):
        work.record(FeedbackSeen(head, comments))
        return
    started = now()
    seen = None
    try:
        seen = _poll(work, observed, head)
    finally:
        verdict = seen.verdict if seen else None
        ok = verdict in ("green", "none")
        work.record_span(work.trace.child(), "wait_for_ci", start=started, ok=ok, ci=verdict)
    work.fetch()
    if seen:
        problems = feedback.red_jobs(work, observed, seen) + conversation.catch_up(work, observed)
        work.record(seen, FeedbackSeen(head, problems))


def _poll(work: Delivery, observed: Observed, head: str) -> CiSeen | None:
    """Returns the settled checks. None once the pull request has ended or moved on."""
    grace = parse_duration(work.settings.ci_grace)
    limit = parse_duration(work.settings.ci_timeout)
    expected = _patiently(work, partial(_expected, work, observed, head), grace)
    seen: list[Check] = []
    started = time.monotonic()
    changed_at = started
    asked_at = started
    while (checks := _patiently(work, partial(_look, work, head), grace)) is not None:
        if checks != seen:
            seen = checks
            changed_at = time.monotonic()
            work.record(CiSeen(head, tuple(checks)))
            work.tell("CI: " + listing(f"{check.name} {check.state}" for check in checks))
        pull = work.change.pull_request
        if pull and pull.head == head:
            quiet = asked_at - changed_at  # a slow answer says nothing of the time that it took
            if verdict := ci_verdict.verdict(checks, expected, quiet=quiet, grace=grace):
                return CiSeen(head, tuple(checks), verdict, unseen=expected.unseen)
        waited = time.monotonic() - started
        if waited > limit:
            raise QQError(f"CI was not green after {format_duration(limit)}.", Outcome.EXHAUSTED)
        work.stop.sleep(min(max(waited, grace) / 12, _LONGEST_PAUSE))
        asked_at = time.monotonic()
    return None


def _expected(work: Delivery, observed: Observed, head: str) -> Expected:
    assert work.forge
    git = work.repo.git
    aim = observed.target
    rules = work.forge.ci_rules(aim.name)
    changed = target.changed_since_fork(git, aim.tip, head)
    proposal = workflows.Proposal(
        work.change.branch, aim.name, changed, from_fork=work.repo.is_fork
    )
    # One forge reads workflows from the head and another from the merge: qq expects those in both.
    started = workflows.started_by(proposal, git, head, rules)
    if started and (merged := target.merged_tree(git, aim.tip, head)):
        in_merge = workflows.started_by(proposal, git, merged, rules)
        started = [workflow for workflow in started if workflow in in_merge]
    ignored = config.operator_config().repository(work.repo).ignore_checks
    earlier = work.change.latest(CiSeen)
    return Expected(
        required=tuple(name for name in rules.required if not is_named(name, ignored)),
        workflows=tuple(workflow for workflow in started if not is_named(workflow.name, ignored)),
        earlier=frozenset(check.name for check in earlier.checks) if earlier else frozenset(),
        unseen=tuple(rules.unseen),
    )


def _patiently(work: Delivery, look: Callable[[], T], grace: float) -> T:
    """Looks again after an error, since a network that drops must not end a night's delivery."""
    from qq.core.http import HttpError  # slow to import, and only a forge needs it

    started = time.monotonic()
    while True:
        try:
            return look()
        except QQError as error:
            forbidden = isinstance(error, HttpError) and error.status == 403 and not error.limited
            lasting = forbidden or error.outcome is not Outcome.FAILED
            if lasting or time.monotonic() - started > 10 * grace:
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
    branch = work.change.branch
    return transport.tips(work.repo, branch).get(branch)
