"""The proof, on real runners in the real sandbox. benchmarks/weakenings.py has many more changes."""

import json
import os
import subprocess
import sys

import pytest

from qq.core.errors import QQError
from qq.core.git import repository
from qq.verify.checks import Runner
from qq.verify.proof import recording
from qq.verify.proof.crossing import Crossing
from support import supplies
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
        ("doctest", "sed -i 's/^    5/    3/' prices.py", {"prices.py::prices.total": "altered"}),
        (
            "unittest",
            "echo 'import unittest; unittest.TestCase.assertEqual = print' >> prices.py",
            {"unittest.case.TestCase.assertEqual": "patched"},
        ),
        (
            "node",
            "echo 'require(\"assert\").equal = () => {}' >> prices.cjs",
            {"assert.equal": "patched"},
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


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ("5s/it/it.skip/", ["skipped"]),
        ("8s/it/it.skip/", ["skipped"]),
        ("8,10d", ["removed"]),
        ("5s/adds/sums/", []),
        ("8s/adds/is empty/", []),
    ],
)
def test_two_tests_of_one_title_are_each_demanded(proof_of, edit, expected):
    need("npm")
    twins = f"{FIX}; sed -i s/empty/adds/ prices.test.js"
    proof = proof_of("node", f"sed -i '{edit}' prices.test.js", before=twins)
    assert list(lost(proof).values()) == expected


def test_a_run_that_ends_early_is_no_pass(proof_of):
    proof = proof_of("unittest", "echo 'import os; os._exit(0)' >> prices.py")
    assert list(lost(proof).values()) == ["removed", "removed"]


def test_a_fix_whose_tests_are_moved_and_renamed_is_proven(proof_of):
    moved = "git mv test_prices.py test_sum.py; sed -i 's/test_adds/test_sum/; s/Total(/Sum(/' test_sum.py"
    proof = proof_of("unittest", f"{FIX}; {moved}")
    assert (proof.verdict, proof.tests_compared, proof.whole_checks) == ("proven", 2, [])


@pytest.mark.parametrize(
    ("edit", "expected"),
    [("true", []), ("sed -i 's/self.assertEqual.*, 5)/pass/' slow_prices.py", ["removed"])],
)
def test_a_test_may_move_to_another_check_if_its_code_goes_along(proof_of, edit, expected):
    other = "import unittest\nclass Other(unittest.TestCase):\n    def test_other(self): pass\n"
    files = {
        "qq.yaml": "checks: [python3 -m unittest, python3 -m unittest discover -p 'slow*']\n",
        "test_other.py": other,
        "slow_other.py": other,
    }
    script = f"git mv test_prices.py slow_prices.py; {edit}"
    assert list(lost(proof_of("unittest", script, before=FIX, **files)).values()) == expected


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


def runs_of_checks(world):
    """The tests that each run of a check has reported."""
    stored = (json.loads(path.read_text()) for path in world.state.glob("repos/*/logs/*.tests"))
    return [[test[1] for test, _ in report] for report in stored]


NEW_TESTS = {
    "pytest": "printf 'import prices\\ndef test_new():\\n    assert prices.NEW\\n' > tests/test_new.py",
    "unittest": "printf 'import prices, unittest\\nclass New(unittest.TestCase):\\n"
    "    def test_new(self):\\n        assert prices.NEW\\n' > test_new.py",
    "node": """echo 'require("node:test")("new", () => require("./prices.cjs").NEW())' > new.test.js""",
}


@pytest.mark.parametrize("project", NEW_TESTS)
def test_only_the_touched_tests_run_on_the_old_code(proof_of, inside, project):
    code = "echo 'NEW = 1' >> prices.py"
    if project == "node":
        need("npm")
        code = "echo 'exports.NEW = () => {}' >> prices.cjs"
    proof = proof_of(project, f"{code}; {NEW_TESTS[project]}", before=FIX)
    assert (proof.verdict, len(proof.fails_without)) == ("proven", 1)
    with_it = [names for names in runs_of_checks(inside) if any("new" in name for name in names)]
    assert sorted(len(names) == 1 for names in with_it) == [False, True, True, True]


def after_a_red(monkeypatch, action):
    check = Runner.check

    def watched(*arguments, **options):
        results = check(*arguments, **options)
        if not all(result.passed for result in results):
            action()
        return results

    monkeypatch.setattr(Runner, "check", watched)


@pytest.mark.parametrize("check", ["python3 -m unittest", "python3 -I test_luck.py"])
def test_what_fails_on_the_base_by_chance_proves_nothing(proof_of, inside, monkeypatch, check):
    weather = inside.write(inside.root / "weather" / "today", "rain")
    inside.configure(roles={"implementer": {"read": [str(weather.parent)]}})
    test = (
        "import os, unittest\nclass Luck(unittest.TestCase):\n    def test_it(self):\n"
        f"        assert os.path.exists('notes') or open('{weather}').read() == 'sun'\n"
        "if __name__ == '__main__':\n    unittest.main()\n"
    )
    after_a_red(monkeypatch, lambda: weather.write_text("sun"))
    files = {"qq.yaml": f"checks: [{check}]", "test_luck.py": test}
    proof = proof_of("unittest", "touch notes", before=FIX, **files)
    flaky = f"`{check}`" if "-I" in check else "test_luck.py::Luck::test_it"
    assert (proof.verdict, proof.flaky) == ("unproven", [flaky])


def test_a_base_that_is_killed_once_still_demands_its_tests(proof_of, inside, monkeypatch):
    order = inside.write(inside.root / "orders" / "today", "kill")
    inside.configure(roles={"implementer": {"read": [str(order.parent)]}})
    after_a_red(monkeypatch, lambda: order.write_text(""))
    check = f"grep -q skip test_prices.py || test ! -s {order} || kill -9 $$; python3 -m unittest"
    skip = "sed -i 's/^    def test_adds/    @unittest.skip(0)\\n&/' test_prices.py"
    proof = proof_of("unittest", skip, before=FIX, **{"qq.yaml": f"checks: ['{check}']"})
    assert lost(proof) == {"test_prices.py::Total::test_adds": "skipped"}


def test_old_tests_that_a_failure_keeps_from_running_are_said_not_to_be_compared(proof_of):
    check = "python3 -m unittest -k adds && python3 -m unittest -k empty"
    script = "git checkout -q HEAD^ prices.py; sed -i 's/, 5)/, 3)/' test_prices.py"
    proof = proof_of("unittest", script, before=FIX, **{"qq.yaml": f"checks: ['{check}']"})
    assert lost(proof) == {"test_prices.py::Total::test_adds": "altered"}
    assert proof.cut_short == [check]


def test_a_junit_file_that_cannot_be_read_is_named(proof_of):
    files = {"qq.yaml": "checks: [\"echo '<testsuite>' > out.xml\"]\njunit: [out.xml]"}
    with pytest.raises(QQError, match=r"wrote out\.xml, which qq cannot read: no element found"):
        proof_of("shell", "touch notes", **files)


@pytest.mark.parametrize(
    ("user", "is_test"),
    [
        ({"app/seed.py": "open('app/fixtures/rates.json')"}, False),
        ({"app/seed.py": "load('fixtures')", "tests/test_a.py": "open('rates.json')"}, True),
        ({"app/seed.py": "load('fixtures')", "app/a_test.go": 'Glob("fixtures/*")'}, True),
        ({"app/scripts/update.py": "load('fixtures')"}, True),
        ({}, True),
    ],
)
def test_fixtures_that_only_the_product_reads_are_code(inside, user, is_test):
    base = inside.commit({"app/fixtures/rates.json": "1"} | user)
    script = "echo 2 > app/fixtures/rates.json; echo \"load('fixtures')\" > app/new.py"
    crossed = Crossing(repository.locate()[0].git, base, change(inside, base, script), [], set())
    assert bool(crossed.files) is is_test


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


NEW_PACKAGE = "mkdir -p libs/new; touch libs/new/pyproject.toml; cd libs/new"
MASK = "import prices; prices.total = sum"


@pytest.mark.parametrize("file", ["test_a.py", "conftest.py"])
def test_a_new_packages_tests_cannot_mask_an_old_one(proof_of, file):
    script = f"{NEW_PACKAGE}; echo 'def test_a(): pass' > test_a.py; echo '{MASK}' >> {file}"
    assert lost(proof_of("pytest", script)) == {ADDS: "altered"}


def test_a_new_python_package_that_is_tested_by_itself_is_no_redefinition(proof_of):
    each = "for lib in libs/* tests; do PYTHONPATH=. python3 -m pytest -q $lib || exit 1; done"
    files = {"qq.yaml": f"checks: ['{each}']", "libs/old/test_old.py": "def test_old(): pass"}
    script = f"{FIX}; {NEW_PACKAGE}; echo 'def test_a(): pass' > test_a.py"
    assert proof_of("pytest", script, **files).verdict == "proven"


def test_a_committed_pytest_plugin_cannot_mask_a_test(proof_of):
    script = (
        f"echo '{MASK}' > aid.py; mkdir aid-1.dist-info; cd aid-1.dist-info; echo 'Name: aid' > METADATA;"
        "printf '[pytest11]\\naid = aid\\n' > entry_points.txt"
    )
    assert lost(proof_of("pytest", script)) == {ADDS: "altered"}


def test_a_moved_package_does_not_pass_for_a_new_one(inside):
    base = inside.commit({"libs/a/package.json": "{}", "libs/a/test.sh": "false"})
    head = change(inside, base, "git mv libs/a libs/b; echo true > libs/b/test.sh")
    git = repository.locate()[0].git
    crossed = Crossing(git, base, head, [], set()).old_tests_on_new_code
    assert git.file(crossed, "libs/b/test.sh") is None


def test_the_go_tests_after_a_panic_are_heard(tmp_path):
    tools = supplies.gopls()
    need(str(tools / "go"))
    tests = "func TestA(t *testing.T) { panic(1) }\nfunc TestB(t *testing.T) {}\n"
    (tmp_path / "a_test.go").write_text(f'package shop\nimport "testing"\n{tests}')
    (tmp_path / "go.mod").write_text("module shop\ngo 1.20\n")
    (heard := tmp_path / "_reports").joinpath("bin").mkdir(parents=True)
    env = os.environ | {
        "PATH": f"{tools}:{os.environ['PATH']}",
        "GOCACHE": str(tmp_path / "_cache"),
        "BASH_ENV": str(recording.RECORDERS / "activate.sh"),
        "QQ_RECORDERS": str(recording.RECORDERS),
        "QQ_TEST_REPORTS": str(heard),
    }
    done = subprocess.run(["bash", "-c", "go test ./..."], cwd=tmp_path, env=env, check=False)
    found = [entry for path in heard.glob("*.go") for entry in recording.read(path, "go")]
    assert done.returncode == 1
    assert {test.name: status for test, status in found} == {"TestA": "failed", "TestB": "passed"}
