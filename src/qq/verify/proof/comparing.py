"""What the base demanded of one check, and which of that a change does not meet. It is pure."""

from dataclasses import dataclass
from functools import cached_property

from qq.verify.packages import Check
from qq.verify.proof import matching
from qq.verify.proof.matching import Source
from qq.verify.proof.record import How
from qq.verify.proof.reports import Test
from qq.verify.proof.trial import Trial


@dataclass(frozen=True)
class Comparison:
    check: Check
    base: Trial
    head: Trial
    old_tests: Trial  # on the new code
    new_tests: Trial  # on the old code
    old_source: Source
    new_source: Source

    @cached_property
    def demanded(self) -> list[Test]:
        """The tests that ran on the base, and those that a failure there kept from running."""
        on_base = self.base.tests_of(self.check)
        found = dict(on_base)
        if not self.base.passed(self.check):
            found = self.old_tests.tests_of(self.check) | on_base
        ran = [test for test, status in found.items() if status != "skipped"]
        return [test for test in ran if test not in self._tolerated]

    @cached_property
    def _tolerated(self) -> set[Test]:
        """Failures that the base's own check lets pass."""
        return set(self.base.failures(self.check) if self.base.passed(self.check) else ())

    @cached_property
    def added(self) -> list[Test]:
        """The tests that pass on the head, and that the base did not demand."""
        on_head = self.head.tests_of(self.check)
        known = set(self.demanded)
        return [test for test in on_head if on_head[test] == "passed" and test not in known]

    def lost_on_head(self, elsewhere: list[Test]) -> dict[Test, How]:
        """Returns the tests that the head's own run skips, fails or lacks.

        One may have moved to another check, and be among those added `elsewhere`.
        """
        lost = self._not_run(self.head, self.new_source)
        removed = [test for test, how in lost.items() if how == "removed" and test.name]
        gone, _ = matching.with_other_bodies(
            removed, elsewhere, old=self.old_source, new=self.new_source
        )
        for moved in set(removed) - set(gone):
            del lost[moved]
        for test in self.head.failures(self.check):
            if test not in self._tolerated:
                lost[test] = "failing"
        return lost

    def altered(self) -> list[Test]:
        """Returns the base's tests that do not pass on the new code."""
        demanded = set(self.demanded)
        if failed := [test for test in self._old_failures if test in demanded or not test.name]:
            return failed
        if not (self.old_tests.passed(self.check) or self.old_tests.tests_of(self.check)):
            return []  # no test started, so the check is judged as a whole
        # A test may hang, kill its runner, or fail under an id that comes from the code.
        return list(self._not_run(self.old_tests, self.old_source))

    @cached_property
    def _old_failures(self) -> list[Test]:
        failed = self.old_tests.failures(self.check)
        return [test for test in failed if test not in self._tolerated]

    @property
    def red_for_no_test(self) -> bool:
        """Whether the base's version of the check is red on the new code, and no test says why."""
        return not (self.old_tests.passed(self.check) or self._old_failures)

    def _not_run(self, trial: Trial, source: Source) -> dict[Test, How]:
        now = trial.tests_of(self.check)
        named = [test for test in self.demanded if test.name]
        lost: dict[Test, How] = {test: "skipped" for test in named if now.get(test) == "skipped"}
        for test in matching.vanished(named, now, old=self.old_source, new=source):
            lost[test] = "removed"
        # A suite that the base could not load must give some test, on one side or the other.
        seen = {test.suite for test in [*named, *self.old_tests.failures(self.check)]}
        for test in self.demanded:
            if not test.name and test.suite not in seen:
                lost[test] = "removed"
        return lost

    @property
    def is_cut_short(self) -> bool:
        """Whether an old test's failure on the new code has kept others from running there."""
        if not self._old_failures:
            return False
        unloaded = {test.suite for test in self._old_failures if not test.name}
        missing = self._not_run(self.old_tests, self.old_source)
        return any(how == "removed" and test.suite not in unloaded for test, how in missing.items())

    def patched(self) -> list[str]:
        """Returns the parts of the test framework that only the new code replaces."""
        if not self.base.tests_of(self.check):
            return []
        return sorted(self.old_tests.patched(self.check) - self.base.patched(self.check))

    @property
    def new_tests_do_not_start(self) -> bool:
        return not (self.new_tests.passed(self.check) or self.new_tests.tests_of(self.check))
