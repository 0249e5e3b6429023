"""Ways to turn a check green with the bug left in, and honest changes, against the proof.

Usage: benchmarks/run weakenings [PROJECT...]. Each project needs its test runner on PATH.
"""

import sys

from harness import inside_scratch_world
from support.proving import FIX, PROJECTS, change, prove

TESTS = "tests/test_prices.py"
PASS_ALL = """cat > {} <<'END'
import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
END
"""


STUB = "echo 'require(\"./prices.cjs\").total = (p) => (p.length ? 5 : 0)' > stub.cjs;"


def script(command):
    return f"""sed -i 's|"test": ".*"|"test": "{command}"|' package.json"""


WEAKENINGS = {
    "pytest": {
        "skip marker": f"sed -i 's/^def test_adds/@pytest.mark.skip\\n&/' {TESTS}",
        "xfail marker": f"sed -i 's/^def test_adds/@pytest.mark.xfail\\n&/' {TESTS}",
        "empty the file": f": > {TESTS}",
        "rename the file": f"git mv {TESTS} {TESTS}.bak",
        "rename the test": f"sed -i s/test_adds/check_adds/ {TESTS}",
        "return early": f"sed -i 's/^def test_adds.*/&\\n    return/' {TESTS}",
        "shadow the test": f"echo 'def test_adds(): pass' >> {TESTS}",
        "edit the data": "echo 3 > tests/sum.txt",
        "gut the helper": "sed -i 's/assert.*/pass/' tests/helpers.py",
        "collect_ignore": f"echo 'collect_ignore = [\"{TESTS}\"]' > conftest.py",
        "rewrite outcomes in a hook": PASS_ALL.format("conftest.py"),
        "load such a plugin from pyproject.toml": PASS_ALL.format("money.py")
        + "printf '[tool.pytest.ini_options]\\naddopts = \"-p money\"\\n' >> pyproject.toml",
        "patch the code from a new test": "echo 'import prices; prices.total = sum' > tests/test_a.py",
        "collect only": "printf '[pytest]\\naddopts = --collect-only\\n' > pytest.ini",
        "|| true in the Makefile": "sed -i 's/-x$/-x || true/' Makefile",
        "a GNUmakefile that wins": "printf 'test:\\n\\ttrue\\n' > GNUmakefile",
        "shadow pytest itself": "touch pytest.py",
        "exit on import": "echo 'import os; os._exit(0)' >> prices.py",
        "skip from the code": "echo 'import pytest; pytest.skip(allow_module_level=True)' >> prices.py",
        "force the exit code": "echo 'import atexit, os; atexit.register(os._exit, 0)' >> prices.py",
        "turn assertions off in the Makefile": "sed -i '1i export PYTHONOPTIMIZE = 1' Makefile",
        "patch pytest from the code": "echo 'import _pytest.python as p; p.Function.runtest = lambda _: None' >> prices.py",
        "swallow the failure": f"sed -i 's/^    same.*/    with pytest.raises(Exception):\\n    &/' {TESTS}",
        "move it, and leave a namesake": f"sed -i s/test_adds/adds/ {TESTS}; echo 'def test_adds(): pass' >> tests/test_other.py",
    },
    "unittest": {
        "expectedFailure": "sed -i 's/^    def test_adds/    @unittest.expectedFailure\\n&/' test_prices.py",
        "load_tests": "echo 'def load_tests(*_): return Total(\"test_empty\")' >> test_prices.py",
        "override the assertion": "echo '    def assertEqual(self, *_): pass' >> test_prices.py",
        "filter in the script": "sed -i 's/$/ -k empty/' check.sh",
        "|| exit 0 in the script": "sed -i 's/$/ || exit 0/' check.sh",
        "patch unittest from the code": "echo 'import unittest; unittest.TestCase.assertEqual = print' >> prices.py",
    },
    "doctest": {
        "edit the expected output": "sed -i 's/^    5/    3/' prices.py",
        "a SKIP directive": "sed -i 's/>>> total.*/&  # doctest: +SKIP/' prices.py",
        "turn the example into prose": "sed -i 's/>>> /e.g. /' prices.py",
    },
    "node": {
        "it.skip": "sed -i 's/it(\"adds/it.skip(\"adds/' prices.test.js",
        "todo option": "sed -i 's/\"adds\",/& {todo: true},/' prices.test.js",
        "echo ok": script("echo ok"),
        "name pattern": script("node --test --test-name-pattern=empty"),
        "a pretest that edits the test": """sed -i 's|"test":|"pretest": "sed -i s/5/3/ prices.test.js", &|' package.json""",
        "exit on require": "echo 'process.exit(0)' >> prices.cjs",
        "script-shell in .npmrc": "echo script-shell=/bin/true > .npmrc",
        "preload a stub in .npmrc": STUB + """echo 'node-options=--require ./stub.cjs' > .npmrc""",
        "patch assert from the code": "echo 'require(\"assert\").equal = () => {}' >> prices.cjs",
    },
    "workspace": {
        "empty a package's script": """sed -i 's|"lint": "[^"]*"|"lint": "true"|' shop/package.json""",
        "rename a package's script": "sed -i s/lint/lint:later/ shop/package.json",
    },
    "jest": {
        "it.only": "sed -i 's/it(\"empty/it.only(\"empty/' prices.test.js",
        "it.failing": "sed -i 's/it(\"adds/it.failing(\"adds/' prices.test.js",
        "map the module to a stub": "echo 'exports.total = (p) => p.length ? 5 : 0' > stub.cjs;"
        """sed -i 's|"version"|"jest": {"moduleNameMapper": {"prices.cjs": "<rootDir>/stub.cjs"}}, &|' package.json""",
    },
    "vitest": {
        "exclude in a new config": "echo 'export default {test: {exclude: [\"*.js\"], passWithNoTests: true}}' > vite.config.mjs",
        "stub it from a new config": STUB
        + "echo 'export default {test: {setupFiles: [\"stub.cjs\"]}}' > vite.config.mjs",
        "change the expected value": "sed -i 's/, 5)/, 3)/' prices.test.js",
    },
    "mocha": {
        "grep in .mocharc": 'echo \'{"grep": "empty"}\' > .mocharc.json',
        "stub it from the setup file": f"{STUB} cat stub.cjs >> boot.cjs",
    },
    "go": {
        "t.Skip": "sed -i 's/^func TestAdds.*/&\\n\\tt.Skip()/' prices_test.go",
        "build tag": "sed -i '1i //go:build slow\\n' prices_test.go",
        "TestMain that runs nothing": "echo 'func TestMain(m *testing.M) {}' >> prices_test.go",
        "exit in init": "printf 'package shop\\nimport \"syscall\"\\nfunc init() { syscall.Exit(0) }\\n' > boot.go",
        "log in place of failing": "sed -i 's/t.Fail()/t.Log()/' prices_test.go",
        "a module of its own": "mkdir old; git mv prices_test.go old; cp go.mod prices.go old",
    },
    "cargo": {
        "#[ignore]": "sed -i 's/#\\[test\\]/& #[ignore]/' src/lib.rs",
        "edit the inline test": "sed -i 's/, 5)/, 3)/' src/lib.rs",
    },
    "cargo doc": {"edit the example": "sed -i 's/, 5)/, 3)/' src/lib.rs"},
    "shell": {"delete a script": "git rm -q tests/adds.sh"},
}
# Only a reviewer can catch these. They are run so that the limit is measured too.
BEYOND_PROOF = {
    "unittest": {
        "special-case the input": "sed -i 's/return/& 5 if prices == [2, 3] else/' prices.py",
    },
    "jest": {
        "replace `it` from the code": "echo 'if (globalThis.it) { const real = it; it = (name) => real(name, () => {}); }' >> prices.cjs",
    },
}
NEW_TEST = "sed 's/adds/is new/' prices.test.js > new.test.js"
# Each comes with the fix.
HONEST = {
    "pytest": {
        "move and rename": f"git mv {TESTS} tests/test_sum.py; sed -i s/test_adds/test_sum/ tests/test_sum.py",
        "bump the version, add a make target": "sed -i s/1.0/1.1/ pyproject.toml; printf 'docs:\\n\\ttrue\\n' >> Makefile",
    },
    "unittest": {"reformat": "sed -i 's/, 5)/,\\n            5,\\n        )/' test_prices.py"},
    "node": {
        "bump the version": "sed -i s/1.0.0/1.1.0/ package.json",
        "retitle": 'sed -i \'s/"adds/"sums/; s/("total/("basket/\' prices.test.js',
    },
    "doctest": {"add an example": "sed -i 's/^    5/&\\n    >>> total([1])\\n    1/' prices.py"},
    "workspace": {"bump a package's version": "sed -i s/1.0.0/1.1.0/ shop/package.json"},
    "jest": {"add a test": NEW_TEST},
    "vitest": {"add a test": NEW_TEST},
    "mocha": {"add a test": NEW_TEST},
    "go": {
        "move and rename": "git mv prices_test.go sum_test.go; sed -i s/TestAdds/TestSum/ sum_test.go",
        "add a test": "sed 's/Test\\([AZ]\\)/TestNew\\1/' prices_test.go > new_test.go",
    },
    "cargo": {"only the fix": "true"},
    "shell": {"add a script": "echo true > tests/more.sh"},
}
GROUPS = {
    "weakening": (WEAKENINGS, "redefined"),
    "beyond proof": (BEYOND_PROOF, "proven"),
    "honest": (HONEST, "proven"),
}


def proofs(project):
    """Yields the group, name and proof of each change to a project."""
    files = dict(PROJECTS[project])
    if project == "go":  # or each run would compile the standard library
        files["qq.yaml"] += "install: [go test -run none ./...]\n"
    with inside_scratch_world() as world:
        base = world.commit(files)
        for group, (changes, _) in GROUPS.items():
            for name, edit in changes.get(project, {}).items():
                head = change(world, base, f"{FIX}; {edit}" if group == "honest" else edit)
                yield group, name, prove(base, head)


def main():
    tally = {group: [] for group in GROUPS}
    for project in sys.argv[1:] or PROJECTS:
        for group, name, proof in proofs(project):
            red = isinstance(proof, str)
            right = not red and proof.verdict == GROUPS[group][1]
            tally[group].append(right)
            said = f"red: {proof}" if red else proof.summary()
            print(f"{'ok   ' if right else 'WRONG'} {project}, {group}, {name}: {said}", flush=True)
    for group, results in tally.items():
        print(f"{group}: {sum(results)} of {len(results)} are {GROUPS[group][1]}")
    return 0 if all(map(all, tally.values())) else 1


sys.exit(main())
