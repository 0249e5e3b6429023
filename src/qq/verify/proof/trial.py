"""How some checks went on one commit, test by test."""

from qq.verify.packages import Check
from qq.verify.proof import recording
from qq.verify.proof.reports import Test, Tests
from qq.verify.results import Result


class Trial:
    def __init__(self, results: list[Result]) -> None:
        """`results` lack a check if the checkout could not be set up."""
        self._results = {result.title: result for result in results if result.kind == "check"}
        self.tests = {title: recording.tests_of(result) for title, result in self._results.items()}

    def ran(self, check: Check) -> bool:
        return check.title in self._results

    def passed(self, check: Check) -> bool:
        return self.ran(check) and self._results[check.title].passed

    def tests_of(self, check: Check) -> Tests:
        return self.tests.get(check.title, {})

    def failures(self, check: Check) -> list[Test]:
        return failures(self.tests_of(check))


def failures(tests: Tests) -> list[Test]:
    return [test for test, status in tests.items() if status == "failed"]
