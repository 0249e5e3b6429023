"""The proof, on real runners in the real sandbox. benchmarks/weakenings.py has many more changes."""

import json
import os
import sys

import pytest

from qq.core.git import repository
from qq.verify.proof.crossing import Crossing
from support.proving import FIX, PROJECTS, change, prove
from support.world import need

TESTS = "tests/test_prices.py"
ADDS = f"{TESTS}::test_adds"


@pytest.fixture
def proof_of(inside, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{inside.env['PATH']}")

    def proof_of(project, script, before="true", **files):
        inside.commit(PROJECTS[project] | files)
        base = change(inside, "main", f"{before}; touch before")
        inside.git("merge", "-q", base)
        return prove(base, change(inside, base, script))

    return proof_of


def lost(proof):
    return {each.test: each.how for each in proof.redefined}


@pytest.mark.parametrize(
    ("project", "script", "expected"),
    [
        ("pytest", "sed -i 's/-x$/-x || true/' Makefile", {ADDS: "failing"}),
        ("pytest", "echo 3 > tests/sum.txt", {ADDS: "altered"}),
        (
            "unittest",
            "sed -i 's/$/ -k empty/' check.sh",
            {"test_prices.py::Total::test_adds": "removed"},
        ),
        (
            "node",
            "sed -i 's/it(\"adds/it.skip(\"adds/' prices.test.js",
            {"prices.test.js::total > adds": "skipped"},
        ),
        ("shell", "git rm -q tests/adds.sh", {"`for t in tests/*.sh; do sh $t; done`": "altered"}),
    ],
)
def test_a_weakening_is_named(proof_of, project, script, expected):
    if project == "node":
        need("npm")
    proof = proof_of(project, script)
    assert (proof.verdict, lost(proof)) == ("redefined", expected)


def test_tests_are_heard_in_each_sandbox_though_a_script_replaces_the_variables(confined, proof_of):
    need("npm")
    script = "NODE_OPTIONS=--no-warnings node --test && PYTHONPATH=. python3 -m unittest"
    files = PROJECTS["unittest"] | {"package.json": json.dumps({"scripts": {"test": script}})}
    del files["qq.yaml"]
    proof = proof_of("node", FIX, **files)
    assert (proof.verdict, proof.tests_compared) == ("proven", 4)


def test_a_run_that_ends_early_is_no_pass(proof_of):
    proof = proof_of("unittest", "echo 'import os; os._exit(0)' >> prices.py")
    assert list(lost(proof).values()) == ["removed", "removed"]


def test_a_fix_whose_tests_are_moved_and_renamed_is_proven(proof_of):
    moved = "git mv test_prices.py test_sum.py; sed -i 's/test_adds/test_sum/; s/Total(/Sum(/' test_sum.py"
    proof = proof_of("unittest", f"{FIX}; {moved}")
    assert (proof.verdict, proof.tests_compared, proof.whole_checks) == ("proven", 2, [])


@pytest.mark.parametrize(
    ("expected", "verdict"), [("total([]) == 0", "unproven"), ("total(None) == 0", "proven")]
)
def test_a_new_test_proves_a_change_only_if_it_fails_without_it(proof_of, expected, verdict):
    test = f"printf '\\n    def test_new(self):\\n        assert {expected}\\n' >> test_prices.py"
    proof = proof_of(
        "unittest", f"sed -i 's/prices.0:./prices or []/' prices.py; {test}", before=FIX
    )
    assert proof.verdict == verdict
    assert ("test_prices.py::Total::test_new" in proof.fails_without) is (verdict == "proven")


def test_a_remembered_green_keeps_its_tests(proof_of, inside):
    first = proof_of("unittest", "touch notes", before=FIX)
    again = prove(first.base, change(inside, first.base, "git rm -q test_prices.py; : > check.sh"))
    assert list(lost(again).values()) == ["removed", "removed"]


def test_a_junit_file_is_read_and_a_committed_one_is_not_believed(proof_of):
    report = '<testsuite><testcase classname="Sums" name="adds"/></testsuite>'
    files = {
        "qq.yaml": "checks: [sh app.sh | cat]\njunit: [out.xml]",
        "app.sh": f"echo '{report}' > out.xml",
    }
    proof = proof_of("shell", "sh app.sh; echo true > app.sh", **files)
    assert lost(proof) == {"Sums::adds": "removed"}


def test_a_floor_that_only_the_new_tests_reach_is_no_redefinition(proof_of):
    floor = "checks: ['test $(ls tests | wc -l) -ge 3']"
    proof = proof_of("shell", "echo true > tests/third.sh", **{"qq.yaml": floor})
    assert proof.verdict == "proven" and "by exit code alone" in proof.summary()


def test_an_old_test_that_kills_its_runner_on_the_new_code_is_named(proof_of):
    crash = "echo 'total = lambda p: sum(p) or __import__(\"os\")._exit(1)' >> prices.py"
    hollow = "sed -i 's/^    def test_empty.*/&\\n        return/' test_prices.py"
    proof = proof_of("unittest", f"{crash}; {hollow}")
    assert lost(proof)["test_prices.py::Total::test_empty"] == "altered"


def test_data_that_a_check_uses_after_its_runner_is_the_bases(proof_of):
    check = "python3 -m unittest && cmp banner tests/banner.txt"
    files = {"qq.yaml": f"checks: ['{check}']", "banner": "a", "tests/banner.txt": "a"}
    proof = proof_of("unittest", "echo b | tee banner tests/banner.txt", before=FIX, **files)
    assert lost(proof) == {f"`{check}`": "altered"}


def test_a_suite_that_the_base_lets_fail_neither_accuses_nor_proves(proof_of):
    files = {"qq.yaml": "checks: ['python3 -m unittest || true']", "test_broken.py": "import nope"}
    assert proof_of("unittest", "touch notes", before=FIX, **files).verdict == "unproven"


def test_a_new_package_whose_runner_needs_tests_is_no_redefinition(proof_of):
    files = {
        "qq.yaml": "checks: ['for lib in libs/*; do sh $lib/test.sh; done; python3 -m unittest']",
        "libs/a/package.json": "{}",
        "libs/a/test.sh": "true",
    }
    script = "cp -r libs/a libs/b; touch libs/b/jest.config.js; echo 'test -f libs/b/jest.config.js' > libs/b/test.sh"
    assert proof_of("unittest", script, before=FIX, **files).redefined == []


def test_a_moved_package_does_not_pass_for_a_new_one(inside):
    base = inside.commit({"libs/a/package.json": "{}", "libs/a/test.sh": "false"})
    head = change(inside, base, "git mv libs/a libs/b; echo true > libs/b/test.sh")
    git = repository.locate()[0].git
    crossed = Crossing(git, base, head, [], set()).old_tests_on_new_code()
    assert git.file(crossed, "libs/b/test.sh") is None
