from types import SimpleNamespace

import pytest

from qq.core.errors import Outcome, QQError
from qq.delivery.ci_verdict import Expected, verdict
from qq.delivery.facts import CiSeen
from qq.delivery.next_step import why_no_ci
from qq.forges.base import Check
from qq.forges.workflows import Workflow

DECLARED = Expected(workflows=(Workflow(".github/workflows/ci.yml", "CI"),))


def judge(states, expected, quiet):
    checks = [Check(name, state, name) for name, state in states.items()]
    return verdict(checks, expected, quiet=quiet, grace=60)


@pytest.mark.parametrize(
    ("states", "expected", "quiet", "found"),
    [
        ({}, Expected(), 59, None),
        ({}, Expected(), 60, "none"),
        ({"bot": "passed"}, Expected(), 10, "green"),
        ({"bot": "passed"}, DECLARED, 299, None),
        ({"bot": "passed", "CI / test": "passed"}, DECLARED, 10, "green"),
        ({"CI / test": "pending"}, Expected(required=("deploy",)), 900, None),
        ({"test (3.12)": "passed"}, Expected(required=("test *",)), 10, "green"),
        ({"test": "passed", "nightly": "ignored"}, Expected(), 10, "green"),
        ({"nightly": "ignored"}, Expected(), 60, "none"),
        ({"test": "skipped"}, Expected(), 59, None),
        ({"test": "skipped"}, Expected(), 60, "none"),
        ({"bot": "passed", "CI / test": "skipped"}, DECLARED, 60, "none"),
        ({"bot": "passed", "test": "skipped"}, Expected(required=("test",)), 60, "none"),
        ({"CI / test": "passed", "CI / deploy": "skipped"}, DECLARED, 10, "green"),
        ({"3.11": "failed", "3.12": "stalled"}, Expected(), 0, "red"),
        ({"test": "stalled"}, Expected(), 59, None),
    ],
)
def test_what_checks_come_to(states, expected, quiet, found):
    assert judge(states, expected, quiet) == found


@pytest.mark.parametrize(
    ("states", "expected", "reason"),
    [
        ({"bot": "passed"}, DECLARED, "no check started in 5m for CI"),
        ({"bot": "passed"}, Expected(required=("sonar",), unseen=("apps",)), "sonar.*read apps"),
        ({}, Expected(earlier=frozenset({"test"})), "no check started"),
        ({"deploy": "stalled"}, Expected(), "CI needs you: deploy"),
    ],
)
def test_what_needs_the_operator(states, expected, reason):
    with pytest.raises(QQError, match=reason) as raised:
        judge(states, expected, 300)
    assert raised.value.outcome is Outcome.BLOCKED


@pytest.mark.parametrize(
    ("states", "why"),
    [
        ([], "no CI ran for it"),
        (["ignored"], "CI has only checks that are ignored"),
        (["passed", "skipped"], "CI skipped job 1"),
    ],
)
def test_no_verdict_is_explained_by_what_was_seen(states, why):
    checks = tuple(Check(f"job {n}", state, str(n)) for n, state in enumerate(states))
    assert why_no_ci(SimpleNamespace(stacked_on=[]), CiSeen("abc", checks, "none")) == why
