"""Real commits of public projects: the proof's verdict beside that of a plain run by hand.

Usage: benchmarks/run replay PROJECT CLONE [COMMITS]. CLONE is a clone of the project, whose test
runner must be on PATH; itsdangerous also needs freezegun. The plain runs are not sandboxed.
"""

import os
import re
import subprocess
import sys
import time
from collections import Counter
from typing import NamedTuple

import yaml

from harness import inside_scratch_world
from support.proving import prove


class Project(NamedTuple):
    last: str  # the replay goes back from this commit
    code: str
    tests: str
    check: str
    verbose: str  # the same check, printing each test that passes
    passed: str  # matches such a line, and captures the test's name
    install: tuple[str, ...] = ()


# The tests need safe-buffer and deep-equal, which are to be installed beside Mocha.
MOCHA = "NODE_PATH=$(dirname $(command -v mocha))/.. mocha"
PROJECTS = {
    "hukkin/tomli": Project(
        last="920e20b1cf495b63f6d4a6aa3cd5e4ff25f5f5a7",
        code="src",
        tests="tests",
        check="PYTHONPATH=src python3 -m unittest",
        verbose="PYTHONPATH=src python3 -m unittest -v",
        passed=r"(?m)^(test\w+) .* ok$",
    ),
    "pallets/itsdangerous": Project(
        last="672971d66a2ef9f85151e53283113f33d642dabd",
        code="src",
        tests="tests",
        check="PYTHONPATH=src python3 -m pytest -q",
        verbose="PYTHONPATH=src python3 -m pytest -v",
        passed=r"::(test\w+).* PASSED",
    ),
    "jshttp/cookie": Project(
        last="e206fd539de8a23f4bca1cc2a86551ba0cdd8a51",
        code="index.js",
        tests="test",
        check=f"{MOCHA} test/",
        verbose=f"{MOCHA} --reporter tap test/",
        passed=r"(?m)^ok \d+ (.*)",
    ),
    "jshttp/content-type": Project(
        last="87f3299fe6ade6da1f6d70f25a001c88fa17f935",
        code="index.js",
        tests="test",
        check=f"{MOCHA} test/",
        verbose=f"{MOCHA} --reporter tap test/",
        passed=r"(?m)^ok \d+ (.*)",
    ),
    "google/uuid": Project(
        last="2d3c2a9cc518326daf99a383f07c4d3c44317e4d",
        code="*.go",
        tests="*_test.go",
        check="go test -vet=off ./...",
        verbose="go test -vet=off -v ./...",
        passed=r"--- PASS: (\S+)",
        install=("go test -vet=off -run none ./...",),
    ),
}


def plain_run(world, project, *, code, tests):
    """Returns whether one commit's tests pass on another's code, and the names that do."""
    world.git("checkout", "-qf", "--detach", code)
    world.git("restore", "--source", tests, "--staged", "--worktree", "--", project.tests)
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(project.verbose, shell=True, env=env, capture_output=True, text=True)
    world.git("checkout", "-qf", "main")
    return done.returncode == 0, Counter(re.findall(project.passed, done.stdout + done.stderr))


def by_hand(world, project, base, head):
    """Returns the verdict that plain git and the test runner give. It knows of no renaming."""
    old_tests_pass, demanded = plain_run(world, project, code=head, tests=base)
    if not old_tests_pass:
        return "redefined"
    tests_differ = world.git("diff", "--name-only", base, head, "--", project.tests)
    if tests_differ and demanded - plain_run(world, project, code=head, tests=head)[1]:
        return "redefined"
    return "unproven" if plain_run(world, project, code=base, tests=head)[0] else "proven"


def main(name, clone, most="25"):
    project = PROJECTS[name]
    clone = os.path.abspath(clone)
    tally = Counter()
    with inside_scratch_world() as world:
        gate = {"checks": [project.check], "install": list(project.install)}
        world.git("fetch", "-q", clone, project.last)
        world.git("reset", "-q", "--hard", project.last)
        world.commit({"qq.yaml": yaml.safe_dump(gate)})
        history = ("rev-list", "--first-parent", "--min-parents=1", f"-{most}", project.last)
        for head in world.git(*history, "--", project.code, project.tests).split():
            base = world.git("rev-parse", f"{head}^")
            started = time.perf_counter()
            proof = prove(base, head)
            took = time.perf_counter() - started
            if isinstance(proof, str):
                tally["red with today's tools"] += 1
                print(f"{head[:8]} red: {proof[-200:]!r}", flush=True)
                continue
            expected = by_hand(world, project, base, head)
            outcome = proof.verdict if proof.verdict == expected else f"DIFFERS from {expected}"
            tally[outcome] += 1
            print(f"{head[:8]} {took:.0f}s {outcome}. {proof.summary()}", flush=True)
    print(name, dict(tally))


main(*sys.argv[1:])
