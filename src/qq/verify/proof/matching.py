"""Finding a test again after it has been moved, renamed or reformatted."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial

from qq.verify.proof.reports import Test, Tests

Source = Callable[[Test], str]  # the text of the file that holds a test
Keys = Callable[[Test], Iterable[Hashable]]

_PARAMETERS = re.compile(r"(?s)\[.*\]$")
_FORMATTING = re.compile(r"""[\s'"`,;(){}\\]""")
_JAVASCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_COMMENT = re.compile(r"(^|\s)(#|//) .*")


def own_name(test: Test) -> str:
    """Returns a test's name without its classes, groups and parameters."""
    name = _PARAMETERS.sub("", test.name)
    if " > " not in name and re.match(r"(Test|Fuzz|Example)\w*/", name):  # a subtest in Go
        return name.partition("/")[0]
    return re.split(r"::| > ", name)[-1]


def vanished(demanded: list[Test], now: Tests, *, old: Source, new: Source) -> list[Test]:
    """Returns those of `demanded` that `now` has under no name. A stand-in counts once."""
    missing = [test for test in demanded if test not in now]
    known = set(demanded)
    spare = [test for test, status in now.items() if status == "passed" and test not in known]
    missing, spare = _unpaired(missing, spare, _names, _names)
    missing, spare = with_other_bodies(missing, spare, old=old, new=new)
    missing, _ = _unpaired(missing, spare, partial(_computed_in, old), partial(_computed_in, new))
    return missing


def with_other_bodies(
    missing: list[Test], spare: list[Test], *, old: Source, new: Source
) -> tuple[list[Test], list[Test]]:
    """Pairs tests that have the same code, and returns the rest of each list."""
    return _unpaired(missing, spare, partial(_bodies, old), partial(_bodies, new))


def _names(test: Test) -> Iterator[str]:
    yield own_name(test)


def _computed_in(source: Source, test: Test) -> Iterator[tuple[str, str]]:
    """Yields the file and group of a test whose title is computed, as from a version or date."""
    text = source(test)
    if text and _JAVASCRIPT.search(test.suite) and own_name(test) not in text:
        yield test.suite, test.name.rpartition(" > ")[0]


def _unpaired(
    missing: list[Test], spare: list[Test], old_keys: Keys, new_keys: Keys
) -> tuple[list[Test], list[Test]]:
    """Pairs tests that share a key that is not empty, and returns the rest of each list."""
    if not missing:
        return missing, spare
    by_key: dict[Hashable, list[Test]] = {}
    for test in spare:
        for key in filter(None, new_keys(test)):
            by_key.setdefault(key, []).append(test)
    left = []
    paired: set[Test] = set()
    for test in missing:
        stand_ins = (each for key in old_keys(test) for each in _taken_from(by_key.get(key, [])))
        if free := next((each for each in stand_ins if each not in paired), None):
            paired.add(free)
        else:
            left.append(test)
    return left, [test for test in spare if test not in paired]


def _taken_from(tests: list[Test]) -> Iterator[Test]:
    while tests:
        yield tests.pop()


def _bodies(source: Source, test: Test) -> Iterator[str]:
    """Yields the code of each test that has this one's name, as several in a file can."""
    text = source(test)
    name = re.escape(own_name(test))
    for start in re.finditer(rf"""\b(?:def|func|fn) {name}\b|\w\(\s*['"`]{name}['"`]""", text):
        yield _body(text, start)


def _body(text: str, start: re.Match[str]) -> str:
    """Returns the code of a test without its name, comments and formatting."""
    opening = text[text.rfind("\n", 0, start.start()) + 1 : start.start()]
    first, *rest = text[start.end() :].split("\n")
    lines = [first]
    for line in rest:
        outside = line.strip() and _indent(line) <= _indent(f"{opening}x")
        if outside and not line.lstrip().startswith(")"):
            break
        lines.append(line)
    return _FORMATTING.sub("", "".join(_COMMENT.sub("", line) for line in lines))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
