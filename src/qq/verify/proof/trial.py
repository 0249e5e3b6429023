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
        self._patched: dict[str, set[str]] = {}
        for title, result in self.results.items():
            reported = recording.tests_of(result)
            self.tests[title] = {t: status for t, status in reported.items() if t.suite != PATCHED}
            self._patched[title] = {test.name for test in reported if test.suite == PATCHED}

    def ran(self, check: Check) -> bool:
        return check.title in self.results

    def passed(self, check: Check) -> bool:
        return self.ran(check) and self.results[check.title].passed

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

    def run(self, commit: str, checks: list[Check]) -> Trial:
        trial = Trial(self._check(commit, checks))
        # A part of the tests may fall short of a floor on coverage, and so end the check early.
        narrowed = [check for check in checks if check.only and trial.ran(check)]
        spoiled = [each for each in narrowed if not (trial.passed(each) or trial.failures(each))]
        if not spoiled:
            return trial
        whole = self._check(commit, [check._replace(only=()) for check in spoiled])
        return Trial([*trial.results.values(), *whole])

    def run_again(self, commit: str, check: Check) -> Trial:
        """Runs a check whole, with no remembered result in its place."""
        return Trial(self._check(commit, [check._replace(only=())], afresh=True))

    def _check(self, commit: str, checks: list[Check], afresh: bool = False) -> list[Result]:
        with self._turn:
            return self._runner.check(self._checkout, commit, checks, afresh=afresh)


def failures(tests: Tests) -> list[Test]:
    return [test for test, status in tests.items() if status == "failed"]
