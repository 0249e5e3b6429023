"""The proof's pure parts: reading reports, finding a check's harness, splicing and matching."""

import json
import random

import pytest

from qq.verify.packages import Check
from qq.verify.proof import harness, matching, names, reports, splicing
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
    ("junit", '\n<s><testcase classname="A" name="b"><error/></testcase></s>', {"A::b": "failed"}),
    (
        "jsonl",
        '["/tree/a.py","b","failed"]\n["/tree/a.py","b","passed"]\n["cut',
        {"a.py::b": "failed"},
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
        ("src/lib.rs", "fn CODE() {\n}\n\n#[cfg(test)]\nmod tests {\n    fn TESTS() {\n    }\n}\n"),
    ],
)
def test_a_mixed_file_keeps_one_sides_code_and_takes_the_others_tests(path, template):
    def version(code, tests):
        return template.replace("CODE", code).replace("TESTS", tests)

    found = harness.Harness(parts={path: {"test"}})
    spliced = splicing.splice(path, found, code=version("new", "new"), tests=version("old", "old"))
    assert spliced == version("new", "old")
    assert splicing.splice(path, found, code=spliced, tests=version("old", "old")) is spliced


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
