import pytest

from qq.core.errors import Outcome, QQError
from qq.delivery.ci_verdict import Expected, verdict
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
