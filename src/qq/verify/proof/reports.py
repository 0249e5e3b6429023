"""Reading what test runners report. A runner may be killed mid-line, so garble is left out."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple
from xml.etree import ElementTree

import msgspec

Status = Literal["skipped", "passed", "failed"]
# The suite under which recorders list the parts of a test framework that have been replaced.
PATCHED = "<patched>"
_PRECEDENCE = (None, "skipped", "passed", "failed")
_NUMBERING = ("passed", "failed", "skipped")
_GO_TEST = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \(\d")
_GO_PACKAGE = re.compile(r"(ok|FAIL) *\t(\S+)")
_CARGO_TEST = re.compile(r"(?m)^test (.+?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)\b")
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(x1[bB]|27);")  # as in coloured output
_NOT_RUN = {"skipped", "notrun", "disabled", "suppressed", "ignored"}
_STATUSES: dict[str, Status] = {
    "PASS": "passed",
    "ok": "passed",
    "passed": "passed",
    "FAIL": "failed",
    "FAILED": "failed",
    "failed": "failed",
}


class Test(NamedTuple):
    suite: str  # its file where the runner tells, and else its package or class
    name: str  # empty for a suite that could not be loaded

    @property
    def id(self) -> str:
        return "::".join(filter(None, self))


Tests = dict[Test, Status]
Entries = Iterator[tuple[Test, Status]]


class _JestCase(msgspec.Struct, rename="camel"):
    title: str
    status: str
    ancestor_titles: list[str] = []


class _JestFile(msgspec.Struct, rename="camel"):
    name: str
    status: str
    assertion_results: list[_JestCase] = []


class _JestReport(msgspec.Struct, rename="camel"):
    test_results: list[_JestFile]


class _GoEvent(msgspec.Struct, rename="pascal"):
    package: str = ""
    output: str = ""


def _status(word: str) -> Status:
    return _STATUSES.get(word, "skipped")


def _numbered(entries: Iterable[tuple[Test, Status]]) -> Entries:
    """Tells apart tests of one name, or one that passes would stand for them all.

    Those that pass come first, so that the order in which they ran does not matter.
    """
    seen: Counter[Test] = Counter()
    for test, status in sorted(entries, key=lambda entry: _NUMBERING.index(entry[1])):
        seen[test] += 1
        number = f"[{seen[test]}]" if test.name and seen[test] > 1 else ""
        yield Test(test.suite, test.name + number), status


def _recorded(text: str) -> Entries:
    """What qq's own recorders write: a file, a name and a status to a line."""
    for line in text.split("\n"):
        with suppress(msgspec.DecodeError):
            file, name, status = msgspec.json.decode(line, type=tuple[str, str, Status])
            yield Test(file, name), status


def _jest(text: str) -> Entries:
    """Jest's JSON, which Vitest writes too."""
    with suppress(msgspec.DecodeError):
        for file in msgspec.json.decode(text, type=_JestReport).test_results:
            if file.status == "failed" and not file.assertion_results:
                yield Test(file.name, ""), "failed"
            # A file that runs in several projects is listed for each, with the same tests.
            yield from _numbered(_jest_cases(file))


def _jest_cases(file: _JestFile) -> Entries:
    for case in file.assertion_results:
        titles = filter(None, [*case.ancestor_titles, case.title])
        yield Test(file.name, " > ".join(titles)), _status(case.status)


def _go(text: str) -> Entries:
    """The output of `go test -v` or `-json`, in which a package's name follows its tests."""
    pending: list[tuple[str, Status]] = []
    for line in _go_lines(text):
        if test := _GO_TEST.search(line):
            pending.append((test[2], _status(test[1])))
        elif package := _GO_PACKAGE.match(line):
            if package[1] == "FAIL" and all(status != "failed" for _, status in pending):
                pending.append(("", "failed"))
            for name, status in pending:
                yield Test(package[2], name), status
            pending = []


def _go_lines(text: str) -> list[str]:
    by_package: dict[str, list[str]] = {}
    for line in text.split("\n"):
        try:
            event = msgspec.json.decode(line, type=_GoEvent)
        except msgspec.DecodeError:
            event = _GoEvent(output=f"{line}\n")
        by_package.setdefault(event.package, []).append(event.output)
    return "".join(map("".join, by_package.values())).split("\n")


def _cargo(text: str) -> Entries:
    for name, word in _CARGO_TEST.findall(text):
        # A doctest is named after its line, which moves.
        yield Test("", re.sub(r" \(line (\d+)\)", r"[\1]", name)), _status(word)


def _junit(text: str) -> Entries:
    """Raises `ElementTree.ParseError`, as a file that the operator names should be whole."""
    xml = _NOT_XML.sub("", text).strip()
    if not xml:
        return
    for case in ElementTree.fromstring(xml).iterfind(".//{*}testcase"):
        marks = {child.tag.rpartition("}")[2] for child in case}
        marks |= {case.get(key, "").lower() for key in ("status", "result")}
        status: Status = "passed"
        if marks & {"failure", "error", "fail", "failed"}:
            status = "failed"
        elif marks & _NOT_RUN:
            status = "skipped"
        parts = [case.get(key, "") for key in ("file", "classname", "name")]
        suite, *names = list(filter(None, parts)) or [""]
        yield Test(suite, "::".join(names)), status


READERS: dict[str, Callable[[str], Entries]] = {
    "jsonl": _recorded,
    "titles": lambda text: _numbered(_recorded(text)),
    "jest": _jest,
    "go": _go,
    "cargo": lambda text: _numbered(_cargo(text)),
    "junit": _junit,
}


def combine(entries: Iterable[tuple[Test, Status]], root: str) -> Tests:
    """Returns each test once, with its file relative to `root`. Any failure fails it."""
    tests: Tests = {}
    for reported, status in entries:
        test = Test(reported.suite.removeprefix(f"{root}/"), reported.name.replace(f"{root}/", ""))
        if _PRECEDENCE.index(status) > _PRECEDENCE.index(tests.get(test)):
            tests[test] = status
    return tests
