"""The proof's pure parts: reading reports, finding a check's harness, splicing and matching."""

import json
import random

import pytest

from qq.verify.packages import Check
from qq.verify.proof import harness, matching, names, recording, reports, splicing
from qq.verify.proof.record import Redefinition

GO = "=== RUN   TestA\n--- PASS: TestA (0.00s)\n    --- SKIP: TestA/b (0.00s)\nok  \tshop\t0.1s\nFAIL\tshop/api [build failed]\n"
JEST = {
    "testResults": [
        {
            "name": "/tree/a.js",
            "status": "passed",
            "assertionResults": [{"title": "b", "ancestorTitles": ["A"], "status": "pending"}],
        },
        {"name": "/tree/c.js", "status": "failed"},
    ]
}
JEST_TWINS = {
    "name": "/tree/a.js",
    "status": "passed",
    "assertionResults": [{"title": "b", "status": status} for status in ("pending", "passed")],
}
GO_TESTS = {"shop::TestA": "passed", "shop::TestA/b": "skipped", "shop/api": "failed"}
REPORTS = [
    ("go", GO, GO_TESTS),
    (
        "go",
        "\n".join(json.dumps({"Package": "p", "Output": line}) for line in GO.splitlines(True)),
        GO_TESTS,
    ),
    ("jest", json.dumps(JEST), {"a.js::A > b": "skipped", "c.js": "failed"}),
    (
        "cargo",
        "test t::a - should panic ... ok\ntest src/x.rs - f (line 3) ... ignored, slow\n",
        {"t::a": "passed", "src/x.rs - f[3]": "skipped"},
    ),
    (
        "jsonl",
        '["/tree/a.py","b","failed"]\n["/tree/a.py","b","passed"]\n["cut',
        {"a.py::b": "failed"},
    ),
    (
        "titles",
        '["/tree/a.js","b","skipped"]\n["/tree/a.js","b","passed"]\n["/tree/c.js","b","passed"]\n',
        {"a.js::b": "passed", "a.js::b[2]": "skipped", "c.js::b": "passed"},
    ),
    (
        "cargo",
        "test t::works ... ignored\ntest t::works ... ok\n",
        {"t::works": "passed", "t::works[2]": "skipped"},
    ),
    (
        "jest",
        json.dumps({"testResults": [JEST_TWINS, JEST_TWINS]}),  # one file in two projects
        {"a.js::b": "passed", "a.js::b[2]": "skipped"},
    ),
]


@pytest.mark.parametrize(("kind", "text", "expected"), REPORTS)
def test_a_report_is_read_and_no_damage_to_it_is_a_crash(kind, text, expected):
    found = reports.combine(reports.READERS[kind](text), "/tree")
    assert {test.id: status for test, status in found.items()} == expected
    chance = random.Random(kind)
    for _ in range(200):
        start, end = sorted(chance.sample(range(len(text)), 2))
        damaged = text[:start] + chance.choice(["", "null", "[", '"', "\n"]) + text[end:]
        statuses = reports.combine(reports.READERS[kind](damaged), "/tree").values()
        assert set(statuses) <= {"passed", "failed", "skipped"}


JUNIT = """<?xml version="1.0" encoding="UTF-8"?>
<testsuites><testsuite name="all">
  <testcase classname="A" name="café"/>
  <testcase classname="A" name="b"><error message="no">oh</error></testcase>
  <testcase classname="A" name="c"><skipped/></testcase>
</testsuite></testsuites>
"""


@pytest.mark.parametrize(
    "content",
    [
        JUNIT.encode(),
        f"\r\n{JUNIT}".replace("\n", "\r\n").encode("utf-8-sig"),
        JUNIT.replace("UTF-8", "UTF-16").encode("utf-16"),
        JUNIT.replace("<testsuites>", '<testsuites xmlns="urn:junit">').encode(),
        JUNIT.replace("oh", "\x1b[31moh&#x1B;[0m\0").encode(),
        JUNIT.replace("><skipped/>", ' status="notrun">').encode(),
        JUNIT.replace("><skipped/>", ' status="disabled">').encode(),
        JUNIT.replace('"café"/>', '"café"><flakyFailure/></testcase>').encode(),
    ],
)
def test_a_junit_file_is_read_as_runners_save_it(tmp_path, content):
    (path := tmp_path / "out.xml").write_bytes(content)
    found = {test.id: status for test, status in recording.read(path, "junit")}
    assert found == {"A::café": "passed", "A::b": "failed", "A::c": "skipped"}


def test_a_report_over_the_limit_is_refused_unread(tmp_path):
    with (path := tmp_path / "out.xml").open("wb") as file:
        file.truncate(recording.LARGEST_REPORT + 1)
    with pytest.raises(ValueError, match="larger than the limit of 100 MB"):
        recording.read(path, "junit")


@pytest.mark.parametrize(
    "command",
    ["pnpm -r lint", "pnpm --filter ./web run lint", "npm run lint --workspaces", "npx turbo lint"],
)
def test_a_workspace_runner_is_followed_into_each_package(command):
    files = {"web/package.json": '{"scripts": {"lint": "sh lint.sh", "start": "sh serve.sh"}}'}
    found = harness.find([Check(command)], files.get, lambda: list(files))
    assert found.parts["web/package.json"] == {"prelint", "lint", "postlint"}
    assert found.files == {"web/lint.sh"}


@pytest.mark.parametrize(
    ("command", "files", "reached"),
    [
        ("mocha -r ./env --require ./boot.js", {}, "boot.js"),
        ("node --import ./boot.js --test", {}, "boot.js"),
        ("jest", {"jest.config.js": "{setupFilesAfterEnv: ['a', '<rootDir>/boot.js']}"}, "boot.js"),
        ("vitest", {"vite.config.ts": "test: {setupFiles: './boot', root: 'app.js'}"}, "boot.ts"),
        ("just test", {}, "justfile"),
        ("python3 -m doctest app.js README.md", {}, "README.md"),
        ("make unit", {"Makefile": "include a.mk\n", "a.mk": "unit:\n\tsh run.sh\n"}, "run.sh"),
    ],
)
def test_what_a_runner_loads_is_harness(command, files, reached):
    found = harness.find([Check(command)], files.get).files
    assert reached in found and "app.js" not in found


@pytest.mark.parametrize(
    ("command", "reached"),
    [
        ("timeout 5m sh ci/unit.sh", "ci/unit.sh"),
        ("cross-env A=1 xvfb-run -a ci/unit.sh", "ci/unit.sh"),
        ("bash -ec 'true && sh ci/unit.sh'", "ci/unit.sh"),
        ("bash -euo pipefail ci/unit.sh", "ci/unit.sh"),
        ("sh ci/unit.sh 2>&1 | tail -5", "ci/unit.sh"),
        ('sh "$(dirname "$0")/unit.sh"', "ci/unit.sh"),
        ("cd $(dirname $0); ./unit.sh", "ci/unit.sh"),
        ('cd "$ROOT"; make -f rules.mk unit | cat; make -f rules.mk unit', "validate.py"),
        (".venv/bin/python -W error runtests.py", "runtests.py"),
        ("python3 -m tools.check", "tools/check.py"),
        ("sh app.sh tests/input | grep hello", None),
        ("timeout 5 python3 -m app", None),
        ('"$ROOT/bin/app.sh" --version', None),
        ("shellcheck ci/unit.sh", None),
    ],
)
def test_a_script_is_harness_however_the_check_starts_it(command, reached):
    makefile = "PY ?= python3\n.PHONY: more\nunit: more\nmore:\n\t@$(PY) validate.py\n"
    files = {"ci/unit.sh": "", "bin/app.sh": "", "rules.mk": makefile}
    found = harness.find([Check(command)], files.get, lambda: list(files))
    assert found.files == ({reached} if reached else set())


@pytest.mark.parametrize(
    ("command", "first_rule", "is_harness"),
    [
        ("make", "all:\n\tsh tests/adds.sh", True),
        ("make -j 2 -s", "all: app test", True),
        ("make", "all:\n\tcc -o app app.c", False),
        ("make app", "all: app test", False),
    ],
)
def test_the_default_goal_is_harness_if_it_runs_and_checks(command, first_rule, is_harness):
    makefile = f"CC := cc\n.PHONY: all\n{first_rule}\napp:\n\ttrue\n"
    found = harness.find([Check(command)], {"Makefile": makefile}.get)
    assert ("all" in found.parts["Makefile"]) == is_harness


def test_a_variable_that_names_a_checks_command_is_harness():
    makefile = "PY = python3\nSOURCES = a.py\nunit:\n\t@$(PY) -m pytest $(SOURCES)\n"
    found = harness.find([Check("make unit")], {"Makefile": makefile}.get)
    assert found.parts["Makefile"] == {"unit", "PY"}


def test_a_docstring_is_put_back_only_for_an_example_that_has_gone():
    old = 'class A:\n  def f(self):\n    """Old.\n    >>> 1\n    1\n    """\n    return 1\n'
    grown = old.replace("Old.", "New.\n    >>> 2\n    2")
    assert splicing.splice("a.py", harness.Harness(), code=grown, tests=old) == grown
    bare = "class A:\n  def f(self):\n    return 2\n"
    restored = splicing.splice("a.py", harness.Harness(), code=bare, tests=old)
    assert restored == old.replace("return 1", "return 2")


def test_the_harness_is_followed_through_npm_make_and_scripts_but_not_into_the_product():
    files = {
        "web/package.json": '{"scripts": {"test": "npm run build && make -C .. unit", "build": "sh b.sh"}}',
        "Makefile": "all: app\n\tsh compile.sh\n\nunit:\n\t@FAST=1 ./run.sh\n",
        "run.sh": "python3 app.py && sh greet.sh | grep hi; pytest -c ci.ini | tee log; test -f data",
    }
    found = harness.find([Check("npm test", "web", "web")], files.get)
    assert found.files == {"run.sh", "ci.ini"}
    assert found.parts["web/package.json"] == {"pretest", "test", "posttest"}
    assert found.parts["Makefile"] == {"unit"}


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("package.json", '{\n\t"version": "CODE",\n\t"scripts": {\n\t\t"test": "TESTS"\n\t}\n}\n'),
        (
            "pyproject.toml",
            '[tool.pytest.ini_options]\naddopts = "TESTS"\n\n[project]\nversion = "CODE"\n',
        ),
        ("setup.cfg", "[metadata]\r\nversion = CODE\r\n[tool:pytest]\r\naddopts = TESTS\n"),
        ("Makefile", "SOURCES = CODE\ntest: app\n\tone \\\n TESTS\n\napp:\n\tcc CODE\n"),
        ("Makefile", "export PYTHONOPTIMIZE = TESTS\nSOURCES = CODE\n"),
        (".npmrc", "registry=CODE\r\nnode-options = --require TESTS\n"),
        ("vite.config.ts", "export default {test: {alias: {a: 'TESTS'}}, plugins: [CODE]}"),
        (
            "a.py",
            'def f():\r\n    """é\r\n    >>> f()\r\n    TESTS\r\n    """\r\n    return CODE\r\n',
        ),
        (
            "src/a.rs",
            "impl A {\n    /// ```\n    /// TESTS\n    /// ```\n    #[inline]\n    pub fn f() { CODE }\n}\n",
        ),
        ("src/lib.rs", "fn CODE() {\n}\n\n#[cfg(test)]\nmod tests {\n    fn TESTS() {\n    }\n}\n"),
    ],
)
def test_a_mixed_file_keeps_one_sides_code_and_takes_the_others_tests(path, template):
    def version(code, tests):
        return template.replace("CODE", code).replace("TESTS", tests)

    found = harness.Harness(parts={path: {"test"}})
    spliced = splicing.splice(path, found, code=version("new", "new"), tests=version("old", "old"))
    assert spliced == version("new", "old")
    assert splicing.splice(path, found, code=spliced, tests=version("old", "old")) == spliced


@pytest.mark.parametrize(
    ("body", "gone"), [("assert f(\n        'x',\n    )  # why", False), ("pass", True)]
)
def test_a_renamed_test_is_found_by_its_body_alone(body, gone):
    old = reports.Test("a.py", "test_old")
    now = {reports.Test("b.py", "test_new"): "passed"}
    sources = {
        "a.py": 'def test_old():\n    assert f("x")\n\n\nX = 1\n',
        "b.py": f"def test_new():\n    {body}\n",
    }

    def source(test):
        return sources[test.suite]

    assert bool(matching.vanished([old], now, old=source, new=source)) is gone


@pytest.mark.parametrize(
    ("before", "after", "gone"),
    [
        ("cli > prints 1.0", "cli > prints 1.1", False),
        ("cli > prints 1.0", "api > prints 1.1", True),
        ("cli > prints 1.0", "cli > exits", True),
        ("cli > exits", "cli > prints 1.1", True),
    ],
)
def test_a_title_that_is_computed_may_change_within_its_group(before, after, gone):
    def source(_test):
        return 'it(`prints ${version}`, () => print());\nit("exits", () => exit());\n'

    old = reports.Test("a.test.js", before)
    now = {reports.Test("a.test.js", after): "passed"}
    assert bool(matching.vanished([old], now, old=source, new=source)) is gone


@pytest.mark.parametrize(
    ("declared", "named"),
    [
        ("tests/test_a.py::Sum::test_b[1]", True),
        ("tests.test_a.Sum.test_b", True),
        ("./tests/", True),
        ("test_b", True),
        ("tests/test_a.py::Sum::test_c", False),
        ("tests/test_ab.py", False),
        (".", False),
    ],
)
def test_a_declaration_names_a_test_its_file_or_its_folder(declared, named):
    lost = Redefinition("tests/test_a.py::Sum::test_b[1]", "removed", ("tests/test_a.py",))
    assert lost.is_named_by(declared) is named


def test_what_counts_as_a_test():
    tests = [
        "a/tests/x.json",
        "a_test.go",
        "a.spec.ts",
        "test.js",
        "SumTest.java",
        "testdata/x",
        "a.snap",
        "cases/expected.txt",
        "golden/a.json",
    ]
    others = [
        "src/testing.py",
        "latest.py",
        "spec/openapi.yaml",
        "tasks/t-1 - Add-a-test.md",
        "fixtures.py",
        "src/api_spec.py",
        "openapi.spec.json",
        "src/expected_value.py",
        "src/snapshots/store.ts",
    ]
    assert list(filter(names.is_test, tests + others)) == tests


def test_make_is_followed_into_the_steps_of_a_check_but_not_into_its_build():
    makefile = (
        ".PHONY: check unit build\ncheck: build app unit\n\tcc -c app.c\n"
        "unit:\n\tsh run.sh\nbuild:\n\tsh b.sh\napp:\n\tsh a.sh\n"
    )
    found = harness.find([Check("make check")], {"Makefile": makefile}.get)
    assert (found.parts["Makefile"], found.files) == ({"check", "unit"}, {"run.sh"})
