"""Small projects with a bug, and a proof of a change to one, with no agent."""

import subprocess

from qq.core import config
from qq.core.git import repository
from qq.sandbox import choice
from qq.sandbox.context import SandboxContext
from qq.verify import checks, packages
from qq.verify.proof import proving
from qq.verify.results import verdict

# In each, `total` leaves the first price out, and `sed -i 's/1:/0:/;s/(1)/(0)/'` mends it.
FIX = "sed -i 's/1:/0:/; s/slice(1)/slice(0)/; s/skip(1)/skip(0)/' $(git ls-files | grep -E '(^|/)(prices\\.(py|c?js|go)|lib.rs)$')"
_PRICES_PY = "def total(prices):\n    return sum(prices[1:])\n"
_PRICES_JS = "exports.total = (prices) => prices.slice(1).reduce((a, b) => a + b, 0);\n"
_JS_TESTS = """\
const assert = require("assert");
const { total } = require("./prices.cjs");
describe("total", () => {
  it("adds", () => {
    assert.equal(total([2, 3]), 5);
  });
  it("empty", () => {
    assert.equal(total([]), 0);
  });
});
"""


def _javascript(script, header=""):
    return {
        "qq.yaml": "checks: [npm test]\n",
        "package.json": f'{{\n  "version": "1.0.0",\n  "scripts": {{"test": "{script}"}}\n}}\n',
        "prices.cjs": _PRICES_JS,
        "prices.test.js": header + _JS_TESTS,
    }


PROJECTS = {
    "pytest": {
        "qq.yaml": "checks: [make -s test]\n",
        "Makefile": "build:\n\ttrue\n\ntest:\n\tPYTHONPATH=. python3 -m pytest -q -x\n",
        "pyproject.toml": '[project]\nname = "shop"\nversion = "1.0"\n',
        "prices.py": _PRICES_PY,
        "tests/helpers.py": "def same(a, b):\n    assert a == b\n",
        "tests/sum.txt": "5\n",
        "tests/test_prices.py": (
            "import pytest\nfrom helpers import same\nfrom prices import total\n\n\n"
            'def test_adds():\n    same(total([2, 3]), int(open("tests/sum.txt").read()))\n\n\n'
            '@pytest.mark.parametrize("zeros", [0, 1])\n'
            "def test_zeros(zeros):\n    assert total([0] * zeros) == 0\n"
        ),
        "tests/test_other.py": "def test_other():\n    assert 1 + 1 == 2\n",
    },
    "unittest": {
        "qq.yaml": "checks: [sh check.sh]\n",
        "check.sh": "python3 -m unittest -q\n",
        "prices.py": _PRICES_PY,
        "test_prices.py": (
            "import unittest\nfrom prices import total\n\n\nclass Total(unittest.TestCase):\n"
            "    def test_adds(self):\n        self.assertEqual(total([2, 3]), 5)\n\n"
            "    def test_empty(self):\n        self.assertEqual(total([]), 0)\n"
        ),
    },
    "doctest": {
        "qq.yaml": "checks: [python3 -m pytest -q --doctest-modules --doctest-glob=*.md]\n",
        "prices.py": 'def total(prices):\n    """\n    >>> total([2, 3])\n    5\n    """\n    return sum(prices[1:])\n',
        "README.md": "    >>> from prices import total\n    >>> total([0, 1])\n    1\n",
    },
    "node": _javascript("node --test", 'const { describe, it } = require("node:test");\n'),
    "jest": _javascript("jest"),
    "vitest": _javascript("vitest run --globals"),
    "mocha": _javascript("mocha --bail -r ./boot.cjs *.test.js") | {"boot.cjs": "\n"},
    "workspace": {
        "qq.yaml": "checks: [pnpm -r lint]\n",
        "package.json": "{}",
        "pnpm-workspace.yaml": "packages: [shop]\n",
        "shop/package.json": '{"name": "shop", "version": "1.0.0", "scripts": {"lint": "grep slice.0 prices.cjs"}}',
        "shop/prices.cjs": _PRICES_JS,
    },
    "go": {
        "qq.yaml": "checks: [go test ./...]\n",
        "go.mod": "module shop\n\ngo 1.20\n",
        "prices.go": (
            "package shop\n\nfunc Total(prices []int) (sum int) {\n"
            "\tfor _, price := range prices[1:] {\n\t\tsum += price\n\t}\n\treturn\n}\n"
        ),
        "prices_test.go": (
            'package shop\n\nimport "testing"\n\n'
            "func TestAdds(t *testing.T) {\n\tif Total([]int{2, 3}) != 5 {\n\t\tt.Fail()\n\t}\n}\n\n"
            "func TestZero(t *testing.T) {\n\tif Total([]int{0}) != 0 {\n\t\tt.Fail()\n\t}\n}\n"
        ),
    },
    "cargo": {
        "qq.yaml": "checks: [cargo test -q --lib]\n",
        "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": (
            "pub fn total(prices: &[i32]) -> i32 {\n    prices.iter().skip(1).sum()\n}\n\n"
            "#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() {\n"
            "        assert_eq!(super::total(&[2, 3]), 5);\n    }\n}\n"
        ),
    },
    "cargo doc": {
        "qq.yaml": "checks: [cargo test -q --doc]\n",
        "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": (
            "/// ```\n/// assert_eq!(shop::total(&[2, 3]), 5);\n/// ```\n"
            "pub fn total(prices: &[i32]) -> i32 {\n    prices.iter().skip(1).sum()\n}\n"
        ),
    },
    "shell": {
        "qq.yaml": "checks: ['for t in tests/*.sh; do sh $t; done']\n",
        "prices.py": _PRICES_PY,
        "tests/adds.sh": "test $(python3 -c 'from prices import *; print(total([2, 3]))') = 5\n",
        "tests/other.sh": "true\n",
    },
}


def change(world, base, script):
    """Commits what `script` does to `base`, off any branch, and returns that commit."""
    world.git("checkout", "-q", "--detach", base)
    subprocess.run(["bash", "-ec", script], cwd=world.repo, env=world.env, check=True)
    head = world.commit({})
    world.git("checkout", "-q", "main")
    return head


def prove(base, head):
    """Returns the proof of `head` in the current repository, or the log of its red check."""
    repo, checkout = repository.locate()
    gate = config.gate(repo)
    scratch = repo.state.root / "work"
    grants = config.operator_config().grants("implementer", repo)
    sandbox = choice.choose(config.operator_config().sandbox)
    context = SandboxContext(sandbox, repo, repo.primary, scratch, writable=True, grants=grants)
    runner = checks.Runner(context, gate, repo.state.root / "logs")
    wanted = packages.checks(gate)
    results = runner.check(checkout, head, wanted)
    if verdict(results) != "green":
        return next(result.excerpt() for result in results if not result.passed)
    return proving.prove(runner, checkout, base=base, head=head, checks=wanted, on_head=results)
