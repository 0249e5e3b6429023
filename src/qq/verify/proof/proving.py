"""Making a proof, top to bottom: cross the tests, run them, and compare."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from qq.core.git import Git
from qq.verify.checks import Runner
from qq.verify.packages import Check
from qq.verify.proof import matching, names, recording
from qq.verify.proof.comparing import Comparison
from qq.verify.proof.crossing import Crossing
from qq.verify.proof.need import MOST_NAMED, Need
from qq.verify.proof.record import How, Proof, Redefinition, Verdict
from qq.verify.proof.reports import Test
from qq.verify.proof.sources import Sources
from qq.verify.proof.trial import Trial, Trials
from qq.verify.results import Result


def prove(
    runner: Runner,
    checkout: Git,
    *,
    base: str,
    head: str,
    checks: list[Check],
    on_head: list[Result],
) -> Proof:
    """Compares `head`, on which `checks` have passed as `on_head` says, with `base`."""
    trials = Trials(runner, checkout)
    head_trial = Trial(on_head)
    reported = [test for tests in head_trial.tests.values() for test in tests]
    crossed = Crossing(
        trials.git,
        base,
        head,
        checks,
        reported={test.suite for test in reported if not _is_in_docstring(test)},
        with_examples={test.suite for test in reported if _is_in_docstring(test)},
    )
    prover = _Prover(trials, crossed, Sources(trials.git, base), Sources(trials.git, head))
    need = Need(trials, crossed, head_trial)
    compared = prover.compare(head_trial, need)
    redefined: dict[str, Redefinition] = {}
    for comparison in compared:
        need.add(comparison)
        elsewhere = [test for other in compared if other is not comparison for test in other.added]
        for found in prover.redefinitions(comparison, elsewhere):
            redefined.setdefault(found.test, found)
    verdict: Verdict = "proven" if need.fails_without else "unproven"
    return Proof(
        verdict="redefined" if redefined else verdict,
        base=base,
        tests_compared=sum(len(each.demanded) for each in compared),
        whole_checks=[each.check.title for each in compared if not each.demanded],
        fails_without=list(dict.fromkeys(need.fails_without))[:MOST_NAMED],
        redefined=list(redefined.values()),
        harness_edits=crossed.harness_files,
        unmeasured=[each.check.title for each in compared if not each.base.ran(each.check)],
        flaky=list(dict.fromkeys(need.flaky))[:MOST_NAMED],
        cut_short=[each.check.title for each in compared if each.is_cut_short],
    )


def _is_in_docstring(test: Test) -> bool:
    """Whether a test is an example in Python code. Runners name those after their module."""
    path = PurePosixPath(test.suite)
    module = path.parent.name if path.stem == "__init__" else path.stem
    is_code = path.suffix == ".py" and not names.is_test(test.suite)
    return is_code and module in test.name.split(".")


@dataclass(frozen=True)
class _Prover:
    trials: Trials
    crossed: Crossing
    old_sources: Sources
    new_sources: Sources

    def compare(self, head: Trial, need: Need) -> list[Comparison]:
        """Runs each pairing of code and tests that differs from the others."""
        crossed = self.crossed
        # The old tests run whole: a new test can mask any of them, by patching the code.
        wanted = dict.fromkeys([crossed.base, crossed.old_tests_on_new_code], crossed.checks)
        touched = {check: self._touched(check, head) for check in crossed.checks}
        wanted.setdefault(crossed.new_tests_on_old_code, list(filter(None, touched.values())))
        wanted.pop(crossed.head, None)
        with ThreadPoolExecutor() as pool:
            running = {
                commit: pool.submit(self.trials.run, commit, wanted[commit]) for commit in wanted
            }
            if new_tests := running.get(crossed.new_tests_on_old_code):
                for check in crossed.checks:  # while the whole runs go on
                    need.add_early(check, new_tests.result())
        found = {commit: each.result() for commit, each in running.items()} | {crossed.head: head}
        compared = []
        for check in crossed.checks:
            comparison = Comparison(
                check=check,
                base=found[crossed.base],
                head=head,
                old_tests=found[crossed.old_tests_on_new_code],
                new_tests=found[crossed.new_tests_on_old_code if touched[check] else crossed.base],
                old_source=self.old_sources.text,
                new_source=self.new_sources.text,
            )
            compared.append(comparison)
        return compared

    def _touched(self, check: Check, head: Trial) -> Check | None:
        """Returns the check, kept to the touched tests where it can be; None if it has none."""
        tests = head.tests_of(check)
        files = self.crossed.test_files_alone
        if not (tests and files):
            return check
        suites = {test.suite for test in tests}
        own_names = set(map(matching.own_name, tests))
        own = [path for path, in_go in files.items() if path in suites or in_go & own_names]
        return recording.narrowed(check, self.trials.gate, own) if own else None

    def redefinitions(
        self, comparison: Comparison, elsewhere: list[Test]
    ) -> Iterator[Redefinition]:
        check = comparison.check
        lost: dict[Test, How] = comparison.lost_on_head(elsewhere)
        if altered := [test for test in comparison.altered() if test not in lost]:
            # A flaky test is no ground for calling a claim false.
            second = self.trials.run_again(self.crossed.old_tests_on_new_code, check)
            again = replace(comparison, old_tests=second)
            lost |= dict.fromkeys(sorted(set(altered) & set(again.altered())), "altered")
        for test, how in lost.items():
            files = self.old_sources.files(test) or tuple(self.crossed.files)
            yield Redefinition(test.id, how, files)
        for name in comparison.patched():
            yield Redefinition(name, "patched")
        if comparison.red_for_no_test and self._is_red_as_a_whole(comparison):
            yield Redefinition(f"`{check.title}`", "altered", tuple(self.crossed.files))

    def _is_red_as_a_whole(self, comparison: Comparison) -> bool:
        """Tries the check again with the new tests too, as a floor on coverage needs them."""
        if comparison.old_tests.tests_of(comparison.check):
            commit = self.crossed.new_test_code_on_the_old_rest()
        else:
            commit = self.crossed.old_and_added_tests_on_new_code()
        if commit == self.crossed.head:
            return False
        return not self.trials.run(commit, [comparison.check]).passed(comparison.check)
