"""Running some checks on a commit, and how they went, test by test."""

import threading
from contextlib import nullcontext

from qq.core.git import Git
from qq.verify.checks import Runner
from qq.verify.packages import Check
from qq.verify.proof import recording
from qq.verify.proof.reports import PATCHED, Test, Tests
from qq.verify.results import Result


class Trial:
    def __init__(self, results: list[Result]) -> None:
        """`results` lack a check if the checkout could not be set up."""
        self.results = {result.title: result for result in results if result.kind == "check"}
        self.tests: dict[str, Tests] = {}
        self.flaky: list[str] = []  # checks that passed only at the second try
        self._patched: dict[str, set[str]] = {}
        for title, result in self.results.items():
            reported = recording.tests_of(result)
            self.tests[title] = {t: status for t, status in reported.items() if t.suite != PATCHED}
            self._patched[title] = {test.name for test in reported if test.suite == PATCHED}

    def ran(self, check: Check) -> bool:
        return check.title in self.results

    def passed(self, check: Check) -> bool:
        return self.ran(check) and self.results[check.title].passed

    def is_red_for_no_reason(self, check: Check) -> bool:
        """Whether it did not pass, though no test failed and it kept within its limits."""
        result = self.results.get(check.title)
        if not result:
            return True
        return not (result.passed or result.timed_out or result.over_cap or self.failures(check))

    def tests_of(self, check: Check) -> Tests:
        return self.tests.get(check.title, {})

    def failures(self, check: Check) -> list[Test]:
        return failures(self.tests_of(check))

    def patched(self, check: Check) -> set[str]:
        """Returns the parts of the test framework that had been replaced when the check ended."""
        return self._patched.get(check.title, set())


class Trials:
    """Runs checks for any thread: side by side, unless they could meet on a port."""

    def __init__(self, runner: Runner, checkout: Git) -> None:
        self.git = runner.context.repo.git
        self.gate = runner.gate
        self._runner = runner
        self._checkout = checkout
        self._turn = nullcontext() if runner.runs_apart else threading.Lock()

    def run(self, commit: str, checks: list[Check], afresh: bool = False) -> Trial:
        """Runs checks, and once more, whole, each that is red with no test to blame.

        It may have been killed, or a part of its tests may fall short of a floor on coverage.
        """
        first = Trial(self._check(commit, checks, afresh))
        doubted = [check for check in checks if first.is_red_for_no_reason(check)]
        if not doubted:
            return first
        again = self._check(commit, [check._replace(only=()) for check in doubted], afresh=True)
        second = Trial([*first.results.values(), *again])
        second.flaky = [check.title for check in doubted if second.passed(check) and not check.only]
        return second

    def run_again(self, commit: str, check: Check) -> Trial:
        """Runs a check whole, with no remembered result in its place."""
        return self.run(commit, [check._replace(only=())], afresh=True)

    def _check(self, commit: str, checks: list[Check], afresh: bool) -> list[Result]:
        with self._turn:
            return self._runner.check(self._checkout, commit, checks, afresh=afresh)


def failures(tests: Tests) -> list[Test]:
    return [test for test, status in tests.items() if status == "failed"]
