"""What a commit's checks come to, given what is expected of them. It is pure."""

from dataclasses import dataclass

from qq.core.errors import Outcome, QQError
from qq.core.text import format_duration, listing, one_line
from qq.delivery.facts import CiVerdict
from qq.forges.base import Check, is_named
from qq.forges.workflows import Workflow


@dataclass(frozen=True)
class Expected:
    required: tuple[str, ...] = ()  # by the forge
    workflows: tuple[Workflow, ...] = ()  # whose filters match
    earlier: frozenset[str] = frozenset()  # the checks on the commit before
    unseen: tuple[str, ...] = ()  # the kinds of check that qq cannot read

    def missing(self, checks: list[Check]) -> list[str]:
        """Returns the required checks and the workflows that have not started."""
        missing = []
        for pattern in self.required:
            if not any(is_named(check.name, [pattern]) for check in checks):
                missing.append(pattern)
        for workflow in self.workflows:
            if not any(map(workflow.made, checks)):
                missing.append(workflow.name)
        return missing

    def was_skipped(self, checks: list[Check]) -> bool:
        """Whether expected checks were skipped and none passed. A bot's pass is no substitute."""
        states = {check.state for check in checks if self._includes(check)}
        return "skipped" in states and "passed" not in states

    def _includes(self, check: Check) -> bool:
        made = any(workflow.made(check) for workflow in self.workflows)
        return made or is_named(check.name, self.required)


def verdict(
    checks: list[Check], expected: Expected, *, quiet: float, grace: float
) -> CiVerdict | None:
    """Returns None while it is too early to say, and raises where only the operator can help.

    `quiet` is how long the checks have stood as they are.
    """
    states = {check.state for check in checks}
    if "failed" in states and ("pending" not in states or quiet > 5 * grace):
        return "red"
    if "pending" in states:
        return None
    if "stalled" in states:
        if quiet >= grace:  # a cancelled run is often followed by a new one
            raise QQError(_why_stalled(checks), Outcome.BLOCKED)
        return None
    missing = expected.missing(checks)
    if missing or (expected.earlier and not checks):
        if quiet >= 5 * grace:
            raise QQError(_why_missing(missing, expected, quiet), Outcome.BLOCKED)
        return None
    if "passed" not in states or expected.was_skipped(checks):
        return "none" if quiet >= grace else None
    # Jobs appear one by one, so the first green may not be the last word.
    complete = expected.earlier <= {check.name for check in checks}
    enough = grace / 6 if complete else grace
    return "green" if quiet >= enough else None


def _why_stalled(checks: list[Check]) -> str:
    stalled = [check for check in checks if check.state == "stalled"]
    names = listing(check.name for check in stalled)
    return f"CI needs you: {names}. {one_line(stalled[0].summary)} Approve it, or run it again."


def _why_missing(missing: list[str], expected: Expected, waited: float) -> str:
    why = f"The repository has CI, but no check started in {format_duration(waited)}"
    if not missing:
        return f"{why}. It may need your approval."
    why += f" for {listing(missing)}. It may need your approval, or a place in `ignore_checks`."
    if expected.unseen:
        why += f" The token cannot read {listing(expected.unseen)}."
    return why
