"""Running some checks on a commit, and how they went, test by test."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Trials:
    runner: Runner
    checkout: Git

    @property
    def git(self) -> Git:
        return self.runner.context.repo.git

    def run(self, commit: str, checks: list[Check]) -> Trial:
        trial = Trial(self.runner.check(self.checkout, commit, checks))
        # A part of the tests may fall short of a floor on coverage, and so end the check early.
        spoiled = []
        for check in checks:
            if (
                check.only
                and trial.ran(check)
                and not (trial.passed(check) or trial.failures(check))
            ):
                spoiled.append(check._replace(only=()))
        if not spoiled:
            return trial
        return Trial([*trial.results.values(), *self.runner.check(self.checkout, commit, spoiled)])

    def run_again(self, commit: str, check: Check) -> Trial:
        """Runs a check whole, with no remembered result in its place."""
        return Trial(self.runner.check(self.checkout, commit, [check], afresh=True))

    def run_together(self, wanted: list[tuple[str, list[Check]]]) -> list[Trial]:
        """Runs checks on several commits, side by side where they cannot meet on a port."""
        with ThreadPoolExecutor(None if self.runner.runs_apart else 1) as pool:
            return list(pool.map(lambda each: self.run(*each), wanted))


def failures(tests: Tests) -> list[Test]:
    return [test for test, status in tests.items() if status == "failed"]
