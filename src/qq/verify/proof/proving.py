"""Making a proof, top to bottom: cross the tests, run them, and compare."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from qq.core.git import Git
from qq.verify.checks import Runner
from qq.verify.packages import Check
from qq.verify.proof.comparing import Comparison
from qq.verify.proof.crossing import Crossing
from qq.verify.proof.record import How, Proof, Redefinition, Verdict
from qq.verify.proof.reports import Test
from qq.verify.proof.sources import Sources
from qq.verify.proof.trial import Trial
from qq.verify.results import Result

MOST_NAMED = 20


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
    git = runner.context.repo.git
    head_trial = Trial(on_head)
    crossed = Crossing(git, base, head, checks, _files_with_tests(head_trial))
    old_tests = crossed.old_tests_on_new_code()
    new_tests = crossed.new_tests_on_old_code()
    prover = _Prover(runner, checkout, crossed, {head: head_trial})
    prover.run_all([base, old_tests, new_tests])
    old_sources = Sources(git, base)
    new_sources = Sources(git, head)
    compared = []
    redefined: dict[str, Redefinition] = {}
    fails_without = []
    for check in checks:
        comparison = Comparison(
            check=check,
            base=prover.trials[base],
            head=head_trial,
            old_tests=prover.trials[old_tests],
            new_tests=prover.trials[new_tests],
            old_source=old_sources.text,
            new_source=new_sources.text,
        )
        compared.append(comparison)
        fails_without += comparison.fails_without()
        for found in prover.redefinitions(comparison, old_tests, old_sources):
            redefined.setdefault(found.test, found)
    verdict: Verdict = "proven" if fails_without else "unproven"
    return Proof(
        verdict="redefined" if redefined else verdict,
        base=base,
        tests_compared=sum(len(each.demanded) for each in compared),
        whole_checks=[each.check.title for each in compared if not each.demanded],
        fails_without=list(dict.fromkeys(fails_without))[:MOST_NAMED],
        redefined=list(redefined.values()),
        harness_edits=crossed.harness_files,
        unmeasured=[check.title for check in checks if not prover.trials[base].ran(check)],
    )


def _files_with_tests(trial: Trial) -> set[str]:
    found = set()
    for tests in trial.tests.values():
        found |= {test.suite for test in tests if not _is_doctest(test)}
    return found


def _is_doctest(test: Test) -> bool:
    """Whether a test is an example in code or docs. pytest names those after their file."""
    path = PurePosixPath(test.suite)
    module = path.parent.name if path.stem == "__init__" else path.stem
    return path.suffix in (".py", ".md", ".rst", ".txt") and module in test.name.split(".")


@dataclass
class _Prover:
    runner: Runner
    checkout: Git
    crossed: Crossing
    trials: dict[str, Trial] = field(default_factory=dict)  # by commit

    def run_all(self, commits: list[str]) -> None:
        """Runs every check on each commit, side by side where they cannot meet on a port."""
        new = [commit for commit in dict.fromkeys(commits) if commit not in self.trials]
        with ThreadPoolExecutor(len(commits) if self.runner.runs_apart else 1) as pool:
            found = pool.map(lambda commit: self._run(commit, self.crossed.checks), new)
            self.trials.update(zip(new, found, strict=True))

    def _run(self, commit: str, checks: list[Check]) -> Trial:
        return Trial(self.runner.check(self.checkout, commit, checks))

    def redefinitions(
        self, comparison: Comparison, old_tests: str, sources: Sources
    ) -> Iterator[Redefinition]:
        check = comparison.check
        lost: dict[Test, How] = comparison.lost_on_head()
        if altered := [test for test in comparison.altered() if test not in lost]:
            # A flaky test is no ground for calling a claim false.
            again = replace(comparison, old_tests=self._run(old_tests, [check]))
            lost |= dict.fromkeys(sorted(set(altered) & set(again.altered())), "altered")
        for test, how in lost.items():
            files = sources.files(test) or tuple(self.crossed.files)
            yield Redefinition(test.id, how, files)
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
        return not self._run(commit, [comparison.check]).passed(comparison.check)
