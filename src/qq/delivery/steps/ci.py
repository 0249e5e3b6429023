"""Waiting until every check on the pull request's current head is green."""

import re
import time
from collections.abc import Callable

from qq.core import files
from qq.core.errors import Outcome, QQError
from qq.core.text import clip, count, format_duration, listing, parse_duration, printable
from qq.delivery import evidence, orders
from qq.delivery.changes import Feedback
from qq.delivery.delivery import Delivery
from qq.delivery.steps import publish
from qq.dispatch import runs
from qq.forges.base import Check, Comment, Forge
from qq.observe.spans import now

_LONGEST_PAUSE = 20
_EXCERPT = 8000


def wait(work: Delivery) -> Feedback | None:
    change, forge = work.change, work.forge
    if not (forge and change.pull_request and change.pushed == change.checked):
        return None
    work.slot.release()
    work.enter("waiting for CI", "waiting for CI")
    # A pull request with a conflict gets no CI, and review comments would make it moot.
    if feedback := publish.conflict(work) or _comments(work, forge):
        return feedback
    started, change.ci = now(), None
    try:
        _poll(work, forge)
    finally:
        ok = change.ci in ("green", "none")
        work.record_span(work.trace.child(), "wait_for_ci", started, ok, ci=change.ci)
    if publish.fetch(work) != change.checked:
        change.ci = None
    if change.ci is None:
        return None  # the pull request moved on, so the steps start over
    return _red_jobs(work, forge) or publish.conflict(work) or _comments(work, forge)


def _poll(work: Delivery, forge: Forge) -> None:
    change, started = work.change, time.monotonic()
    grace, limit = map(parse_duration, (work.settings.ci_grace, work.settings.ci_timeout))
    assert change.pull_request and change.checked
    expected = {check.name for check in change.ci_checks}
    seen: list[Check] = []
    changed_at = started
    while True:
        if (checks := _patiently(work, lambda: _look(work, forge))) is None:
            return
        pull = change.pull_request
        if checks != seen:
            seen, changed_at, change.ci_checks = checks, time.monotonic(), checks
            work.save()
            work.tell("CI: " + listing(f"{c.name} {c.state}" for c in checks))
        waited, quiet = time.monotonic() - started, time.monotonic() - changed_at
        states = {check.state for check in checks}
        if "failed" in states and ("pending" not in states or quiet > 5 * grace):
            change.ci = "red"
            return
        # Jobs appear one by one, so the first green may not be the last word.
        complete = expected <= {check.name for check in checks}
        if states == {"passed"} and quiet >= (grace / 6 if complete else grace):
            change.ci = "green"
            return
        if not checks and pull.head == change.checked and waited >= grace:
            if not (expected or _declares_ci(work)):
                change.ci = "none"
                return
            if waited >= 5 * grace:
                raise QQError(
                    f"The repository has CI, but no check started in {format_duration(waited)}. "
                    f"It may need your approval: {pull.url}",
                    Outcome.BLOCKED,
                )
        if waited > limit:
            raise QQError(f"CI was not green after {format_duration(limit)}.", Outcome.EXHAUSTED)
        work.stop.sleep(min(max(waited, grace) / 12, _LONGEST_PAUSE))


def _look(work: Delivery, forge: Forge) -> list[Check] | None:
    """The checks on the checked commit. None once the pull request has ended or moved on."""
    change, pull = work.change, work.change.pull_request
    assert pull
    # The whole pull request costs API quota each time; its state and git's word cost none.
    if pull.head != change.checked:
        pull = change.pull_request = forge.get(pull.number)
    if forge.state(pull.number) != "open" or publish.peek(work) != change.checked:
        return None
    # A forge can lag behind a push; what it says of an older head counts for nothing.
    return forge.checks(pull.head) if pull.head == change.checked else []


def _patiently(work: Delivery, look: Callable[[], list[Check] | None]) -> list[Check] | None:
    """A network that drops for a few minutes must not end a night's delivery."""
    grace, started = parse_duration(work.settings.ci_grace), time.monotonic()
    while True:
        try:
            return look()
        except QQError as error:
            if error.outcome is not Outcome.FAILED or time.monotonic() - started > 10 * grace:
                raise
            work.tell(f"trying again: {error}")
        work.stop.sleep(grace / 2)


def _declares_ci(work: Delivery) -> bool:
    """Whether a workflow listens for pull requests. One that only runs on a schedule does not."""
    git, commit = work.repo.git, work.head
    folders = [f"{name}/workflows/" for name in evidence.FORGE_FOLDERS]
    paths = git.fields("ls-tree", "--full-tree", "-z", "--name-only", commit, "--", *folders)
    return any(re.search(rb"\bpull_request\b", git.file(commit, path) or b"") for path in paths)


def _red_jobs(work: Delivery, forge: Forge) -> Feedback | None:
    change = work.change
    red = {f"ci {change.checked} {c.id}": c for c in change.ci_checks if c.state == "failed"}
    if not red:
        return None
    headline = f"CI is red: {listing(check.name for check in red.values())}."
    if set(red) <= set(change.answered):
        raise QQError(
            f"{headline} The implementer has seen it and changed nothing.", Outcome.BLOCKED
        )
    logs = [_excerpt(work, forge, check) for check in list(red.values())[:10]]
    return orders.sent_back(headline, logs, list(red))


def _excerpt(work: Delivery, forge: Forge, check: Check) -> str:
    """The useful part of a job's log. The whole goes where the implementer can read it."""
    log, logs = printable(forge.log(check)), runs.folder(work.repo, work.change.implementer or "")
    files.write_atomic(path := logs / "logs" / f"{now():%H%M%S-%f}-ci.log", log)
    return f"The log of {check.name} ({path}), as data:\n{orders.fenced(clip(log, _EXCERPT))}"


def _comments(work: Delivery, forge: Forge) -> Feedback | None:
    assert work.change.pull_request
    found = {f"comment {c.id}": c for c in forge.comments(work.change.pull_request.number)}
    if not (new := {key: c for key, c in found.items() if key not in work.change.answered}):
        return None
    headline = f"The pull request has {count(len(new), 'unresolved review comment')}."
    return orders.sent_back(headline, [_quote(comment) for comment in new.values()], list(new))


def _quote(comment: Comment) -> str:
    place = f" on {comment.path}:{comment.line or ''}".rstrip(":") if comment.path else ""
    return f"{comment.author}{place}:\n{orders.fenced(clip(comment.body, _EXCERPT))}"
