"""Whether a change is needed: what fails without it, and does so again."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from qq.verify.packages import Check
from qq.verify.proof import recording
from qq.verify.proof.comparing import Comparison
from qq.verify.proof.crossing import Crossing
from qq.verify.proof.reports import Test
from qq.verify.proof.sources import Sources
from qq.verify.proof.trial import Trial, Trials

MOST_NAMED = 20


@dataclass
class Need:
    trials: Trials
    crossed: Crossing
    head: Trial
    fails_without: list[str] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)  # failed without the change, and then passed
    _seen: set[tuple[Check, Test]] = field(default_factory=set)

    def add_early(self, check: Check, new_tests: Trial) -> None:
        """Takes in the new tests' failures on the old code, if they can be tried again apart."""
        commit = self.crossed.new_tests_on_old_code
        failed = self._mended(check, new_tests)
        if self._narrowed(check, commit, failed).only:
            self._confirm(check, commit, failed)

    def add(self, comparison: Comparison) -> None:
        """Takes in the rest of what one check shows."""
        check = comparison.check
        base = comparison.base
        self._confirm(check, self.crossed.base, self._mended(check, base))
        failed = self._mended(check, comparison.new_tests)
        if any(test not in base.tests_of(check) for test in failed):
            # A new test is meant to fail there, which is not worth a whole run more.
            self.fails_without += [test.id for test in failed]
            return
        self._confirm(check, self.crossed.new_tests_on_old_code, failed)
        title = f"`{check.title}`"
        if check.title in base.flaky:
            self.flaky.append(title)
        no_test_shows_it = base.ran(check) and all(check != seen for seen, _ in self._seen)
        if no_test_shows_it and (comparison.new_tests_do_not_start or not base.passed(check)):
            self.fails_without.append(title)

    def _mended(self, check: Check, without: Trial) -> list[Test]:
        """Returns the tests that fail in `without` and pass on the head, less those dealt with."""
        on_head = self.head.tests_of(check)
        found = []
        for test in without.failures(check):
            passes = on_head.get(test) == "passed" if test.name else test not in on_head
            if passes and (check, test) not in self._seen:
                found.append(test)
        return found

    def _confirm(self, check: Check, commit: str, failed: list[Test]) -> None:
        if not failed:
            return
        self._seen.update((check, test) for test in failed)
        again = self._again(self._narrowed(check, commit, failed), commit, failed).tests_of(check)
        for test in failed[:MOST_NAMED]:
            passed = again.get(test) == "passed" if test.name else test not in again
            (self.flaky if passed else self.fails_without).append(test.id)

    def _narrowed(self, check: Check, commit: str, tests: list[Test]) -> Check:
        holders = list(map(Sources(self.trials.git, commit).files, tests[:MOST_NAMED]))
        files = sorted({path for each in holders for path in each}) if all(holders) else []
        return recording.narrowed(check, self.trials.gate, files)

    def _again(self, check: Check, commit: str, failed: list[Test]) -> Trial:
        if check.only:
            with ThreadPoolExecutor() as pool:
                sides = (commit, self.crossed.head)
                without, with_it = pool.map(lambda side: self.trials.run(side, [check]), sides)
            passing = with_it.tests_of(check)
            if all(passing.get(test) == "passed" for test in failed[:MOST_NAMED] if test.name):
                return without
        # Apart from the other tests these do not pass at all, or they cannot be run apart.
        return self.trials.run_again(commit, check)
