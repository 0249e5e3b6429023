"""Whether a change is needed: what fails without it, and does so again."""

from dataclasses import dataclass, field

from qq.verify.packages import Check
from qq.verify.proof import recording
from qq.verify.proof.comparing import Comparison
from qq.verify.proof.reports import Test
from qq.verify.proof.sources import Sources
from qq.verify.proof.trial import Trial, Trials

MOST_NAMED = 20


@dataclass
class Need:
    trials: Trials
    base: str
    head: str
    new_tests: str  # the commit that has them on the old code
    fails_without: list[str] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)  # failed without the change, and then passed

    def add(self, comparison: Comparison) -> None:
        """Takes in what one check shows."""
        check = comparison.check
        on_base = comparison.mended(comparison.base)
        with_new_tests = comparison.mended(comparison.new_tests)
        if on_base:
            self._confirm(comparison, self.base, on_base)
        if others := [test for test in with_new_tests if test not in on_base]:
            self._confirm(comparison, self.new_tests, others)
        if on_base or others or not comparison.base.ran(check):
            return
        title = f"`{check.title}`"
        if comparison.new_tests_do_not_start and comparison.base.passed(check):
            self.fails_without.append(title)
        elif not comparison.base.passed(check):
            passes_now = self.trials.run_again(self.base, check).passed(check)
            (self.flaky if passes_now else self.fails_without).append(title)

    def _confirm(self, comparison: Comparison, commit: str, failed: list[Test]) -> None:
        check = comparison.check
        failed = failed[:MOST_NAMED]
        narrowed = self._narrowed(check, commit, failed)
        known = comparison.base.tests_of(check)
        if not narrowed.only and any(test not in known for test in failed):
            # A new test is meant to fail there, which is not worth a whole run more.
            self.fails_without += [test.id for test in failed]
            return
        again = self._again(narrowed, commit, failed).tests_of(check)
        for test in failed:
            passed = again.get(test) == "passed" if test.name else test not in again
            (self.flaky if passed else self.fails_without).append(test.id)

    def _narrowed(self, check: Check, commit: str, tests: list[Test]) -> Check:
        sources = Sources(self.trials.git, commit)
        holders = [sources.files(test) for test in tests]
        files = sorted({path for each in holders for path in each}) if all(holders) else []
        return recording.narrowed(check, self.trials.runner.gate, files)

    def _again(self, check: Check, commit: str, failed: list[Test]) -> Trial:
        if check.only:
            without, with_it = self.trials.run_together([(commit, [check]), (self.head, [check])])
            passing = with_it.tests_of(check)
            if all(passing.get(test) == "passed" for test in failed if test.name):
                return without
        # Apart from the other tests these do not pass at all, or they cannot be run apart.
        return self.trials.run_again(commit, check._replace(only=()))
