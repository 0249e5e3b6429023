"""Finding a test again after it has been moved, renamed or reformatted."""

import re
from collections.abc import Callable, Hashable
from functools import partial

from qq.verify.proof.reports import Test, Tests

Source = Callable[[Test], str]  # the text of the file that holds a test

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
    missing, spare = _unpaired(missing, spare, own_name, own_name)
    missing, spare = with_other_bodies(missing, spare, old=old, new=new)
    missing, _ = _unpaired(missing, spare, partial(_computed_in, old), partial(_computed_in, new))
    return missing


def with_other_bodies(
    missing: list[Test], spare: list[Test], *, old: Source, new: Source
) -> tuple[list[Test], list[Test]]:
    """Pairs tests that have the same code, and returns the rest of each list."""
    return _unpaired(missing, spare, lambda t: body(old(t), t), lambda t: body(new(t), t))


def _computed_in(source: Source, test: Test) -> tuple[str, str] | None:
    """Returns the file and group of a test whose title is computed, as from a version or date."""
    text = source(test)
    if not (text and _JAVASCRIPT.search(test.suite)) or own_name(test) in text:
        return None
    return test.suite, test.name.rpartition(" > ")[0]


def _unpaired(
    missing: list[Test],
    spare: list[Test],
    old_key: Callable[[Test], Hashable],
    new_key: Callable[[Test], Hashable],
) -> tuple[list[Test], list[Test]]:
    """Pairs tests whose keys are equal and not empty, and returns the rest of each list."""
    if not missing:
        return missing, spare
    by_key: dict[Hashable, list[Test]] = {}
    for test in spare:
        by_key.setdefault(new_key(test), []).append(test)
    left = []
    paired = set()
    for test in missing:
        key = old_key(test)
        if key and by_key.get(key):
            paired.add(by_key[key].pop())
        else:
            left.append(test)
    return left, [test for test in spare if test not in paired]


def body(source: str, test: Test) -> str:
    """Returns the code of a test without its name, comments and formatting. Empty if not found."""
    name = re.escape(own_name(test))
    start = re.search(rf"""\b(?:def|func|fn) {name}\b|\w\(\s*['"`]{name}['"`]""", source)
    if not start:
        return ""
    opening = source[source.rfind("\n", 0, start.start()) + 1 : start.start()]
    first, *rest = source[start.end() :].split("\n")
    lines = [first]
    for line in rest:
        outside = line.strip() and _indent(line) <= _indent(f"{opening}x")
        if outside and not line.lstrip().startswith(")"):
            break
        lines.append(line)
    return _FORMATTING.sub("", "".join(_COMMENT.sub("", line) for line in lines))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
